// SPDX-License-Identifier: BSD-3-Clause
// Puts the plugin's declarations, and nothing else, into a unit of the test's
// debug information.

#include "config.h"

#include "uct/abi/declarations.h"

namespace rocm_dmabuf::uct::probe {

/// The other form of each operation that has two.
struct variants {
    abi::mem_alloc_without_device mem_alloc;
    abi::rkey_unpack_with_params rkey_unpack;
} other_forms;

} // namespace rocm_dmabuf::uct::probe
