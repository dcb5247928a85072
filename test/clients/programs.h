// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The programs and modules that the tests of whole programs run.

#include <string>

namespace rocm_dmabuf::test {

inline const char *const plugin_folder = BUILD_DIR "/src/uct/.libs";
inline const char *const plugin_file =
    BUILD_DIR "/src/uct/.libs/libuct_rocmdmabuf.so.0";
inline const char *const demo_program =
    BUILD_DIR "/src/tools/demo/rocm-dmabuf-demo";
inline const char *const info_program =
    BUILD_DIR "/src/tools/info/rocm-dmabuf-info";

inline std::string test_program(const std::string &name)
{
    return BUILD_DIR "/test/clients/" + name;
}

} // namespace rocm_dmabuf::test
