// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// For the few bytes that the NIC cannot take from or bring to where they are.

#include "uct/ib/spans/span_interface.h"

namespace rocm_dmabuf::uct::spans {

/// `run` lies under one local key, in host or GPU memory. Each throws if the
/// copy cannot be made.
void read_run(span_interface &nic, const uct_iov_t &run, void *to);
void write_run(span_interface &nic, const uct_iov_t &run, const void *from);

} // namespace rocm_dmabuf::uct::spans
