// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/gpu/proc_maps.h"

#include "sim/gpu/buffer.h"
#include "sim/machine/parse.h"
#include "sim/machine/pci.h"
#include "sim/process/process.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include <cerrno>
#include <charconv>

namespace rocm_dmabuf::sim {
namespace {

int read_real_maps(std::string &text, const std::string &process = "self")
{
    const std::string path = "/proc/" + process + "/maps";
    const unique_fd file(
        syscall(SYS_openat, AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file.valid()) {
        return errno;
    }
    std::array<char, page_size> chunk{};
    for (;;) {
        const ssize_t size = read(file.get(), chunk.data(), chunk.size());
        if (size <= 0) {
            return size == 0 ? 0 : errno;
        }
        text.append(chunk.data(), size);
    }
}

struct mapped_range {
    uint64_t start = 0;
    uint64_t end = 0;
    std::string_view permissions;
};

mapped_range parse_range(std::string_view line)
{
    constexpr int hexadecimal = 16;
    mapped_range result;
    const char *last = line.data() + line.size();
    const char *dash =
        std::from_chars(line.data(), last, result.start, hexadecimal).ptr;
    std::from_chars(dash + 1, last, result.end, hexadecimal);
    result.permissions = line.substr(line.find(' ') + 1);
    return result;
}

struct buffer_line : mapped_range {
    size_t path_position;
    buffer_key key;
};

std::optional<buffer_line> parse_line(std::string_view line,
                                      const std::string &buffer_directory)
{
    const size_t position = line.find(buffer_directory);
    if (position == std::string_view::npos) {
        return std::nullopt;
    }
    const auto key = buffer_key::from_path(line);
    if (!key.has_value()) {
        return std::nullopt;
    }
    return buffer_line{parse_range(line), position, *key};
}

/// drm_gem_prime_mmap() and KFD both show a buffer at the offset that DRM has
/// given it, and no two buffers have the same.
std::string disguise(const buffer_line &mapped, std::string_view line)
{
    constexpr int hexadecimal = 16;
    constexpr int bits_of_size = 40;
    const size_t start = line.find(' ', line.find(' ') + 1) + 1;
    uint64_t offset = 0;
    const char *rest =
        std::from_chars(&line[start], line.end(), offset, hexadecimal).ptr;
    std::array<char, 2 * sizeof(offset)> digits{};
    char *end =
        std::to_chars(digits.begin(), digits.end(),
                      (mapped.key.id << bits_of_size) + offset, hexadecimal)
            .ptr;
    return std::string(line.substr(0, start))
        .append(digits.begin(), end)
        .append(rest, &line[mapped.path_position])
        .append("/dev/dri/" + render_node_name(mapped.key.agent) + '\n');
}

std::string disguise(const std::string &real)
{
    const std::string directory = this_machine().buffer_directory();
    std::string text;
    for (const std::string_view line : split(real, '\n')) {
        const auto mapped = parse_line(line, directory);
        if (mapped.has_value() && !buffer::is_device_view(mapped->start)) {
            text += disguise(*mapped, line);
        } else if (!mapped.has_value() && !line.empty()) {
            text.append(line).push_back('\n');
        }
    }
    return text;
}

} // namespace

int open_proc_maps(int flags)
{
    std::string real;
    if (const int error = read_real_maps(real); error != 0) {
        errno = error;
        return -1;
    }
    return open_text(disguise(real), flags);
}

bool cpu_maps_buffer(uint64_t address, uint64_t size)
{
    std::string text;
    with_free_descriptors([&] { return read_real_maps(text); });
    const std::string directory = this_machine().buffer_directory();
    for (const std::string_view line : split(text, '\n')) {
        const auto mapped = parse_line(line, directory);
        if (mapped.has_value() && mapped->start < address + size &&
            address < mapped->end) {
            return true;
        }
    }
    return false;
}

bool has_host_pages(pid_t process, uint64_t address, uint64_t size,
                    bool writing)
{
    std::string text;
    with_free_descriptors(
        [&] { return read_real_maps(text, std::to_string(process)); });
    const std::string directory = this_machine().buffer_directory();
    uint64_t reached = address;
    for (const std::string_view line : split(text, '\n')) {
        const auto range = line.empty() ? mapped_range() : parse_range(line);
        if (range.end <= reached) {
            continue;
        }
        if (range.start > reached ||
            !starts_with(range.permissions, writing ? "rw" : "r") ||
            parse_line(line, directory).has_value()) {
            return false;
        }
        reached = range.end;
        if (reached - address >= size) {
            return true;
        }
    }
    return false;
}

} // namespace rocm_dmabuf::sim
