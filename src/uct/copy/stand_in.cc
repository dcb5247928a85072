// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// The domain rocm_no_gpu, for a process that has no GPU to serve. UCP estimates
// a peer's protocols by its own transports. Unless one of those can stage ROCm
// memory, it finds no way to receive from a GPU, and waits for ever.
// https://github.com/openucx/ucx/issues/10273

#include "uct/abi/adapters.h"
#include "uct/domain.h"
#include "uct/settings.h"
#include "uct/status.h"

#include <climits>

namespace rocm_dmabuf::uct {
namespace {

// Of the order of a GPU's copies.
constexpr double copy_time = 6e-6;
constexpr double bandwidth = 4e9;

/// It serves only the endpoint for staging, which UCP makes before any other.
struct stand_in_interface : abi::constructed_iface {
    using constructed_iface::constructed_iface;

    static stand_in_interface &of(uct_iface_h iface)
    {
        return *static_cast<stand_in_interface *>(
            reinterpret_cast<abi::base_iface *>(iface));
    }

    uct_ep staging{nullptr};
};

// UCP ignores the status of a staging copy.
template <typename... Arguments>
ucs_status_t copy(Arguments... /*unused*/) noexcept
{
    end_process(
        "cannot stage GPU memory",
        "a buffer was passed as ROCm memory, but this process has no GPU");
}

template <typename Result, typename... Arguments>
Result do_nothing(Arguments... /*unused*/) noexcept
{
    return Result();
}

ucs_status_t iface_query(uct_iface_h /*iface*/, uct_iface_attr_t *attr) noexcept
{
    *attr = {};
    attr->cap.flags = UCT_IFACE_FLAG_CONNECT_TO_IFACE | UCT_IFACE_FLAG_PENDING |
                      UCT_IFACE_FLAG_PUT_SHORT | UCT_IFACE_FLAG_GET_SHORT |
                      UCT_IFACE_FLAG_PUT_ZCOPY | UCT_IFACE_FLAG_GET_ZCOPY;
    const auto any_size = [](auto &cap) {
        cap.max_short = UINT_MAX;
        cap.max_zcopy = SIZE_MAX;
        cap.max_iov = cap.opt_zcopy_align = cap.align_mtu = 1;
    };
    any_size(attr->cap.put);
    any_size(attr->cap.get);
    // A peer's rocm_copy reads an address of this length.
    attr->iface_addr_len = sizeof(uint64_t);
    attr->overhead = copy_time;
    attr->bandwidth.dedicated = bandwidth;
    attr->max_num_eps = SIZE_MAX;
    attr->dev_num_paths = 1;
    return UCS_OK;
}

void install_operations(uct_iface_ops_t &ops)
{
    ops.ep_put_short = copy;
    ops.ep_get_short = copy;
    ops.ep_put_zcopy = copy;
    ops.ep_get_zcopy = copy;
    ops.ep_create = [](const uct_ep_params_t *params, uct_ep_h *ep) noexcept {
        *ep = &stand_in_interface::of(params->iface).staging;
        (*ep)->iface = params->iface;
        return UCS_OK;
    };
    ops.ep_destroy = do_nothing;
    ops.ep_flush = do_nothing;
    ops.ep_fence = do_nothing;
    ops.ep_pending_purge = do_nothing;
    ops.iface_flush = do_nothing;
    ops.iface_fence = do_nothing;
    ops.iface_progress_enable = do_nothing;
    ops.iface_progress_disable = do_nothing;
    ops.iface_progress = do_nothing;
    ops.iface_get_device_address = do_nothing;
    ops.iface_get_address = [](uct_iface_h,
                               uct_iface_addr_t *address) noexcept {
        std::memset(address, 0, sizeof(uint64_t));
        return UCS_OK;
    };
    ops.iface_is_reachable = ucx.uct_base_iface_is_reachable;
    ops.iface_query = iface_query;
    ops.iface_close = [](uct_iface_h iface) noexcept {
        delete &stand_in_interface::of(iface);
    };
}

ucs_status_t iface_open(abi::md *domain, uct_worker_h worker,
                        const uct_iface_params_t *params, const void *config,
                        uct_iface_h *opened) noexcept
{
    const auto estimate = [](uct_iface_h, abi::perf_attr *attr) noexcept {
        return abi::set_estimate(*attr, copy_time, 0, bandwidth);
    };
    const auto is_reachable =
        [](uct_iface_h iface, const abi::reachable_params *) noexcept -> int {
        return stand_in_interface::of(iface).staging.iface == nullptr;
    };
    return guarded("cannot open an interface", [&] {
        static auto internal =
            abi::fitted({estimate, is_reachable, do_nothing});
        auto *made = new stand_in_interface(
            domain, worker, *params,
            static_cast<const copy_settings *>(config)->transport.common,
            internal.data());
        install_operations(made->super.ops);
        *opened = &made->super;
        return UCS_OK;
    });
}

// It detects nothing, so UCP has no memory types to look up.
ucs_status_t query(abi::md * /*md*/, abi::md_attr *attr) noexcept
{
    abi::set_defaults(*attr);
    abi::md_attr_tail &tail = abi::tail_of(*attr);
    // Without host memory, UCP finds no lane for its staging endpoint.
    attr->flags = UCT_MD_FLAG_REG;
    attr->reg_mem_types = attr->cache_mem_types = tail.access_mem_types =
        rocm_memory | host_memory;
    // UCP then takes a peer's NICs, like ours, to register GPU memory.
    tail.dmabuf_mem_types = rocm_memory;
    return UCS_OK;
}

ucs_status_t md_open(abi::component *component, const char * /*name*/,
                     const void * /*config*/, abi::md **opened) noexcept
{
    static abi::md_table ops = [] {
        abi::md_table table = table_with_empty_handles();
        table.close = do_nothing;
        table.query = query;
        return table;
    }();
    static abi::md only{&ops, component};
    *opened = &only;
    return UCS_OK;
}

} // namespace

void define_stand_in_component(abi::component &component, abi::tl &transport)
{
    component.md_open = md_open;
    component.md_config = domain_table();
    transport.iface_open = iface_open;
    transport.config = copy_table();
}

} // namespace rocm_dmabuf::uct
