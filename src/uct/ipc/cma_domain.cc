// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// The domain rocm_dmabuf_cma, whose transport joins this process's GPU memory
// to the host memory of another. UCP would otherwise send that as messages,
// which go over TCP if the endpoint handles errors.
//
// It is apart from rocm_dmabuf_ipc so that host memory needs no key. UCP takes
// the local end to be what the domain registers, and the remote end to be what
// it accesses.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/proto/proto_common.c#L697

#include "uct/base/domain.h"
#include "uct/ipc/cma_interface.h"

namespace rocm_dmabuf::uct {
namespace {

void close(abi::md *md) noexcept
{
    delete static_cast<cma_domain *>(md);
}

ucs_status_t query(abi::md *md, abi::md_attr *attr) noexcept
{
    abi::set_defaults(*attr);
    attr->flags =
        UCT_MD_FLAG_REG | UCT_MD_FLAG_NEED_MEMH | abi::md_flag_memtype_copy;
    // As with UCX's cma, nothing can take an address back from a peer.
    if (static_cast<cma_domain *>(md)->claims_invalidation) {
        attr->flags |= invalidation_flags;
    }
    attr->reg_mem_types = rocm_memory;
    attr->cache_mem_types = rocm_memory;
    abi::tail_of(*attr).access_mem_types = host_memory;
    return UCS_OK;
}

abi::md_table make_ops()
{
    // Each transfer looks its memory up.
    abi::md_table ops = table_with_empty_handles();
    ops.close = unless_forked<close>;
    ops.query = query;
    return ops;
}

ucs_status_t md_open(abi::component *component, const char * /*name*/,
                     const void * /*config*/, abi::md **opened) noexcept
{
    return guarded("cannot open the domain for peers' host memory", [&] {
        static abi::md_table ops = make_ops();
        const own_domain base{{&ops, component}, plugin::get().nics.current()};
        *opened = new cma_domain{base, ucp_settings::cma_claims_invalidation()};
        return UCS_OK;
    });
}

} // namespace

void define_cma_component(abi::component &component, abi::tl &transport)
{
    component.md_open = md_open;
    transport.iface_open = open_interface<cma_interface, ipc_settings>;
}

} // namespace rocm_dmabuf::uct
