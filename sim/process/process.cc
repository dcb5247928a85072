// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/process/process.h"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

namespace rocm_dmabuf::sim {
namespace {

unsigned forks = 0;

const machine *attach()
{
    const char *directory = getenv(machine_variable);
    if (directory == nullptr) {
        return nullptr;
    }
    const int saved_errno = errno;
    std::unique_ptr<machine> attached = machine::attach(directory);
    if (attached == nullptr) {
        fprintf(stderr, "rocm-dmabuf-sim: cannot join the machine: %s\n",
                strerror(errno));
    }
    pthread_atfork(nullptr, nullptr, [] { ++forks; });
    errno = saved_errno;
    return attached.release();
}

/// The program may go on to clear its environment or use up its descriptors.
__attribute__((constructor)) void attach_early()
{
    find_machine();
}

struct enrolment {
    std::once_flag once;
    process_number number = 0;
};

} // namespace

const machine *find_machine()
{
    static const machine *const attached = attach();
    return attached;
}

process_number this_process()
{
    auto &own = per_process<enrolment>();
    std::call_once(own.once, [&] { this_machine().enrol(own.number); });
    return own.number;
}

void count(size_t index, uint64_t amount)
{
    this_machine().count(this_process(), index, amount);
}

void crash_kernel(const char *cause)
{
    fprintf(stderr, "rocm-dmabuf-sim: kernel crash: %s\n", cause);
    this_machine().state().kernel_crashed = true;
    raise(SIGKILL);
    // The first process of a PID namespace cannot kill itself.
    _exit(EXIT_FAILURE);
}

unsigned fork_depth()
{
    return forks;
}

} // namespace rocm_dmabuf::sim
