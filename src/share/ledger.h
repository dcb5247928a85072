// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "share/protocol.h"
#include "util/unique_fd.h"

#include <memory>
#include <vector>

namespace rocm_dmabuf::share {

struct ledger_page;

struct ledger_unmapper {
    void operator()(ledger_page *page) const noexcept;
};

/// Shared memory in which an exporter says what still exists. A message about
/// a free could arrive after the address had been reused; a store here is seen
/// before the free returns, and costs the importer one load to check.
/// For one thread at a time.
class ledger {
public:
    ledger();

    int fd() const { return fd_.get(); }

    lease open_lease();
    bool holds(const lease &claimed) const;
    void revoke(const lease &ended) noexcept;
    /// Tells the importers to look for revoked buffers.
    void announce() noexcept;

    /// Importers see the exporter as alive from the one call to the other, or
    /// until the calling thread dies.
    void begin_life() noexcept;
    void end_life() noexcept;

private:
    unique_fd fd_;
    std::unique_ptr<ledger_page, ledger_unmapper> page_;
    std::vector<uint32_t> free_slots_;
    uint32_t slots_used_ = 0;
    uint64_t last_serial_ = 0;
};

/// An importer's read-only view of a ledger.
class ledger_view {
public:
    explicit ledger_view(int fd);

    bool exporter_alive() const;
    bool holds(const lease &claimed) const;

    /// Changes with each announcement.
    uint32_t epoch() const;
    /// Returns when the epoch differs from `seen`, on `wake`, or at timeout.
    void wait(uint32_t seen, std::chrono::milliseconds timeout) const;
    void wake() const;

private:
    std::unique_ptr<ledger_page, ledger_unmapper> page_;
};

} // namespace rocm_dmabuf::share
