// SPDX-License-Identifier: BSD-3-Clause
#pragma once

namespace rocm_dmabuf::test {

/// For this process only; does nothing in an ordinary build.
void turn_leak_sanitizer_off();

} // namespace rocm_dmabuf::test
