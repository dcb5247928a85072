// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/ucp/staging.h"

#include "uct/abi/version.h"

#include <algorithm>
#include <cstring>

namespace rocm_dmabuf::uct::ucp {
namespace {

ucs_status_t tell_endpoint(uct_ep_h ep, void *buffer, unsigned length,
                           uint64_t /*remote*/, uct_rkey_t /*rkey*/)
{
    std::memcpy(buffer, static_cast<void *>(&ep), length);
    return UCS_OK;
}

} // namespace

// UCP gives every interface an error handler of its own, whose argument is the
// worker.
staging_endpoints::staging_endpoints(const uct_iface_params_t &params)
{
    if ((params.field_mask & UCT_IFACE_PARAM_FIELD_ERR_HANDLER) == 0) {
        return;
    }
    const void *handler = reinterpret_cast<void *>(params.err_handler);
    const auto caller = shared_library::holding(handler);
    belong_to_ucp_ =
        caller && file_holding(caller->find("ucp_worker_create")) ==
                      file_holding(handler);
    // The function is private, so another release's may take other arguments.
    if (belong_to_ucp_ && abi::version_of(*caller).is_known() &&
        (params.field_mask & UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG) != 0) {
        worker_ = params.err_handler_arg;
        caller->bind("ucp_mem_type_pack", stage_);
    }
}

void staging_endpoints::find(uct_iface_h iface)
{
    const auto stage = std::exchange(stage_, nullptr);
    if (stage == nullptr) {
        return;
    }
    const auto usual = std::exchange(iface->ops.ep_get_short, tell_endpoint);
    const void *const nothing = nullptr;
    const auto ask = [&](ucs_memory_type_t type, const uct_ep *&answer) {
        stage(worker_, static_cast<void *>(&answer),
              static_cast<const void *>(&nothing), sizeof(nothing), type);
    };
    ask(UCS_MEMORY_TYPE_ROCM, found_[0]);
    ask(UCS_MEMORY_TYPE_ROCM_MANAGED, found_[1]);
    iface->ops.ep_get_short = usual;
}

bool staging_endpoints::may_include(const uct_ep *ep) const
{
    return belong_to_ucp_ &&
           std::any_of(found_.begin(), found_.end(), [&](const uct_ep *each) {
               return each == nullptr || each == ep;
           });
}

} // namespace rocm_dmabuf::uct::ucp
