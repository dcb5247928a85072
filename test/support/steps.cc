// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "support/steps.h"

#include "support/rank.h"

#include <dlfcn.h>
#include <ucontext.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>
#include <fstream>
#include <map>

namespace rocm_dmabuf::test {
namespace {

constexpr uint64_t trap_flag = 0x100;
constexpr size_t most_recorded = 1 << 24;

const char **const recorded = new const char *[most_recorded];
std::atomic<size_t> recorded_count;

void on_step(int /*signal*/, siginfo_t * /*info*/, void *context)
{
    const auto *next = reinterpret_cast<const char *>(
        static_cast<ucontext_t *>(context)->uc_mcontext.gregs[REG_RIP]);
    const size_t count = recorded_count;
    // A string instruction traps after each of its rounds.
    if (count != most_recorded && (count == 0 || recorded[count - 1] != next)) {
        recorded[count] = next;
        ++recorded_count;
    }
}

// Lines of "count library offset", for addr2line.
void append_profile(const char *file)
{
    std::map<const char *, size_t> counts;
    for (size_t i = 0; i < recorded_count; ++i) {
        ++counts[recorded[i]];
    }
    std::ofstream profile(file, std::ios::app);
    for (const auto &[address, count] : counts) {
        Dl_info library{};
        if (dladdr(address, &library) != 0) {
            profile << std::dec << count << ' ' << library.dli_fname << ' '
                    << std::hex
                    << address - static_cast<char *>(library.dli_fbase) << '\n';
        }
    }
}

} // namespace

steps steps_of(const std::function<void()> &work)
{
    struct sigaction action {};
    action.sa_sigaction = on_step;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGTRAP, &action, nullptr);
    recorded_count = 0;
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | trap_flag);
    work();
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() &
                                   ~trap_flag);
    if (recorded_count == most_recorded) {
        give_up("too many instructions to count");
    }
    if (const char *file = std::getenv("ROCM_DMABUF_BENCH_PROFILE")) {
        append_profile(file);
    }
    const auto is_system_call = [](const char *code) {
        return code[0] == '\x0f' && code[1] == '\x05';
    };
    return {static_cast<double>(recorded_count),
            static_cast<double>(std::count_if(
                recorded, recorded + recorded_count, is_system_call))};
}

} // namespace rocm_dmabuf::test
