// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/memory/tracker.h"
#include "share/claims.h"
#include "share/server.h"
#include "util/mutex.h"

#include <map>
#include <set>
#include <unordered_map>

namespace rocm_dmabuf::share {

/// A registration's key, which never changes.
struct offered_key : remote_key {
    std::vector<uintptr_t> seams; ///< where each later allocation starts

    /// UCP's cache merges registrations, so one may reach far beyond a message.
    /// The peer maps all that a key covers, so this covers only the
    /// allocations under the range.
    remote_key narrowed_to(uintptr_t start, size_t size) const;
};

/// Lends registered GPU memory to other processes. Registering only makes a
/// note: nothing is exported until an importer asks. A free of what was lent
/// waits for the importers to let go. Thread-safe.
class exporter : private rocm::tracker::observer {
public:
    /// What it does when an importer has kept it waiting for 500 ms.
    struct warnings {
        void (*free_gives_up)();
        void (*withdrawal_goes_on_waiting)();
    };

    explicit exporter(warnings warn) : warn_(warn) {}
    exporter(const exporter &) = delete;
    exporter &operator=(const exporter &) = delete;
    virtual ~exporter();

    const random_id &name() const { return name_; }

    /// A forked child must not write to its parent's ledger.
    bool is_inherited() const { return getpid() != maker_; }

    /// Opens its sockets, if it has not yet: in `folder` too, unless that is
    /// empty. Returns what has kept it out of the folder, if anything has.
    std::optional<std::string> listen(const std::string &folder);

    /// To be called before each offer. The first has a thread answer on those
    /// sockets. Returns false if the exporter is inherited.
    bool serve(rocm::tracker &memory) { return is_serving_ || start(memory); }

    /// The key is good until `withdraw`, for the buffers that are not freed.
    /// It stays at the returned address until `withdraw`.
    const offered_key &offer(uintptr_t address, size_t length,
                             std::vector<rocm::allocation> members);
    /// Returns when no importer can write under the key any more, however long
    /// that takes: nothing can stop a copy that an engine has been given.
    void withdraw(const remote_key &key) noexcept;

private:
    struct registration {
        offered_key key;
        std::vector<rocm::allocation> members; ///< empty once revoked
        size_t members_left = 0;
        bool is_known_to_importer = false;
    };
    /// A buffer object that some importer has been told of.
    struct buffer {
        lease identity; ///< renewed if a freed fragment of it stays in use
        size_t size;
        size_t members = 0; ///< the allocations known to be in it
    };
    using buffer_map = std::multimap<uintptr_t, buffer>;
    /// An allocation that some importer has been told of.
    struct loan {
        buffer_map::iterator holder;
        lease existence; ///< which puts and pointers claim
    };
    /// What a free waits for importers to let go of.
    struct recall {
        lease allocation;
        lease whole;     ///< zeros while other fragments of the block are lent
        uintptr_t start; ///< of the buffer
        uint64_t announced;
    };

    bool start(rocm::tracker &memory);
    void on_vanishing(const rocm::allocation &gone) noexcept override;
    reply answer(const request &question, server::enclosures &enclosed);

    reply greet() const;

    reply describe(const request &question, unique_fd &dmabuf) REQUIRES(mutex_);
    loan &loan_of(const rocm::allocation &member, unique_fd &dmabuf)
        REQUIRES(mutex_);
    void erase(const remote_key &key) noexcept REQUIRES(mutex_);
    /// Nothing if it was not lent.
    std::optional<recall> take_back(const rocm::allocation &gone) noexcept
        REQUIRES(mutex_);
    void revoke(registration &ended) noexcept REQUIRES(mutex_);
    random_id next_token() REQUIRES(mutex_);

    std::once_flag subscribed_;
    rocm::tracker *memory_ = nullptr;
    std::atomic<bool> is_serving_{false};
    const pid_t maker_ = getpid();
    const warnings warn_;
    const random_id name_ = make_random_id();

    ranked_mutex mutex_{lock_rank::exporter};
    ledger ledger_;
    claim_board claims_;
    std::unordered_map<uint64_t, registration>
        registrations_ GUARDED_BY(mutex_); ///< by serial
    /// Pairs of allocation id and registration serial.
    std::set<std::pair<uint64_t, uint64_t>> dependants_ GUARDED_BY(mutex_);
    /// By the address of their first byte: blocks, which fragments share, and
    /// the buffers of VMM and interop mappings.
    buffer_map blocks_ GUARDED_BY(mutex_);
    buffer_map handles_ GUARDED_BY(mutex_);
    std::unordered_map<uint64_t, loan>
        loans_ GUARDED_BY(mutex_); ///< by allocation id
    std::array<random_id, 16> tokens_ GUARDED_BY(mutex_){};
    size_t tokens_left_ GUARDED_BY(mutex_) = 0;

    std::unique_ptr<server> server_ GUARDED_BY(mutex_);
    std::optional<std::string> folder_problem_ GUARDED_BY(mutex_);
};

} // namespace rocm_dmabuf::share
