// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/ipc/pointers.h"

#include "uct/base/gpu_state.h"
#include "uct/base/plugin.h"
#include "uct/base/status.h"
#include "util/fork.h"
#include "util/format.h"

namespace rocm_dmabuf::uct {
namespace {

using exposed_ptr = std::shared_ptr<const exposed_range>;

// ucp_rkey_ptr takes no lock, so threads may come here with the same key.
exposed_ptr expose(uct_rkey_t rkey)
{
    if (in_forked_child) {
        throw error(error_kind::unsupported, "this is a forked child");
    }
    if (rkey == UCT_INVALID_RKEY || rkey == 0) {
        throw error(error_kind::invalid_argument, "there is no remote key");
    }
    unpacked_key &key = key_of(rkey);
    exposed_ptr known = std::atomic_load(&key.exposed);
    if (known == nullptr) {
        gpu_state::start();
        const auto owner =
            plugin::get().importer.connect(key.exporter, nullptr);
        exposed_ptr made(new exposed_range{
            owner, owner->with_contact(
                       [&](share::contact &met) { return met.expose(key); })});
        if (std::atomic_compare_exchange_strong(&key.exposed, &known, made)) {
            return made;
        }
    }
    known->owner->with_contact(
        [&](const share::contact &met) { met.check_exists(key.registration); });
    return known;
}

} // namespace

// Programs ask in order to learn whether there is a pointer, so a refusal is
// no error.
ucs_status_t rkey_ptr(abi::component * /*component*/, uct_rkey_t rkey,
                      void * /*handle*/, uint64_t remote, void **local) noexcept
{
    const auto body = [&] {
        const exposed_ptr range = expose(rkey);
        const share::remote_key &key = key_of(rkey);
        if (!key.contains(remote, 1)) {
            throw error(error_kind::invalid_address,
                        "the address lies outside the remote key's " +
                            describe_range(key.address, key.length));
        }
        *local =
            rocm::pointer_to(range->start.address + (remote - key.address));
        return UCS_OK;
    };
    return guarded("no pointer to a peer's memory", body, UCS_LOG_LEVEL_DIAG);
}

ucs_status_t pack_device_element(abi::md * /*md*/, uct_mem_h /*memh*/,
                                 uct_rkey_t rkey, ptrdiff_t *offset,
                                 void **handle) noexcept
{
    return guarded("cannot open a peer's memory to kernels", [&] {
        const exposed_ptr range = expose(rkey);
        *handle = new exposed_ptr(range);
        *offset =
            static_cast<ptrdiff_t>(range->start.address - key_of(rkey).address);
        return UCS_OK;
    });
}

void release_device_element(abi::md * /*md*/, void *handle) noexcept
{
    delete static_cast<exposed_ptr *>(handle);
}

} // namespace rocm_dmabuf::uct
