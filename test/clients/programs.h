#pragma once

// The programs and modules that the tests of whole programs run.

#include <string>

namespace rocm_dmabuf::test {

inline const char *const plugin_folder = BUILD_DIR "/src/uct/.libs";
inline const char *const plugin_file =
    BUILD_DIR "/src/uct/.libs/libuct_rocmdmabuf.so.0";

/// A program that was built without a sanitizer cannot load our modules if
/// they were built with one.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool sanitized = true;
#else
inline constexpr bool sanitized = false;
#endif

inline std::string test_program(const std::string &name)
{
    return BUILD_DIR "/test/clients/" + name;
}

} // namespace rocm_dmabuf::test
