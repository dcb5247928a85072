// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/unique_fd.h"

namespace rocm_dmabuf::share {

/// A pipe through which an exporter wakes its importers. They wait for edges on
/// its reading end and never read, so that one ring reaches them all. Its
/// hang-up tells them of the exporter's death.
class bell {
public:
    bell();
    bell(const bell &) = delete;
    ~bell();

    int listening_fd() const { return reading_.get(); }
    void ring() noexcept;

private:
    struct open_bells;

    open_bells &all_;
    unique_fd reading_;
    unique_fd writing_;
};

} // namespace rocm_dmabuf::share
