// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Usage: two_ranks [NAME=VALUE...] COMMAND... -- [NAME=VALUE...] COMMAND...
//
// Runs two programs, whose standard inputs are the ends of one channel. Prints
// the output of each behind its number, and then how they ended. LD_PRELOAD is
// put in front of the inherited one, which holds the simulator.

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <iostream>
#include <string>

namespace {

constexpr unsigned seconds_until_hung = 30;

[[noreturn]] void become(char **words, int channel, int output)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(seconds_until_hung);
    dup2(channel, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    for (; *words != nullptr && std::strchr(*words, '=') != nullptr; ++words) {
        std::string setting = *words;
        const char *inherited = std::getenv("LD_PRELOAD");
        if (setting.rfind("LD_PRELOAD=", 0) == 0 && inherited != nullptr) {
            setting += std::string(":") + inherited;
        }
        putenv(strdup(setting.c_str()));
    }
    if (*words != nullptr) {
        execv(*words, words);
        std::perror(*words);
    }
    _exit(127);
}

void print_output(size_t rank, int output)
{
    std::ifstream lines("/proc/self/fd/" + std::to_string(output));
    for (std::string line; std::getline(lines, line);) {
        std::cout << rank << "| " << line << '\n';
    }
}

} // namespace

int main(int argc, char **argv)
{
    char **const divider = std::find(argv, argv + argc, std::string("--"));
    std::array<int, 2> ends{};
    if (divider == argv + argc ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) !=
            0) {
        std::cerr << "two_ranks: needs two commands and a socket pair\n";
        return 2;
    }
    *divider = nullptr;
    const std::array commands{argv + 1, divider + 1};
    std::array<int, 2> outputs{};
    std::array<pid_t, 2> ranks{};
    for (const size_t rank : {0, 1}) {
        outputs[rank] = memfd_create("output", MFD_CLOEXEC);
        ranks[rank] = fork();
        if (ranks[rank] < 0) {
            std::perror("two_ranks: fork");
            return 2;
        }
        if (ranks[rank] == 0) {
            become(commands[rank], ends[rank], outputs[rank]);
        }
        close(ends[rank]);
    }

    int status = 0;
    size_t last = wait(&status) == ranks[0] ? 0 : 1;
    if (status == 0) {
        last = 1 - last;
        wait(&status);
    } else {
        // It might wait for the other for ever.
        kill(ranks[1 - last], SIGKILL);
        wait(nullptr);
    }
    print_output(0, outputs[0]);
    print_output(1, outputs[1]);
    if (status == 0) {
        std::cout << "both ranks succeeded\n";
    } else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM) {
        std::cout << "rank " << last << " hung\n";
    } else {
        std::cout << "rank " << last << " ended with status " << status << '\n';
    }
    return status == 0 ? 0 : 1;
}
