// SPDX-License-Identifier: BSD-3-Clause
// Makes and changes queues in the fabric, for every interface of the NIC. All
// of it needs the fabric's lock.
#pragma once

#include "sim/nic/fabric.h"

namespace rocm_dmabuf::sim {

// Each is null if the fabric has no room.
completion_queue *claim_completion_queue(fabric &shared, uint32_t depth);
receive_queue *claim_receive_queue(fabric &shared, uint32_t protection_domain,
                                   uint32_t depth);
queue_pair *claim_queue_pair(fabric &shared,
                             const queue_pair_settings &settings,
                             uint32_t depth);

/// For the owner, who has checked that the step is allowed.
void enter_state(fabric &shared, queue_pair &pair, ibv_qp_state state);

} // namespace rocm_dmabuf::sim
