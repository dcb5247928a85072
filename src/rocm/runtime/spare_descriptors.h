// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/error.h"

namespace rocm_dmabuf::rocm {

/// While any of these lives, a process with GPU memory keeps a few descriptors
/// open that it does not need, so that a moment without descriptors fails no
/// transfer.
class spare_descriptors {
public:
    spare_descriptors();
    spare_descriptors(const spare_descriptors &) = delete;
    ~spare_descriptors();

    /// Until this is called, none is kept.
    static void start_keeping();

    /// Runs `work`, and if it runs out of descriptors, again with the spare
    /// ones closed.
    template <typename Work>
    static auto cover(Work work)
    {
        replenish();
        try {
            return work();
        } catch (const error &failure) {
            if (failure.kind() != error_kind::no_descriptors) {
                throw;
            }
        }
        const loan closed;
        return work();
    }

private:
    /// Takes back those that were still in use when the last loan ended.
    static void replenish() noexcept;

    struct loan {
        loan();
        loan(const loan &) = delete;
        ~loan();
    };
};

} // namespace rocm_dmabuf::rocm
