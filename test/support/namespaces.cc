// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "support/namespaces.h"

#include "support/rank.h"

#include <sched.h>
#include <sys/wait.h>

#include <fstream>

namespace rocm_dmabuf::test {

void enter_namespaces(int kinds, bool map_user)
{
    const std::string user = "0 " + std::to_string(geteuid()) + " 1";
    if (unshare(kinds | CLONE_NEWUSER) != 0) {
        skip_job("this user may not create namespaces");
    }
    if (map_user) {
        std::ofstream("/proc/self/uid_map") << user;
    }
    if ((kinds & CLONE_NEWPID) == 0) {
        return;
    }
    // Only a child is in the new namespace, where it is process 1.
    if (const pid_t child = fork()) {
        int status = 0;
        waitpid(child, &status, 0);
        _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
    }
}

} // namespace rocm_dmabuf::test
