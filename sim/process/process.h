// SPDX-License-Identifier: BSD-3-Clause
// The calling process's place on the machine.
#pragma once

#include "sim/machine/machine.h"

#include <atomic>

namespace rocm_dmabuf::sim {

/// Null if the library was loaded without the launcher.
const machine *find_machine();

/// For code that is reached only through a simulated device.
inline const machine &this_machine()
{
    return *find_machine();
}
inline const description &hardware()
{
    return this_machine().hardware();
}

process_number this_process();

/// Adds to a counter of the machine and of this process.
void count(size_t index, uint64_t amount = 1);
inline void count(counter which, uint64_t amount = 1)
{
    count(counter_index(which), amount);
}

/// Ends this process at once, and has the launcher end all the others.
[[noreturn]] void crash_kernel(const char *cause);

/// How many forks lie between the last exec and this process.
unsigned fork_depth();

/// This process's instance of a type. A forked child gets a fresh one, since
/// the parent's may be locked by a thread that the child does not have. None is
/// ever destroyed, because other threads outlive the exit handlers.
template <typename type>
type &per_process()
{
    struct instance {
        unsigned depth;
        /// Keeps leak checkers content.
        const instance *inherited;
        type value{};
    };
    static std::atomic<instance *> current;

    instance *seen = current.load(std::memory_order_acquire);
    if (seen == nullptr || seen->depth != fork_depth()) {
        std::unique_ptr<instance> fresh(new instance{fork_depth(), seen});
        if (current.compare_exchange_strong(seen, fresh.get())) {
            seen = fresh.release();
        }
    }
    return seen->value;
}

} // namespace rocm_dmabuf::sim
