// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// A key is packed with no peer in mind. So each one is made good for any peer:
// abi/ucp_key.h says how.

#include "uct/abi/stand_ins.h"
#include "uct/abi/ucp_key.h"
#include "uct/base/patch.h"
#include "uct/base/plugin.h"
#include "uct/base/status.h"
#include "uct/ucp/imports.h"
#include "uct/ucp/library.h"
#include "uct/ucp/patches.h"
#include "uct/ucp/rendezvous_keys.h"

namespace rocm_dmabuf::uct::ucp {
namespace {

// Whatever further arguments they have are passed on.
using word = uintptr_t;
ucs_status_t (*ucps_unpack)(word, const uint8_t *, size_t, word, word, word,
                            word, word, word);
abi::pack_function *ucps_pack;
size_t buffer_position;

ssize_t pack(word context, word domains, word handle, word address, word length,
             const uint8_t *memory_info, word g, word h, word i, uint8_t *j,
             uint8_t *k, uint8_t *l) noexcept
{
    ssize_t size = ucps_pack(context, domains, handle, address, length,
                             memory_info, g, h, i, j, k, l);
    if (size <= 0) {
        return size;
    }
    uint8_t *packed = std::array{j, k, l}[buffer_position];
    const ucs_status_t status = guarded("cannot pack a remote key", [&] {
        if (has_patch(patch::hide_keys) && abi::has_table_keys(packed, size)) {
            abi::hide_table_keys(packed, size);
        }
        if (has_patch(patch::rendezvous_keys)) {
            size = static_cast<ssize_t>(mend_rendezvous_key(
                {context, handle, address, length, memory_info, packed}, size));
        }
        return UCS_OK;
    });
    return status == UCS_OK ? size : ssize_t{status};
}

[[gnu::noinline]] ucs_status_t unpack_hidden(word ep, const uint8_t *packed,
                                             size_t size, word a, word b,
                                             word c, word d, word e,
                                             word f) noexcept
{
    return guarded("cannot unpack a remote key", [&] {
        const std::vector<uint8_t> revealed =
            abi::reveal_table_keys(packed, size);
        return ucps_unpack(ep, revealed.empty() ? packed : revealed.data(),
                           size, a, b, c, d, e, f);
    });
}

// Any other key costs a test and a jump, which noexcept would make a call.
ucs_status_t unpack(word ep, const uint8_t *packed, size_t size, word a, word b,
                    word c, word d, word e, word f)
{
    if (abi::may_hide_table_keys(packed)) {
        return unpack_hidden(ep, packed, size, a, b, c, d, e, f);
    }
    return ucps_unpack(ep, packed, size, a, b, c, d, e, f);
}

redirection packing()
{
    return {"ucp_rkey_pack_memh", pack, "ucp_rkey_pack"};
}

redirection unpacking()
{
    return {"ucp_ep_rkey_unpack_internal", unpack, "ucp_ep_rkey_unpack"};
}

// Two patches need this, and one pass serves both.
void check_key_packing()
{
    if (ucps_pack != nullptr) {
        return;
    }
    abi::pack_function *found = nullptr;
    library().require(packing().function, found);
    check_imports({packing()});
    abi::check_packed_key(library());
    buffer_position = abi::observe_pack_buffer(found);
    ucps_pack = found;
}

} // namespace

void check_key_unpacking()
{
    // Its arguments cannot be observed without an endpoint.
    require_tested_release();
    library().require(unpacking().function, ucps_unpack);
    check_imports({unpacking()});
    abi::check_packed_key(library());
}

void redirect_key_unpacking()
{
    redirect({unpacking()});
}

void check_key_hiding()
{
    if (plugin::get().settings.spans == span_mode::yes) {
        throw error(error_kind::no_device, "UCX_ROCM_DMABUF_SPANS=yes");
    }
    check_key_packing();
}

void check_rendezvous_keys()
{
    // The headers of the messages cannot be observed without a peer.
    require_tested_release();
    check_key_packing();
    prepare_rendezvous_keys();
}

void redirect_key_packing()
{
    redirect({packing()});
}

} // namespace rocm_dmabuf::uct::ucp
