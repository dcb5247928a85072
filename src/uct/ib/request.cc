// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/ib/request.h"

#include "uct/base/domain.h"

namespace rocm_dmabuf::uct::patches {
namespace {

class domain_request final : public nic::request {
public:
    domain_request(const nic_domain &domain, const nic::piece &wanted,
                   const abi::reg_params &params)
        : request(wanted), domain_(domain), params_(params)
    {
        if ((params.field_mask & abi::reg_field_dmabuf_fd) != 0) {
            offered = {params.dmabuf_fd, params.dmabuf_offset};
        }
    }

    std::optional<error> by_dmabuf(dmabuf_place place) override
    {
        abi::reg_params params = params_;
        params.flags |= UCT_MD_MEM_FLAG_HIDE_ERRORS;
        params.field_mask |= dmabuf_fields;
        params.dmabuf_fd = place.fd;
        params.dmabuf_offset = place.offset;
        // UCX has one status for every refusal, but leaves the cause in errno.
        // https://github.com/openucx/ucx/blob/v1.22.0/src/uct/ib/base/ib_md.c#L481
        errno = EIO;
        if (attempt(params)) {
            return std::nullopt;
        }
        const int cause = errno;
        return error(
            cause == EBUSY ? error_kind::busy : error_kind::invalid_argument,
            errno_error("the NIC refused ibv_reg_dmabuf_mr", cause).what());
    }

    bool by_address() override
    {
        abi::reg_params params = params_;
        params.field_mask &= ~dmabuf_fields;
        return attempt(params);
    }

    /// Of the last attempt.
    ucs_status_t status = UCS_OK;
    uct_mem_h made = nullptr;

private:
    bool attempt(const abi::reg_params &params)
    {
        status =
            domain_.original.mem_reg(domain_.md, rocm::pointer_to(range.start),
                                     range.size(), &params, &made);
        return status == UCS_OK;
    }

    const nic_domain &domain_;
    const abi::reg_params params_;
};

} // namespace

ucs_status_t register_piece(const nic_domain &domain, const nic::piece &wanted,
                            const abi::reg_params &params, uct_mem_h &made,
                            nic::usage::share &counted)
{
    domain_request request(domain, wanted, params);
    nic::register_piece(domain.router, domain.nic, request);
    made = request.made;
    counted = std::move(request.counted);
    return request.status;
}

} // namespace rocm_dmabuf::uct::patches
