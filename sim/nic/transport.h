// SPDX-License-Identifier: BSD-3-Clause
// What a NIC does with a work request. All of it needs the fabric's lock.
#pragma once

#include "sim/nic/fabric.h"

namespace rocm_dmabuf::sim {

/// Carries out queued requests, in order, until one has to wait.
void run_sends(fabric &shared, queue_pair &pair);

/// Does so for each waiting queue pair that has an end in this process.
void retry_stalled_sends(fabric &shared);

/// Enters the error state and flushes both queues.
void fail_queue_pair(fabric &shared, queue_pair &pair);

} // namespace rocm_dmabuf::sim
