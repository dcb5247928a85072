// SPDX-License-Identifier: BSD-3-Clause
#pragma once

namespace rocm_dmabuf::uct::ucp {

/// Whether any question about a component or a domain may be UCP's, since the
/// plugin does not see it ask.
bool may_ask_unseen();

} // namespace rocm_dmabuf::uct::ucp
