// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/parent_only_fd.h"

#include <array>

namespace rocm_dmabuf::share {

/// A pipe through which an exporter wakes its importers. They wait for edges on
/// its reading end and never read, so that one ring reaches them all. Its
/// hang-up tells them of the exporter's death.
class bell {
public:
    bell();

    int listening_fd() const { return reading_.get(); }
    void ring() noexcept;

private:
    explicit bell(std::array<unique_fd, 2> ends);

    unique_fd reading_;
    parent_only_fd writing_;
};

} // namespace rocm_dmabuf::share
