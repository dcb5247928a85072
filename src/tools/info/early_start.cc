// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/early_start.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <string_view>
#include <vector>

namespace rocm_dmabuf::info {

namespace {

int reserved_output = -1;

/// UCX's FUSE thread may hold a lock of UCM's at the moment of a fork, and the
/// child then hangs in ucp_init. The C library would undo a setenv this early.
/// https://github.com/openucx/ucx/blob/v1.22.0/src/ucs/vfs/fuse/vfs_fuse.c#L550
void restart_without_fuse_thread(char **arguments, char **environment)
{
    constexpr std::string_view setting = "UCX_VFS_ENABLE=n";
    char **end = environment;
    while (*end != nullptr) {
        ++end;
    }
    const bool preloads = std::any_of(environment, end, [](const char *each) {
        return std::string_view(each).rfind("LD_PRELOAD=", 0) == 0;
    });
    if (!preloads || *environment == setting) {
        return;
    }
    std::vector<char *> changed{const_cast<char *>(setting.data())};
    changed.insert(changed.end(), environment, end + 1);
    ::execve(reinterpret_cast<const char *>(::getauxval(AT_EXECFN)), arguments,
             changed.data());
}

void start(int /*count*/, char **arguments, char **environment)
{
    restart_without_fuse_thread(arguments, environment);
    reserved_output =
        ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    ::dup2(STDERR_FILENO, STDOUT_FILENO);
}

[[gnu::used, gnu::section(".preinit_array")]] auto *const before_constructors =
    start;

} // namespace

int result_fd()
{
    return reserved_output;
}

} // namespace rocm_dmabuf::info
