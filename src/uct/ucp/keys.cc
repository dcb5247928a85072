// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// A key is packed with no peer in mind. So each one is made good for any peer:
// abi/ucp_key.h says how.

#include "uct/abi/ucp_key.h"
#include "uct/base/status.h"
#include "uct/module/patches.h"
#include "uct/ucp/imports.h"
#include "uct/ucp/rendezvous_keys.h"

#include <mutex>

namespace rocm_dmabuf::uct::patches {
namespace {

const char *const pack_name = "ucp_rkey_pack_memh";
const char *const unpack_name = "ucp_ep_rkey_unpack_internal";

// Whatever arguments they have are passed on, since they are private to UCP.
using word = uintptr_t;
ssize_t (*ucps_pack)(word, word, word, word, word, const uint8_t *, word, word,
                     word, word, word, word);
ucs_status_t (*ucps_unpack)(word, const uint8_t *, size_t, word, word, word,
                            word, word, word);

/// Either may come first, and the second redirects.
std::atomic<bool> can_redirect_pack{false};
std::atomic<bool> must_redirect_pack{false};

bool hides_tables = false;
/// Never destroyed, since a key may be packed during exit.
rendezvous_keys *messages;

ssize_t pack(word context, word b, word handle, word address, word length,
             const uint8_t *memory_info, word g, word h, word i, word j, word k,
             word l) noexcept
{
    ssize_t size = ucps_pack(context, b, handle, address, length, memory_info,
                             g, h, i, j, k, l);
    if (size <= 0) {
        return size;
    }
    // The buffer is the last argument. Newer releases have flags before it.
    constexpr word most_flags = UINT16_MAX;
    const word last = j > most_flags ? j : (k > most_flags ? k : l);
    auto *packed = static_cast<uint8_t *>(rocm::pointer_to(last));
    const ucs_status_t status = guarded("cannot pack a remote key", [&] {
        if (hides_tables && abi::has_table_keys(packed, size)) {
            abi::hide_table_keys(packed, size);
        }
        size = static_cast<ssize_t>(messages->mend(
            {context, handle, address, length, memory_info, packed}, size));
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

// A libucp that was linked with -Bsymbolic-functions has no such import.
template <typename Function>
bool redirect(const char *name, Function *real, decltype(real) ours)
{
    return redirect_any_import(reinterpret_cast<void *>(real), name,
                               reinterpret_cast<void *>(ours));
}

void redirect_pack_if_due()
{
    static std::once_flag once;
    if (can_redirect_pack && must_redirect_pack) {
        std::call_once(once, [] { redirect(pack_name, ucps_pack, pack); });
    }
}

} // namespace

bool prepare_ucp_keys(const shared_library &ucp, span_mode mode)
{
    hides_tables = mode == span_mode::automatic;
    if (mode != span_mode::no && ucp.bind(unpack_name, ucps_unpack)) {
        redirect(unpack_name, ucps_unpack, unpack);
    }
    messages = new rendezvous_keys(ucp);
    // Pointing the import at UCP's own function shows that it can be changed.
    can_redirect_pack = ucp.bind(pack_name, ucps_pack) &&
                        redirect(pack_name, ucps_pack, ucps_pack);
    redirect_pack_if_due();
    return hides_tables && can_redirect_pack;
}

void hide_keys_from_now()
{
    must_redirect_pack = true;
    redirect_pack_if_due();
}

} // namespace rocm_dmabuf::uct::patches
