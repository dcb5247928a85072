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

int read_real_maps(std::string &text)
{
    const unique_fd file(
        syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC));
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

struct buffer_line {
    uint64_t start;
    uint64_t end;
    size_t path_position;
    int agent;
};

std::optional<buffer_line> parse_line(std::string_view line,
                                      const std::string &buffer_directory)
{
    constexpr int hexadecimal = 16;
    const size_t position = line.find(buffer_directory);
    if (position == std::string_view::npos) {
        return std::nullopt;
    }
    const auto key = buffer_key::from_path(line);
    if (!key.has_value()) {
        return std::nullopt;
    }
    buffer_line result{0, 0, position, static_cast<int>(key->agent)};
    const char *last = line.data() + line.size();
    const char *dash =
        std::from_chars(line.data(), last, result.start, hexadecimal).ptr;
    std::from_chars(dash + 1, last, result.end, hexadecimal);
    return result;
}

std::string disguise(const std::string &real)
{
    const std::string directory = this_machine().buffer_directory();
    std::string text;
    for (const std::string_view line : split(real, '\n')) {
        const auto mapped = parse_line(line, directory);
        if (mapped.has_value() && !buffer::is_device_view(mapped->start)) {
            text.append(line.substr(0, mapped->path_position));
            text += "/dev/dri/" + render_node_name(mapped->agent) + '\n';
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

} // namespace rocm_dmabuf::sim
