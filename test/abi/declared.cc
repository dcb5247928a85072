// SPDX-License-Identifier: BSD-3-Clause
// Puts the plugin's declarations into the test's debug information.

#include "config.h"

#include "uct/abi/symbols.h"

namespace rocm_dmabuf::uct::probe {

// A function that is only declared leaves no trace there, so each gets a
// pointer of its type.
#define SIGNATURE(name) decltype(&abi::name) name

struct signatures {
    SIGNATURE(ucm_event_dispatch);
    SIGNATURE(ucm_event_enter);
    SIGNATURE(ucm_event_leave);
    SIGNATURE(ucm_reloc_modify);
    SIGNATURE(uct_base_iface_is_reachable);
    SIGNATURE(uct_base_rkey_compare);
    SIGNATURE(uct_md_query_single_md_resource);
    SIGNATURE(uct_single_device_resource);
#if UCX_MINOR == 20 || UCX_MINOR >= 22
    SIGNATURE(uct_iface_base_query_v2);
#endif
} functions;

} // namespace rocm_dmabuf::uct::probe
