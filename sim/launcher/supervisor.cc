// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/launcher/supervisor.h"

#include "sim/launcher/failure.h"
#include "sim/machine/parse.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <filesystem>

namespace rocm_dmabuf::sim {
namespace {

constexpr int forwarded_signals[] = {SIGHUP,  SIGINT,  SIGQUIT,
                                     SIGTERM, SIGUSR1, SIGUSR2,
                                     SIGALRM, SIGABRT, SIGPIPE};

/// With P_ALL, whether there is any child.
bool is_child(idtype_t kind, pid_t pid)
{
    siginfo_t ignored{};
    return waitid(kind, pid, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/// Returns whether there was one to kill.
bool kill_children()
{
    namespace fs = std::filesystem;
    bool found = false;
    std::error_code error;
    for (fs::directory_iterator entry("/proc", error);
         entry != fs::directory_iterator(); entry.increment(error)) {
        const pid_t pid =
            parse_number(entry->path().filename().native()).value_or(0);
        if (pid > 0 && is_child(P_PID, pid) && kill(pid, SIGKILL) == 0) {
            waitpid(pid, nullptr, 0);
            found = true;
        }
    }
    return found;
}

/// Each round orphans the next generation, which the launcher then adopts.
void kill_descendants()
{
    bool progress = true;
    while (progress && is_child(P_ALL, 0)) {
        progress = kill_children();
    }
}

/// The terminal sends these to the whole process group, the command included.
bool from_keyboard(const siginfo_t &signal)
{
    return signal.si_code == SI_KERNEL &&
           (signal.si_signo == SIGINT || signal.si_signo == SIGQUIT);
}

} // namespace

supervisor::supervisor() : inherited_child_action_(signal(SIGCHLD, SIG_DFL))
{
    sigemptyset(&handled_);
    sigaddset(&handled_, SIGCHLD);
    for (const int number : forwarded_signals) {
        sigaddset(&handled_, number);
    }
    sigprocmask(SIG_BLOCK, &handled_, &inherited_mask_);
    prctl(PR_SET_CHILD_SUBREAPER, 1L);
}

int supervisor::run(const std::vector<std::string> &command,
                    const std::function<bool()> &housekeeping) const
{
    const pid_t launcher = getpid();
    const pid_t child = fork();
    if (child < 0) {
        throw_errno("cannot start " + command[0]);
    }
    if (child == 0) {
        execute(command, launcher);
    }
    const int status = wait_for(child, housekeeping);
    kill_descendants();
    return WIFSIGNALED(status) ? exit_signal_base + WTERMSIG(status)
                               : WEXITSTATUS(status);
}

void supervisor::execute(const std::vector<std::string> &command,
                         pid_t launcher) const
{
    prctl(PR_SET_PDEATHSIG, static_cast<long>(SIGKILL));
    // The parent is 0 when the command starts a new PID namespace.
    if (getppid() != launcher && getppid() != 0) {
        _exit(exit_launcher_failed);
    }
    signal(SIGCHLD, inherited_child_action_);
    sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);

    std::vector<char *> arguments;
    arguments.reserve(command.size() + 1);
    for (const std::string &argument : command) {
        arguments.push_back(const_cast<char *>(argument.c_str()));
    }
    arguments.push_back(nullptr);
    execvp(arguments[0], arguments.data());
    const int error = errno;
    fprintf(stderr, "rocm-dmabuf-sim: cannot run %s: %s\n", arguments[0],
            strerror(error));
    _exit(error == ENOENT ? exit_not_found : exit_cannot_run);
}

int supervisor::wait_for(pid_t child,
                         const std::function<bool()> &housekeeping) const
{
    constexpr timespec period{1, 0};
    for (;;) {
        siginfo_t signal{};
        if (sigtimedwait(&handled_, &signal, &period) < 0) {
            if (!housekeeping()) {
                kill(child, SIGKILL);
            }
        } else if (signal.si_signo != SIGCHLD && !from_keyboard(signal)) {
            kill(child, signal.si_signo);
        }
        int status = 0;
        for (pid_t ended = waitpid(-1, &status, WNOHANG); ended > 0;
             ended = waitpid(-1, &status, WNOHANG)) {
            if (ended == child) {
                return status;
            }
        }
    }
}

} // namespace rocm_dmabuf::sim
