// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/runtime/api.h"

#include <deque>
#include <map>
#include <mutex>

namespace rocm_dmabuf::test {

/// A table of ROCr's functions with one copy engine, which runs only when it
/// is told to or waited for. There is one at a time.
class fake_runtime {
public:
    fake_runtime();
    fake_runtime(const fake_runtime &) = delete;
    ~fake_runtime();

    /// Finishes the oldest command. One that fails copies nothing.
    void finish_one(bool works = true);
    /// The lengths of the commands that the engine has.
    std::deque<size_t> queued() const;
    size_t signals() const;

    rocm::api hsa;
    size_t most_signals = SIZE_MAX;
    bool refuses_commands = false;

private:
    struct command {
        void *to;
        const void *from;
        size_t length;
        hsa_signal_t done;
    };

    void add_signals();
    void add_engine();

    mutable std::recursive_mutex mutex_;
    std::map<uint64_t, hsa_signal_value_t> signals_;
    uint64_t last_signal_ = 0;
    std::deque<command> commands_;
};

} // namespace rocm_dmabuf::test
