// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// The versions are from amdgpu's source, and from the list of known issues of
// ROCm/mori.

#include "path/amdgpu.h"

#include "path/line_reader.h"

#include <unistd.h>

#include <charconv>

namespace rocm_dmabuf::path {

namespace {

/// Red Hat ("5.14.0-570.el9") and SUSE ("6.4.0-150600.23-default") keep the
/// version number while they replace the GPU drivers.
bool has_backported_drivers(const std::string &release)
{
    return release.find(".el") != std::string::npos ||
           release.find("-default") != std::string::npos;
}

finding counts_twice(bool twice, const std::string &driver, const char *path)
{
    return {twice ? answer::yes : answer::no, driver + " counts pinned VRAM " +
                                                  (twice ? "twice" : "once") +
                                                  " with " + path};
}

amdgpu_evidence of_linux(const std::string &release)
{
    const std::string driver = "the amdgpu of Linux " + release;
    const finding untold{answer::unknown,
                         "Linux " + release +
                             " does not tell the age of amdgpu"};
    amdgpu_evidence facts{
        {}, untold, untold, {answer::unknown, driver + " has no peermem"}};
    const std::optional<version> number = parse_version(release);
    if (!number.has_value()) {
        return facts;
    }
    const bool backported = has_backported_drivers(release);
    if (*number >= version{6, 15}) {
        facts.pins_in_vram = {answer::yes, driver + " can pin in VRAM"};
    } else if (*number < version{6, 14} && !backported) {
        // Stable updates of 6.14 may have the change too.
        facts.pins_in_vram = {answer::no, driver + " pins only in host memory"};
    }
    const bool mended =
        *number >= version{7, 3, 4} ||
        (*number >= version{6, 18, 63} && *number < version{6, 19});
    if (mended || !backported) {
        facts.dmabuf_counts_twice = counts_twice(
            !mended && *number >= version{6, 9}, driver, "dma-buf");
    }
    return facts;
}

amdgpu_evidence of_dkms(const std::string &text)
{
    const std::optional<version> number = parse_version(text);
    const std::string driver =
        "amdgpu-dkms " + (number.has_value() ? text : "of an unknown version");
    const finding untold{answer::unknown, driver + " is not a known release"};
    amdgpu_evidence facts{number.has_value() ? text : "", untold, untold,
                          untold};
    if (!number.has_value() || *number < version{6, 14, 14}) {
        return facts;
    }
    facts.pins_in_vram = {answer::yes, driver + " can pin in VRAM"};
    if (*number < version{7, 1, 10}) {
        const bool mended = *number == version{6, 19, 14, 31400101};
        facts.dmabuf_counts_twice = counts_twice(!mended, driver, "dma-buf");
        facts.peermem_counts_twice = counts_twice(
            !mended && *number >= version{6, 18}, driver, "peermem");
    }
    return facts;
}

} // namespace

std::optional<version> parse_version(std::string_view text)
{
    version parsed{};
    const char *next = text.data();
    const char *end = next + text.size();
    size_t count = 0;
    while (count < parsed.size()) {
        const auto [rest, failure] = std::from_chars(next, end, parsed[count]);
        count += failure == std::errc() ? 1 : 0;
        if (failure != std::errc() || rest == end || *rest != '.') {
            break;
        }
        next = rest + 1;
    }
    return count >= 2 ? std::optional(parsed) : std::nullopt;
}

amdgpu_evidence read_amdgpu(const kernel_location &kernel)
{
    // Only AMD's own build of the module has a version.
    const std::string file = kernel.root + "/sys/module/amdgpu/version";
    return ::access(file.c_str(), F_OK) == 0 ? of_dkms(first_line(file))
                                             : of_linux(kernel.release);
}

} // namespace rocm_dmabuf::path
