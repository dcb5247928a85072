// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/runtime/api.h"

#include <memory>

namespace rocm_dmabuf::rocm {

/// A descriptor that becomes readable when a copy finishes.
class completion_event {
public:
    completion_event();

    int fd() const;
    /// Makes it unreadable again.
    void clear();
    /// Makes it readable now.
    void raise();
    /// Makes it readable once `done` has finished, or sooner.
    void raise_after(const api &hsa, hsa_signal_t done);

private:
    struct state;

    /// Shared with ROCr's handler, which cannot be cancelled.
    std::shared_ptr<state> state_;
};

} // namespace rocm_dmabuf::rocm
