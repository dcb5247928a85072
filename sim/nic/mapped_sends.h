// SPDX-License-Identifier: BSD-3-Clause
// Reads the entries that a program writes into a send queue by itself.
#pragma once

#include "sim/nic/fabric.h"

#include <infiniband/mlx5dv.h>

namespace rocm_dmabuf::sim {

ibv_sge decode(const mlx5_wqe_data_seg &pointer);

// Only the queue pair's owner may call these.

/// Needs no lock.
bool has_unread_sends(const queue_pair &pair);

/// Queues the new entries as requests, as far as there is room. Needs the
/// fabric's lock.
void fetch_sends(queue_pair &pair);

} // namespace rocm_dmabuf::sim
