// SPDX-License-Identifier: BSD-3-Clause
#pragma once

namespace rocm_dmabuf::test {

/// Enters a new user namespace, and others of those CLONE_NEW* kinds. Skips the
/// job if that is not allowed.
void enter_namespaces(int kinds, bool map_user = true);

} // namespace rocm_dmabuf::test
