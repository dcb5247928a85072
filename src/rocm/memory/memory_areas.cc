// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/memory/memory_areas.h"

#include "util/error.h"

#include <cstring>
#include <fstream>

namespace rocm_dmabuf::rocm {
namespace {

memory_area::backing_type backing_of(const char *path)
{
    if (path == nullptr) {
        return memory_area::anonymous;
    }
    return std::strncmp(path, "/dev/dri/", 9) == 0 ||
                   std::strncmp(path, "/dmabuf", 7) == 0
               ? memory_area::gpu_driver
               : memory_area::other_file;
}

} // namespace

void for_each_area(const std::function<bool(const memory_area &)> &visit)
{
    std::ifstream maps("/proc/self/maps");
    if (!maps) {
        throw errno_error("cannot read /proc/self/maps");
    }
    for (std::string line; std::getline(maps, line);) {
        char *rest = nullptr;
        memory_area next{};
        next.start = std::strtoull(line.c_str(), &rest, 16);
        next.end = std::strtoull(rest + 1, &rest, 16);
        next.accessible = std::strncmp(rest, " ---", 4) != 0;
        next.offset = std::strtoull(rest + std::strlen(" rwxp"), &rest, 16);
        next.backing = backing_of(std::strchr(rest, '/'));
        if (!visit(next)) {
            return;
        }
    }
}

} // namespace rocm_dmabuf::rocm
