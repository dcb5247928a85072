// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "path/decision.h"
#include "util/mutex.h"

#include <atomic>
#include <map>
#include <memory>

namespace rocm_dmabuf::nic {

/// What each NIC has registered, by path. Thread-safe.
class usage {
    struct tally {
        std::atomic<uint64_t> registrations{0};
        std::atomic<uint64_t> bytes{0};
    };
    struct give_back {
        uint64_t bytes;
        void operator()(tally *of) const { of->bytes -= bytes; }
    };

public:
    /// Its bytes count as registered until it is reset.
    using share = std::unique_ptr<tally, give_back>;

    struct amount {
        uint64_t registrations; ///< so far
        uint64_t bytes;         ///< now
    };
    struct row {
        path::route chosen; ///< by the last context that opened the NIC
        amount dmabuf;
        amount peermem;
    };

    void note_path(const std::string &nic, path::route chosen);
    /// For a NIC whose path has been noted.
    share add(const std::string &nic, path::route taken, uint64_t bytes);

    std::map<std::string, row> rows();

private:
    struct entry {
        path::route chosen = path::route::staging;
        tally dmabuf;
        tally peermem;
    };

    ranked_mutex mutex_;
    std::map<std::string, entry> nics_ GUARDED_BY(mutex_);
};

} // namespace rocm_dmabuf::nic
