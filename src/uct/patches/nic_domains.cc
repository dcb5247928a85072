#include "config.h"

#include "uct/abi/symbols.h"
#include "uct/domain.h"
#include "uct/nic_router.h"
#include "uct/patches/nic_handles.h"
#include "uct/patches/patches.h"
#include "uct/plugin.h"
#include "uct/status.h"

#include <algorithm>
#include <array>
#include <memory>

namespace rocm_dmabuf::uct::patches {
namespace {

/// Stands in for the table of one open RDMA domain. UCX has a table for each
/// kind of NIC, but two NICs of a kind may need different paths.
struct routed_ops : abi::md_ops {
    abi::md_ops *original;
    std::shared_ptr<nic_router> router;
    nic_router::nic nic;
    std::optional<nic_handles> handles;
};

routed_ops &routed(abi::md *domain)
{
    return *static_cast<routed_ops *>(domain->ops);
}

void close(abi::md *domain) noexcept
{
    const std::unique_ptr<routed_ops> ops(&routed(domain));
    ops->router->remove(ops->nic);
    ops->handles.reset();
    domain->ops = ops->original;
    domain->ops->close(domain);
}

// UCX believes in peermem wherever /dev/kfd exists, and in dma-buf wherever
// the NIC accepts one.
ucs_status_t query(abi::md *domain, abi::md_attr *attr) noexcept
{
    const routed_ops &ops = routed(domain);
    const ucs_status_t status = ops.original->query(domain, attr);
    if (ops.nic.path.chosen == path::route::staging) {
        attr->reg_mem_types &= ~rocm_memory;
        attr->reg_nonblock_mem_types &= ~rocm_memory;
    }
    if (ops.nic.hide_dmabuf) {
        attr->flags &= ~uint64_t{UCT_MD_FLAG_REG_DMABUF};
    }
    return status;
}

ucs_status_t register_memory(abi::md *domain, void *pointer, size_t length,
                             const abi::reg_params &params, uct_mem_h &memh)
{
    routed_ops &ops = routed(domain);
    plugin &shared = plugin::get();
    const uintptr_t address = rocm::address_of(pointer);
    const auto range = shared.memory.cover(address, length);
    if (!range) {
        require_no_hole(shared.system, address, length);
        return ops.original->mem_reg(domain, pointer, length, &params, &memh);
    }
    uct_mem_h made = nullptr;
    const ucs_status_t status = ops.router->register_memory(
        ops.nic, *range, address, length, params,
        [&](const abi::reg_params &chosen) {
            return ops.original->mem_reg(domain, pointer, length, &chosen,
                                         &made);
        });
    if (status == UCS_OK) {
        memh = ops.handles->adopt(made, range->first);
    }
    return status;
}

ucs_status_t mem_reg(abi::md *domain, void *address, size_t length,
                     const abi::reg_params *params, uct_mem_h *memh) noexcept
{
    return guarded(
        routed(domain).nic.name.c_str(),
        [&] {
            return register_memory(domain, address, length, *params, *memh);
        },
        failure_level(flags_of(*params)));
}

ucs_status_t mem_dereg(abi::md *domain,
                       const abi::dereg_params *params) noexcept
{
    return guarded("cannot deregister",
                   [&] { return routed(domain).handles->deregister(*params); });
}

ucs_status_t mkey_pack(abi::md *domain, uct_mem_h memh, void *address,
                       size_t length, const abi::pack_params *params,
                       void *key) noexcept
{
    return guarded("cannot pack a remote key", [&] {
        return routed(domain).handles->pack(memh, address, length, params, key);
    });
}

ucs_status_t take_over(abi::md *domain, const char *name)
{
    plugin &shared = plugin::get();
    const std::shared_ptr<nic_router> router = shared.nics.current();
    if (router == nullptr) {
        return UCS_OK;
    }
    abi::md_attr claims{};
    const ucs_status_t status = domain->ops->query(domain, &claims);
    if (status != UCS_OK) {
        return status;
    }
    auto ops = std::make_unique<routed_ops>();
    static_cast<abi::md_ops &>(*ops) = *domain->ops;
    ops->original = domain->ops;
    ops->close = close;
    ops->query = query;
    ops->mem_reg = mem_reg;
    ops->mem_dereg = mem_dereg;
    ops->mkey_pack = mkey_pack;
    ops->router = router;
    ops->nic.name = name;
    ops->handles.emplace(domain, claims, shared.memory, shared.registrations);
    router->add(ops->nic, (claims.flags & UCT_MD_FLAG_REG_DMABUF) != 0,
                (claims.reg_mem_types & rocm_memory) != 0);
    domain->ops = ops.release();
    return UCS_OK;
}

struct wrapped_component {
    const char *name;
    decltype(abi::component::query_md_resources) query_md_resources = nullptr;
    decltype(abi::component::md_open) md_open = nullptr;
};

// Both name their domains after verbs devices.
std::array<wrapped_component, 2> components{{{"ib"}, {"gga"}}};

// Among equal NICs, UCP takes the first ones, at both ends and whatever they
// can register. If GPU memory then needs a lane from another, the two ends
// disagree about their lanes, and UCP aborts.
template <size_t Index>
ucs_status_t query_md_resources(abi::component *component,
                                uct_md_resource_desc_t **list,
                                unsigned *count) noexcept
{
    const ucs_status_t status =
        components[Index].query_md_resources(component, list, count);
    const std::shared_ptr<nic_router> router = plugin::get().nics.current();
    if (status == UCS_OK && *count > 1 && router != nullptr) {
        guarded("cannot order the NICs", [&] {
            std::stable_partition(*list, *list + *count,
                                  [&](const uct_md_resource_desc_t &nic) {
                                      return !router->lacks_path(nic.md_name);
                                  });
            return UCS_OK;
        });
    }
    return status;
}

template <size_t Index>
ucs_status_t md_open(abi::component *component, const char *name,
                     const void *config, abi::md **opened) noexcept
{
    abi::md *domain = nullptr;
    ucs_status_t status =
        components[Index].md_open(component, name, config, &domain);
    if (status != UCS_OK) {
        return status;
    }
    status = guarded(name, [&] { return take_over(domain, name); });
    if (status != UCS_OK) {
        domain->ops->close(domain);
        return status;
    }
    *opened = domain;
    return UCS_OK;
}

template <size_t Index>
void wrap()
{
    if (abi::component *found = abi::find_component(components[Index].name)) {
        components[Index].query_md_resources =
            std::exchange(found->query_md_resources, query_md_resources<Index>);
        components[Index].md_open =
            std::exchange(found->md_open, md_open<Index>);
    }
}

} // namespace

void route_nic_domains()
{
    wrap<0>();
    wrap<1>();
}

} // namespace rocm_dmabuf::uct::patches
