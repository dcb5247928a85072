// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// A key is packed with no peer in mind. So each one is made good for any peer:
// abi/ucp_key.h says how.

#include "uct/abi/ucp_key.h"
#include "uct/patches/imports.h"
#include "uct/patches/patches.h"
#include "uct/status.h"

namespace rocm_dmabuf::uct::patches {
namespace {

// Whatever arguments they have are passed on, since they are private to UCP.
using word = uintptr_t;
ssize_t (*ucps_pack)(word, word, word, word, word, word, word, word, word, word,
                     word, word);
ucs_status_t (*ucps_unpack)(word, const uint8_t *, size_t, word, word, word,
                            word, word, word);

thread_local const void *last_table_key;

ssize_t pack(word a, word b, word c, word d, word e, word f, word g, word h,
             word i, word j, word k, word l) noexcept
{
    last_table_key = nullptr;
    const ssize_t size = ucps_pack(a, b, c, d, e, f, g, h, i, j, k, l);
    if (size < 0 || last_table_key == nullptr) {
        return size;
    }
    // The buffer is the last argument, whose position varies.
    for (const word buffer : {j, k, l}) {
        if (rocm::address_of(last_table_key) - buffer < word(size)) {
            const ucs_status_t status =
                guarded("cannot pack a remote key", [&] {
                    abi::hide_table_keys(
                        static_cast<uint8_t *>(rocm::pointer_to(buffer)), size);
                    return UCS_OK;
                });
            return status == UCS_OK ? size : ssize_t{status};
        }
    }
    return size;
}

ucs_status_t unpack(word ep, const uint8_t *packed, size_t size, word a, word b,
                    word c, word d, word e, word f) noexcept
{
    return guarded("cannot unpack a remote key", [&] {
        const std::vector<uint8_t> revealed =
            abi::reveal_table_keys(packed, size);
        return ucps_unpack(ep, revealed.empty() ? packed : revealed.data(),
                           size, a, b, c, d, e, f);
    });
}

// A libucp that was linked with -Bsymbolic-functions has no such import.
template <typename Function>
bool redirect(const shared_library &ucp, const char *name, Function *&real,
              void *ours)
{
    return ucp.bind(name, real) &&
           redirect_any_import(reinterpret_cast<void *>(real), name, ours);
}

} // namespace

void note_table_key(const void *packed)
{
    last_table_key = packed;
}

bool hide_table_keys(const shared_library &ucp)
{
    return redirect(ucp, "ucp_rkey_pack_memh", ucps_pack,
                    reinterpret_cast<void *>(pack));
}

void reveal_table_keys(const shared_library &ucp)
{
    redirect(ucp, "ucp_ep_rkey_unpack_internal", ucps_unpack,
             reinterpret_cast<void *>(unpack));
}

} // namespace rocm_dmabuf::uct::patches
