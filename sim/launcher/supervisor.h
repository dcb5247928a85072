// SPDX-License-Identifier: BSD-3-Clause
// Runs the command and sees all of its processes out.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <string>
#include <vector>

namespace rocm_dmabuf::sim {

class supervisor {
public:
    /// Holds back signals from here on, so that none prevents clean-up.
    supervisor();

    /// Returns the exit status, once the command has ended and whatever it left
    /// running has been killed. Calls `housekeeping` about once a second,
    /// and kills the command if that returns false.
    int run(const std::vector<std::string> &command,
            const std::function<bool()> &housekeeping) const;

private:
    [[noreturn]] void execute(const std::vector<std::string> &command,
                              pid_t launcher) const;
    int wait_for(pid_t child, const std::function<bool()> &housekeeping) const;

    sigset_t handled_{};
    sigset_t inherited_mask_{};
    sighandler_t inherited_child_action_;
};

} // namespace rocm_dmabuf::sim
