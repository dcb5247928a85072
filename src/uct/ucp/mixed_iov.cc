// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/abi/binding.h"
#include "uct/abi/layout.h"
#include "uct/abi/stand_ins.h"
#include "uct/abi/ucp_private.h"
#include "uct/ucp/imports.h"
#include "uct/ucp/library.h"
#include "uct/ucp/patches.h"

#include <ucp/api/ucp.h>

#include <array>
#include <optional>

// UCP treats every element of an iov as it does the first. It would copy GPU
// memory with the CPU, or ask a NIC to register what no NIC can. So it is made
// to go by the element that allows the least, which suits the others too.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/dt/datatype_iter.c#L91

namespace rocm_dmabuf::uct::ucp {
namespace {

using memory_info = abi::datatype_iter_head::memory_info;

constexpr const char *start_name = "ucp_datatype_iov_iter_init";
abi::start_iov_function *ucps_start;

bool may_be_on_gpu(const ucp_dt_iov_t &element)
{
    // Later releases have added members.
    std::array<ucs_memory_info_t, 2> ignored;
    return element.length != 0 &&
           ucx.ucs_memtype_cache_lookup(element.buffer, element.length,
                                        ignored.data()) != UCS_ERR_NO_ELEM;
}

bool is_staged(const memory_info &memory)
{
    return abi::ucx_layout.mem_attr_has_flags &&
           (memory.flags & abi::mem_flag_registrable) == 0;
}

ucs_status_t start(ucp_context_h context, const ucp_dt_iov_t *iov, size_t count,
                   size_t length, abi::datatype_iter_head *iterator,
                   const ucp_request_param_t *params) noexcept
{
    std::optional<memory_info> strictest;
    // With a handle, UCP asks that, and allocates.
    if (count > 1 && (params->op_attr_mask & UCP_OP_ATTR_FIELD_MEMH) == 0) {
        for (size_t i = 0; i < count && !(strictest && is_staged(*strictest));
             ++i) {
            if (may_be_on_gpu(iov[i]) &&
                ucps_start(context, &iov[i], 1, length, iterator, params) ==
                    UCS_OK &&
                iterator->length == length &&
                iterator->memory.type == UCS_MEMORY_TYPE_ROCM &&
                (!strictest || is_staged(iterator->memory))) {
                strictest = iterator->memory;
            }
        }
    }
    const ucs_status_t status =
        ucps_start(context, iov, count, length, iterator, params);
    if (strictest) {
        iterator->memory = *strictest;
    }
    return status;
}

} // namespace

void check_iov_start()
{
    library().require(start_name, ucps_start);
    check_imports({{start_name, start}});
    abi::check_datatype_iter(library());
}

void redirect_iov_start()
{
    redirect({{start_name, start}});
}

} // namespace rocm_dmabuf::uct::ucp
