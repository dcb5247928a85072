// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/ipc/ipc_domain.h"

#include "rocm/memory/classify.h"
#include "uct/abi/adapters.h"
#include "uct/base/domain.h"
#include "uct/base/gpu_state.h"
#include "uct/base/plugin.h"
#include "uct/base/status.h"
#include "uct/ipc/ipc_interface.h"
#include "util/fork.h"
#include "util/format.h"
#include "util/mutex.h"

#include <algorithm>
#include <cstring>

namespace rocm_dmabuf::uct {
namespace {

share::exporter &exporter_of(abi::md *md)
{
    return *static_cast<ipc_domain *>(md)->exporter;
}

/// For a process with no GPU memory, and a domain that a child has inherited.
share::offered_key unshareable{
    {share::protocol_version, 0, {}, {}, {}, {}, 0, 0}, {}};

void report_overdue_importer()
{
    static std::atomic<bool> warned{false};
    PLUGIN_LOG(warned.exchange(true) ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_WARN,
               "a process of this machine has not let go of freed GPU memory "
               "within %d ms, so that comes back only when it runs again or "
               "releases its pointers",
               static_cast<int>(share::release_timeout.count()));
}

void report_unfinished_write()
{
    PLUGIN_LOG(UCS_LOG_LEVEL_WARN,
               "a process of this machine is still writing to GPU memory whose "
               "key is being withdrawn; this waits until it has finished or "
               "has been killed");
}

std::shared_ptr<share::exporter> shared_exporter()
{
    struct registry {
        ranked_mutex mutex{lock_rank::exporter_choice};
        std::weak_ptr<share::exporter> current GUARDED_BY(mutex);
    };
    // Never destroyed: a domain may be opened or closed during exit.
    static auto *const known = new registry;
    const lock_guard lock(known->mutex);
    std::shared_ptr<share::exporter> exporter = known->current.lock();
    if (exporter == nullptr || exporter->is_inherited()) {
        exporter = std::make_shared<share::exporter>(share::exporter::warnings{
            report_overdue_importer, report_unfinished_write});
        known->current = exporter;
    }
    return exporter;
}

void close(abi::md *md) noexcept
{
    delete static_cast<ipc_domain *>(md);
}

ucs_status_t query(abi::md * /*md*/, abi::md_attr *attr) noexcept
{
    abi::set_defaults(*attr);
    abi::md_attr_tail &tail = abi::tail_of(*attr);
    attr->flags = UCT_MD_FLAG_REG | UCT_MD_FLAG_NEED_RKEY | invalidation_flags |
                  abi::md_flag_memtype_copy;
    attr->reg_mem_types = rocm_memory;
    attr->cache_mem_types = rocm_memory;
    // Host memory has no key here, so it can only be the local end.
    tail.access_mem_types = rocm_memory | host_memory;
    tail.rkey_packed_size = sizeof(share::remote_key);
    return UCS_OK;
}

// NOLINTNEXTLINE(bugprone-exception-escape): guarded() catches.
ucs_status_t mem_reg(abi::md *md, void *pointer, size_t length,
                     const abi::reg_params *params, uct_mem_h *memh) noexcept
{
    const auto body = [&] {
        const uintptr_t address = rocm::address_of(pointer);
        require_range(address, length);
        gpu_state *gpus = gpu_state::join();
        if (gpus == nullptr || !exporter_of(md).serve(gpus->memory)) {
            *memh = &unshareable;
            return UCS_OK;
        }
        std::vector<rocm::allocation> members;
        if (const auto range = gpus->memory.cover(address, length)) {
            require_within(*range, address, length);
            members = gpus->memory.members(*range);
        } else {
            // The application may call host memory ROCm's, as it may that of
            // hipHostMalloc. Peers then take another transport.
            rocm::require_host_memory(gpus->runtime, address, length);
        }
        *memh = const_cast<share::offered_key *>(
            &exporter_of(md).offer(address, length, std::move(members)));
        return UCS_OK;
    };
    return guarded("mem_reg", body, failure_level(flags_of(*params)));
}

// Every deregistration invalidates the key. UCP ends its request straight
// afterwards, so nothing can be left for later.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/core/ucp_mm.c#L404
ucs_status_t withdraw(abi::md *md, uct_mem_h memh) noexcept
{
    if (memh != &unshareable) {
        exporter_of(md).withdraw(
            *static_cast<const share::offered_key *>(memh));
    }
    return UCS_OK;
}

ucs_status_t mkey_pack(abi::md * /*md*/, uct_mem_h memh, void *address,
                       size_t length, const abi::pack_params * /*params*/,
                       void *packed) noexcept
{
    return guarded("cannot pack a remote key", [&] {
        const share::remote_key key =
            static_cast<const share::offered_key *>(memh)->narrowed_to(
                rocm::address_of(address), length);
        std::memcpy(packed, &key, sizeof(key));
        return UCS_OK;
    });
}

// The peer's GPUs are known only now, since it may have chosen them late.
bool is_linked(share::contact &owner, const share::remote_key &key)
{
    plugin &shared = plugin::get();
    const std::vector<rocm::gpu_location> ours = shared.gpus_in_sight();
    for (const rocm::gpu_location theirs : owner.gpus()) {
        if (std::none_of(ours.begin(), ours.end(), [&](auto each) {
                return shared.links.can_map(each, theirs);
            })) {
            shared.unreached.add(
                key.exporter.data(),
                "KFD cannot map the memory of one process's GPU for any of the "
                "other's, and no other import keeps it in VRAM",
                "Let each process use both GPUs (ROCR_VISIBLE_DEVICES, device "
                "cgroups), or give GPUs on PCIe a large BAR and a kernel with "
                "CONFIG_HSA_AMD_P2P=y");
            return false;
        }
    }
    return true;
}

// Unpacking is UCP's last chance to choose another lane, so the buffers are
// mapped now, if ROCr has started. A stale key must not be sent there, though:
// the peer would then serve the request from whatever has taken the memory's
// place. Nor must the key of a peer that has stopped, which would stay on the
// slow lane for good.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/core/ucp_rkey.c#L1022
bool is_usable(const share::remote_key &key)
{
    const bool can_map = gpu_state::join() != nullptr;
    if (key.shareable == 0 || (!can_map && !gpu_state::may_yet_start())) {
        return false;
    }
    share::importer &importer = plugin::get().importer;
    const std::shared_ptr<share::peer> owner = importer.connected(key.exporter);
    try {
        return owner == nullptr ||
               owner->with_contact([&](share::contact &met) {
                   if (met.files() == nullptr && !is_linked(met, key)) {
                       return false;
                   }
                   if (can_map) {
                       met.map_all(key);
                   }
                   return true;
               });
    } catch (const error &failure) {
        const bool has_exited = failure.kind() == error_kind::peer_gone &&
                                !importer.is_only_presumed(key.exporter);
        if (failure.kind() != error_kind::stale_key &&
            failure.kind() != error_kind::timed_out && !has_exited) {
            const bool is_first =
                count_mishap(counter::ipc_failed_imports, failure.what()) == 0;
            report("rocm_ipc leaves a buffer to a slower transport", failure,
                   is_first ? UCS_LOG_LEVEL_WARN : UCS_LOG_LEVEL_DIAG);
            return false;
        }
    }
    return true;
}

ucs_status_t rkey_unpack(abi::component * /*component*/, const void *packed,
                         uct_rkey_t *rkey, void **handle) noexcept
{
    return guarded("cannot unpack a remote key", [&] {
        if (*static_cast<const uint8_t *>(packed) != share::protocol_version) {
            return UCS_ERR_UNREACHABLE;
        }
        const std::optional<share::remote_key> key =
            share::parse_key(packed, sizeof(share::remote_key));
        if (!key) {
            throw error(error_kind::invalid_argument, "it is malformed");
        }
        if (!is_usable(*key)) {
            return UCS_ERR_UNREACHABLE;
        }
        *rkey = rocm::address_of(new unpacked_key{*key, {}});
        *handle = nullptr;
        return UCS_OK;
    });
}

ucs_status_t rkey_release(abi::component * /*component*/, uct_rkey_t rkey,
                          void * /*handle*/) noexcept
{
    delete &key_of(rkey);
    return UCS_OK;
}

ucs_status_t rkey_compare(abi::component *component, uct_rkey_t left,
                          uct_rkey_t right, const void *params,
                          int *order) noexcept
{
    // UCX's own checks the parameters.
    const ucs_status_t status =
        ucx.uct_base_rkey_compare(component, left, right, params, order);
    if (status == UCS_OK && left != right) {
        const share::remote_key &first = key_of(left);
        const share::remote_key &second = key_of(right);
        *order = std::memcmp(&first, &second, sizeof(first));
    }
    return status;
}

abi::md_table make_ops()
{
    auto ops = abi::refusing_table<abi::md_table>();
    ops.close = unless_forked<close>;
    ops.query = query;
    ops.mem_reg = mem_reg;
    ops.mem_dereg = deregister<withdraw>;
    ops.mkey_pack = mkey_pack;
    abi::add_device_api(ops, pack_device_element,
                        unless_forked<release_device_element>);
    return ops;
}

ucs_status_t md_open(abi::component *component, const char * /*name*/,
                     const void * /*config*/, abi::md **opened) noexcept
{
    return guarded("cannot open rocm_ipc's memory domain", [&] {
        static abi::md_table ops = make_ops();
        plugin &shared = plugin::get();
        const own_domain base{{&ops, component}, shared.nics.current()};
        *opened = new ipc_domain{base, shared.may_have_gpu() ? shared_exporter()
                                                             : nullptr};
        return UCS_OK;
    });
}

} // namespace

void define_ipc_component(abi::component &component, abi::tl &transport)
{
    component.md_open = md_open;
    component.rkey_unpack = abi::fitted<rkey_unpack>();
    component.rkey_ptr = rkey_ptr;
    component.rkey_release = unless_forked<rkey_release>;
    component.rkey_compare = rkey_compare;
    transport.iface_open = open_interface<ipc_interface, ipc_settings>;
}

} // namespace rocm_dmabuf::uct
