// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "support/window.h"

#include "support/rank.h"

#include <cstdint>
#include <list>
#include <mutex>

namespace rocm_dmabuf::test {
namespace {

/// A thread's window, which passes to a later thread. It is never freed, since
/// ROCr cannot be called at every thread's end.
class window_lease {
public:
    window_lease()
    {
        const std::lock_guard lock(idle().mutex);
        if (idle().windows.empty()) {
            idle().windows.emplace_back();
        }
        held_.splice(held_.end(), idle().windows, idle().windows.begin());
    }
    window_lease(const window_lease &) = delete;
    ~window_lease()
    {
        const std::lock_guard lock(idle().mutex);
        idle().windows.splice(idle().windows.end(), held_);
    }

    const window &get() const { return held_.front(); }

private:
    struct shelf {
        std::mutex mutex;
        std::list<window> windows;
    };

    static shelf &idle()
    {
        static auto *const instance = new shelf;
        return *instance;
    }

    std::list<window> held_;
};

} // namespace

window::window() : bytes_(allocate(cpu_device().pool, window_size))
{
    std::vector<hsa_agent_t> agents;
    for (const device &each : gpu_devices()) {
        agents.push_back(each.agent);
    }
    require(hsa_amd_agents_allow_access(agents.size(), agents.data(), nullptr,
                                        bytes_),
            "allow access");
    require(hsa_signal_create(0, 0, nullptr, &done_), "create a signal");
}

// Faults that are injected for the plugin hit these copies too.
void window::copy(char *to, hsa_agent_t to_agent, const char *from,
                  hsa_agent_t from_agent, size_t length) const
{
    for (int attempt = 0; attempt < 100; ++attempt) {
        hsa_signal_store_screlease(done_, 1);
        hsa_signal_value_t value =
            hsa_amd_memory_async_copy(to, to_agent, from, from_agent, length, 0,
                                      nullptr, done_) == HSA_STATUS_SUCCESS
                ? 1
                : -1;
        while (value > 0) {
            value =
                hsa_signal_wait_scacquire(done_, HSA_SIGNAL_CONDITION_LT, 1,
                                          UINT64_MAX, HSA_WAIT_STATE_BLOCKED);
        }
        if (value == 0) {
            return;
        }
    }
    give_up("the test's own copy keeps failing");
}

const window &own_window()
{
    thread_local const window_lease lease;
    return lease.get();
}

} // namespace rocm_dmabuf::test
