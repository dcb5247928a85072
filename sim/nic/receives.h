// SPDX-License-Identifier: BSD-3-Clause
// Takes posted receives from a queue of either kind, under the fabric's lock.
#pragma once

#include "sim/nic/fabric.h"

namespace rocm_dmabuf::sim {

std::optional<receive_request> first_receive(receive_queue &queue);
void pop_receive(receive_queue &queue, const receive_request &first);

} // namespace rocm_dmabuf::sim
