// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "tools/info/words.h"

#include <chrono>
#include <functional>
#include <map>
#include <string>

namespace rocm_dmabuf::info {

/// Hands one result to the parent at once, so that it survives a later crash.
/// Any thread may call it.
using send_result =
    std::function<void(const std::string &key, const std::string &value)>;

struct child_outcome {
    std::multimap<std::string, std::string> results;
    std::string failure; ///< Its exception, signal or silence; empty if none.
    words messages;      ///< The lines that it printed.

    /// Empty if the child did not send it.
    std::string result(const std::string &key) const;
    /// All that it sent under one key, in order.
    words all(const std::string &key) const;
};

/// Runs `job` in a forked process, and kills that if it sends nothing for
/// `patience`. Call it before this process starts ROCr, which cannot be forked.
child_outcome
run_in_child(const std::function<void(const send_result &)> &job,
             std::chrono::seconds patience = std::chrono::minutes(2));

} // namespace rocm_dmabuf::info
