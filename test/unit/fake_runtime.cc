// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "unit/fake_runtime.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstring>
#include <utility>

namespace rocm_dmabuf::test {
namespace {

fake_runtime *self;

/// Whether the test's own thread is blocked, and does not just poll.
bool is_spinning_on(hsa_signal_t signal)
{
    constexpr int most_polls = 500;
    thread_local uint64_t last = 0;
    thread_local int polls = 0;
    polls = std::exchange(last, signal.handle) == signal.handle ? polls + 1 : 1;
    return gettid() == getpid() && polls % most_polls == 0;
}

} // namespace

fake_runtime::fake_runtime()
{
    self = this;
    hsa.hsa_status_string = [](hsa_status_t, const char **) {
        return HSA_STATUS_ERROR;
    };
    add_signals();
    add_engine();
}

fake_runtime::~fake_runtime()
{
    EXPECT_EQ(signals_.size(), 0U) << "signals have leaked";
    EXPECT_EQ(commands_.size(), 0U) << "the engine was left running";
    self = nullptr;
}

void fake_runtime::add_signals()
{
    hsa.hsa_amd_signal_create = [](hsa_signal_value_t value, uint32_t,
                                   const hsa_agent_t *, uint64_t,
                                   hsa_signal_t *made) {
        const std::lock_guard lock(self->mutex_);
        if (self->signals_.size() == self->most_signals) {
            return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
        }
        made->handle = ++self->last_signal_;
        self->signals_[made->handle] = value;
        return HSA_STATUS_SUCCESS;
    };
    hsa.hsa_signal_destroy = [](hsa_signal_t signal) {
        const std::lock_guard lock(self->mutex_);
        EXPECT_EQ(self->signals_.erase(signal.handle), 1U);
        return HSA_STATUS_SUCCESS;
    };
    hsa.hsa_signal_load_scacquire = [](hsa_signal_t signal) {
        const std::lock_guard lock(self->mutex_);
        if (self->signals_.at(signal.handle) > 0 && is_spinning_on(signal)) {
            self->finish_one();
        }
        return self->signals_.at(signal.handle);
    };
    hsa.hsa_signal_store_screlease = [](hsa_signal_t signal,
                                        hsa_signal_value_t value) {
        const std::lock_guard lock(self->mutex_);
        self->signals_.at(signal.handle) = value;
    };
    hsa.hsa_signal_silent_store_screlease = hsa.hsa_signal_store_screlease;
}

void fake_runtime::add_engine()
{
    hsa.hsa_amd_memory_async_copy =
        [](void *to, hsa_agent_t, const void *from, hsa_agent_t, size_t length,
           uint32_t, const hsa_signal_t *, hsa_signal_t done) {
            const std::lock_guard lock(self->mutex_);
            if (self->refuses_commands) {
                return HSA_STATUS_ERROR;
            }
            self->commands_.push_back({to, from, length, done});
            return HSA_STATUS_SUCCESS;
        };
}

void fake_runtime::finish_one(bool works)
{
    const std::lock_guard lock(mutex_);
    const command oldest = commands_.at(0);
    commands_.pop_front();
    if (works) {
        std::memcpy(oldest.to, oldest.from, oldest.length);
    }
    signals_.at(oldest.done.handle) = works ? 0 : -1;
}

std::deque<size_t> fake_runtime::queued() const
{
    const std::lock_guard lock(mutex_);
    std::deque<size_t> lengths;
    for (const command &each : commands_) {
        lengths.push_back(each.length);
    }
    return lengths;
}

size_t fake_runtime::signals() const
{
    const std::lock_guard lock(mutex_);
    return signals_.size();
}

} // namespace rocm_dmabuf::test
