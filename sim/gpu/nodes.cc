// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/gpu/nodes.h"

#include "sim/gpu/cpu_mapping.h"
#include "sim/gpu/gpu_memory.h"
#include "sim/machine/parse.h"
#include "sim/process/process.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

namespace rocm_dmabuf::sim {
namespace {

struct kfd_process {
    std::atomic<bool> opened = false;
};

/// Write-only, so that an mmap() that escapes the simulator fails at once.
int open_node(const std::string &file, int flags)
{
    return open(file.c_str(), O_WRONLY | (flags & O_CLOEXEC));
}

std::optional<ino_t> inode_on_machine(int fd)
{
    struct stat status {};
    if (fd < 0 || find_machine() == nullptr || fstat(fd, &status) != 0 ||
        status.st_dev != this_machine().state().file_system) {
        return std::nullopt;
    }
    return status.st_ino;
}

} // namespace

int open_kfd(int flags)
{
    if (hardware().gpus == 0) {
        errno = ENOENT;
        return -1;
    }
    prepare_copies();
    find_runtime_mmap_calls();
    per_process<kfd_process>().opened = true;
    return open_node(this_machine().kfd_file(), flags);
}

int open_render_node(int minor, int flags)
{
    const int fd = open_node(
        this_machine().render_file(minor - first_render_minor), flags);
    if (fd >= 0) {
        lseek(fd, ++this_machine().state().last_drm_client, SEEK_SET);
    }
    return fd;
}

std::optional<int> render_minor_of(std::string_view path)
{
    constexpr std::string_view prefix = "/dev/dri/renderD";
    if (!starts_with(path, prefix)) {
        return std::nullopt;
    }
    const auto minor = parse_number(path.substr(prefix.size()));
    if (!minor.has_value() || *minor >= first_render_minor + max_gpu_agents) {
        return std::nullopt;
    }
    return *minor;
}

bool is_kfd(int fd)
{
    const auto inode = inode_on_machine(fd);
    return inode.has_value() && *inode == this_machine().state().kfd_inode;
}

std::optional<int> render_node_agent(int fd)
{
    const auto inode = inode_on_machine(fd);
    for (int agent = 0; inode.has_value() && agent < hardware().gpu_agents();
         ++agent) {
        if (this_machine().state().render_inodes[agent] == *inode) {
            return agent;
        }
    }
    return std::nullopt;
}

uint32_t drm_client_of(int fd)
{
    return lseek(fd, 0, SEEK_CUR);
}

bool kfd_opened()
{
    return per_process<kfd_process>().opened;
}

} // namespace rocm_dmabuf::sim
