// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/copy/signal_stock.h"

#include <algorithm>
#include <thread>

namespace rocm_dmabuf::rocm {
namespace {

// ROCr spins for as long as an engine's ring is full, and the smallest ring has
// room for some 12,000 copies.
constexpr size_t most_on_engines = 2048;

} // namespace

signal_stock::signal_stock(const api &hsa, size_t most_in_use)
    : hsa_(hsa),
      most_in_use_(std::clamp<size_t>(most_in_use, 1, most_on_engines))
{
    idle_[quiet] = {all_[quiet].emplace_back(create_signal(hsa, quiet)).get()};
}

std::optional<completion_signal> signal_stock::take() noexcept
{
    if (in_use_ == most_in_use_) {
        return std::nullopt;
    }
    signal_kind kind = quiet;
    if (interrupts_due_ != 0) {
        --interrupts_due_;
        if (!idle_[interrupting].empty() ||
            (all_[interrupting].size() < most_interrupting &&
             add(interrupting))) {
            kind = interrupting;
        }
    }
    if (idle_[kind].empty() && !add(kind)) {
        return std::nullopt;
    }
    const completion_signal taken{idle_[kind].back(), kind};
    idle_[kind].pop_back();
    ++in_use_;
    return taken;
}

bool signal_stock::add(signal_kind kind) noexcept
{
    try {
        all_[kind].push_back(create_signal(hsa_, kind));
        // So that putting one back never allocates.
        idle_[kind].reserve(all_[kind].capacity());
        idle_[kind].push_back(all_[kind].back().get());
        return true;
    } catch (const std::exception &) {
        return false;
    }
}

// ROCr's own wait would spin on a quiet signal for as long as the copy takes.
// Built with assertions, as in Debian 13, it also prints a warning each time.
bool wait_for_copy(const api &hsa, hsa_signal_t done) noexcept
{
    using std::chrono::microseconds;
    using std::chrono::steady_clock;
    constexpr microseconds spinning{200};
    constexpr microseconds nap{20};
    const steady_clock::time_point first_nap = steady_clock::now() + spinning;
    for (;;) {
        const hsa_signal_value_t value = hsa.hsa_signal_load_scacquire(done);
        if (value <= 0) {
            return value == 0;
        }
        if (steady_clock::now() > first_nap) {
            std::this_thread::sleep_for(nap);
        }
    }
}

} // namespace rocm_dmabuf::rocm
