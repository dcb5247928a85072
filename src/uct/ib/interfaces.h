// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "uct/abi/declarations.h"

#include <string>

namespace rocm_dmabuf::uct::ib {

/// Throws if there is no range of several pieces to serve.
void check_spans();

/// Lets the RDMA transports use a key that points to a table of keys.
void wrap_interfaces();

/// From now on, their operations are split where a piece ends.
void split_operations();

/// The name of a transport on that domain whose operations are not split, if
/// there is one.
std::string transport_that_cannot_split(abi::md *domain);

} // namespace rocm_dmabuf::uct::ib
