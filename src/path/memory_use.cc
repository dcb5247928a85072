// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "path/memory_use.h"

#include "path/line_reader.h"

#include <charconv>
#include <map>

namespace rocm_dmabuf::path {

namespace {

constexpr size_t fdinfo_limit = 64 << 10;

using fields = std::map<std::string, std::string>;

/// The lines "drm-KEY: VALUE".
fields read_drm_fields(const std::string &file)
{
    fields found;
    const read_result result =
        read_lines(file, fdinfo_limit, [&](std::string_view line) {
            const size_t colon = line.find(':');
            const size_t value = line.find_first_not_of(": \t", colon);
            if (line.substr(0, 4) == "drm-" &&
                value != std::string_view::npos) {
                found.emplace(line.substr(0, colon), line.substr(value));
            }
            return true;
        });
    return result.error == 0 ? found : fields{};
}

/// A number, perhaps with one of the units that the kernel prints.
std::optional<int64_t> parse_bytes(std::string_view text)
{
    // Far above any GPU, and low enough that sums cannot overflow.
    constexpr uint64_t most = uint64_t{1} << 50;
    uint64_t number = 0;
    const auto [rest, failure] =
        std::from_chars(text.data(), text.data() + text.size(), number);
    text.remove_prefix(rest - text.data());
    for (const auto &[unit, shift] :
         {std::pair{"", 0}, {" KiB", 10}, {" MiB", 20}}) {
        if (failure == std::errc() && text == unit && number <= most >> shift) {
            return number << shift;
        }
    }
    return std::nullopt;
}

/// The first key is the older name of the second.
std::optional<int64_t> resident_in(fields &client, const std::string &place)
{
    const auto bytes = parse_bytes(client["drm-memory-" + place]);
    return bytes.has_value() ? bytes
                             : parse_bytes(client["drm-resident-" + place]);
}

} // namespace

std::optional<memory_use> read_client_memory(const std::string &root,
                                             int render_node)
{
    fields client = read_drm_fields(root + "/proc/self/fdinfo/" +
                                    std::to_string(render_node));
    const auto vram = resident_in(client, "vram");
    const auto host = resident_in(client, "gtt");
    if (!vram.has_value() || !host.has_value()) {
        return std::nullopt;
    }
    return memory_use{*vram, *host};
}

std::optional<memory_use> read_gpu_memory(const std::string &root,
                                          const std::string &pci_address)
{
    const std::string folder = root + "/sys/bus/pci/devices/" + pci_address;
    const auto vram = parse_bytes(first_line(folder + "/mem_info_vram_used"));
    const auto host = parse_bytes(first_line(folder + "/mem_info_gtt_used"));
    if (!vram.has_value() || !host.has_value()) {
        return std::nullopt;
    }
    return memory_use{*vram, *host};
}

} // namespace rocm_dmabuf::path
