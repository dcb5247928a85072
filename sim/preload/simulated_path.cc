// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/preload/simulated_path.h"

#include "sim/process/process.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>

namespace rocm_dmabuf::sim {
namespace {

enum class source {
    /// From --root if that is given, or else from the machine.
    kernel,
    /// From --root if the file is there, or else from the machine.
    machine,
    /// As `machine` if the machine has that folder, or else from the host.
    overlay,
    /// Made when it is opened.
    generated,
};

enum class extent {
    /// The path itself.
    exact,
    /// The path and all that is below it.
    tree,
    /// Whatever starts with these characters.
    prefix,
};

struct rule {
    std::string_view path;
    extent covers;
    source from;

    bool matches(std::string_view candidate) const
    {
        return starts_with(candidate, path) &&
               (covers == extent::prefix || candidate.size() == path.size() ||
                (candidate[path.size()] == '/' &&
                 (covers == extent::tree ||
                  candidate.size() == path.size() + 1)));
    }
};

constexpr rule rules[] = {
    {"/boot", extent::tree, source::kernel},
    {"/etc/kernel", extent::tree, source::kernel},
    {"/lib/kernel", extent::tree, source::kernel},
    {"/lib/modules", extent::tree, source::kernel},
    {"/lib/ostree-boot", extent::tree, source::kernel},
    {"/proc/config", extent::prefix, source::kernel},
    {"/proc/kallsyms", extent::exact, source::kernel},
    {"/usr/lib/kernel", extent::tree, source::kernel},
    {"/usr/lib/modules", extent::tree, source::kernel},
    {"/usr/lib/ostree-boot", extent::tree, source::kernel},
    // Not all of /usr/src: containers often keep the application there.
    {"/usr/src", extent::exact, source::kernel},
    {"/usr/src/amdgpu", extent::prefix, source::kernel},
    {"/usr/src/kernels", extent::tree, source::kernel},
    {"/usr/src/linux", extent::prefix, source::kernel},
    {"/usr/src/ofa_kernel", extent::prefix, source::kernel},
    {"/dev/dri", extent::tree, source::machine},
    {"/dev/infiniband", extent::tree, source::machine},
    {"/dev/kfd", extent::exact, source::machine},
    {"/proc/sys/kernel/osrelease", extent::exact, source::machine},
    {"/proc/version", extent::exact, source::machine},
    {"/sys/bus/pci/devices", extent::exact, source::machine},
    {"/sys/class/drm", extent::tree, source::machine},
    {"/sys/class/infiniband", extent::prefix, source::machine},
    {"/sys/class/kfd", extent::tree, source::machine},
    {"/sys/devices/virtual/kfd", extent::tree, source::machine},
    {"/sys/kernel/memory_peers", extent::tree, source::machine},
    {"/sys/kernel/mm/memory_peers", extent::tree, source::machine},
    {"/sys/memory_peers", extent::tree, source::machine},
    {"/sys/module/amdgpu", extent::tree, source::machine},
    {"/sys/bus/pci/devices/", extent::prefix, source::overlay},
    {"/sys/bus/pci/drivers/", extent::prefix, source::overlay},
    {"/sys/devices/pci", extent::prefix, source::overlay},
    {"/sys/devices/system/node", extent::tree, source::overlay},
    {"/proc/self/fdinfo/", extent::prefix, source::generated},
    {"/proc/self/maps", extent::exact, source::generated},
};

/// Finding the directory costs a system call, so it is done only for a path
/// whose first name occurs in some rule.
bool could_reach_a_rule(std::string_view relative)
{
    while (starts_with(relative, "./")) {
        relative.remove_prefix(2);
    }
    const std::string_view first = relative.substr(0, relative.find('/'));
    return !first.empty() &&
           std::any_of(std::begin(rules), std::end(rules), [&](const rule &it) {
               const std::string_view last =
                   it.path.substr(it.path.rfind('/') + 1);
               return it.path.find(first) != std::string_view::npos ||
                      (!last.empty() && starts_with(first, last));
           });
}

/// Returns the length, or a negative value.
long path_of_directory(int directory, char *result)
{
    if (directory == AT_FDCWD) {
        return syscall(SYS_getcwd, result, PATH_MAX) - 1;
    }
    constexpr std::string_view links = "/proc/self/fd/";
    std::array<char, links.size() + sizeof("-2147483648")> link{};
    std::to_chars(link.data() + links.copy(link.data(), links.size()),
                  &link.back(), directory);
    return syscall(SYS_readlinkat, AT_FDCWD, link.data(), result, PATH_MAX);
}

/// Drops repeated slashes and "." in place.
void tidy(char *path)
{
    char *end = path;
    for (const char *next = path; *next != '\0'; ++next) {
        const bool after_slash = end != path && end[-1] == '/';
        const bool lone_dot =
            next[0] == '.' && (next[1] == '/' || next[1] == '\0');
        if (!after_slash || (*next != '/' && !lone_dot)) {
            *end++ = *next;
        }
    }
    *end = '\0';
}

} // namespace

simulated_path::simulated_path(const char *path, int directory) : real_(path)
{
    const int saved_errno = errno;
    if (path != nullptr && make_absolute(path, directory)) {
        redirect(path_start());
    }
    errno = saved_errno;
}

bool simulated_path::make_absolute(const char *path, int directory)
{
    char *start = path_start();
    long length = 0;
    if (path[0] != '/') {
        length =
            could_reach_a_rule(path) ? path_of_directory(directory, start) : 0;
    }
    const size_t size = strlen(path) + 1;
    if ((path[0] != '/' && length <= 0) || length + 1 + size > PATH_MAX) {
        return false;
    }
    start[length] = '/';
    memcpy(start + length + 1, path, size);
    tidy(start);
    return true;
}

void simulated_path::place_below(std::string_view root)
{
    char *start = path_start() - root.size();
    root.copy(start, root.size());
    real_ = start;
}

bool simulated_path::exists_below(std::string_view root, std::string_view part)
{
    char *start = path_start() - root.size();
    root.copy(start, root.size());
    const char following = std::exchange(path_start()[part.size()], '\0');
    const bool exists = syscall(SYS_faccessat, AT_FDCWD, start, F_OK) == 0;
    path_start()[part.size()] = following;
    return exists;
}

void simulated_path::redirect(std::string_view absolute)
{
    const rule *match =
        std::find_if(std::begin(rules), std::end(rules),
                     [&](const rule &it) { return it.matches(absolute); });
    if (match == std::end(rules) || find_machine() == nullptr) {
        return;
    }
    name_ = absolute;
    const std::string_view tree = this_machine().file_tree();
    const std::string_view root = hardware().evidence_root.data();
    switch (match->from) {
    case source::kernel:
        place_below(root.empty() ? tree : root);
        break;
    case source::overlay:
        if (!exists_below(
                tree,
                absolute.substr(0, absolute.find('/', match->path.size())))) {
            break;
        }
        [[fallthrough]];
    case source::machine:
        place_below(!root.empty() && exists_below(root, absolute) ? root
                                                                  : tree);
        break;
    case source::generated:
        break;
    }
}

std::string_view visible_path(std::string_view real)
{
    for (const std::string_view root :
         {std::string_view(this_machine().file_tree()),
          std::string_view(hardware().evidence_root.data())}) {
        if (!root.empty() && starts_with(real, root) &&
            starts_with(real.substr(root.size()), "/")) {
            return real.substr(root.size());
        }
    }
    return real;
}

} // namespace rocm_dmabuf::sim
