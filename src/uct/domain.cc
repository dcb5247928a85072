// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/domain.h"

#include "rocm/classify.h"
#include "util/error.h"
#include "util/format.h"

namespace rocm_dmabuf::uct {

void require_range(uintptr_t address, size_t length)
{
    if (address == 0 || length == 0 || length > UINTPTR_MAX - address) {
        throw error(error_kind::invalid_argument,
                    describe_range(address, length) + " are not a valid range");
    }
}

void require_within(const rocm::coverage &range, uintptr_t address,
                    size_t length)
{
    if (range.shape == rocm::coverage::overrun) {
        throw error(
            error_kind::out_of_range,
            describe_range(address, length) +
                " run past the end of the GPU allocation of " +
                describe_range(range.first.base, range.end - range.first.base));
    }
}

void require_no_hole(const rocm::runtime &rocm, uintptr_t address,
                     size_t length)
{
    if (address != 0 && rocm::is_backed_hole(rocm, address)) {
        throw error(error_kind::invalid_address,
                    describe_range(address, length) +
                        " start where no GPU memory is mapped");
    }
}

void complete_invalidation(const abi::dereg_params &params)
{
    if ((params.field_mask & abi::dereg_field_flags) != 0 &&
        (params.field_mask & abi::dereg_field_completion) != 0 &&
        (params.flags & abi::dereg_flag_invalidate) != 0) {
        complete(params.comp, UCS_OK);
    }
}

void complete(uct_completion_t *completion, ucs_status_t status)
{
    if (completion == nullptr) {
        return;
    }
    uct_completion_update_status(completion, status);
    if (--completion->count == 0) {
        completion->func(completion);
    }
}

} // namespace rocm_dmabuf::uct
