#pragma once

#include "rocm/tracker.h"
#include "share/server.h"

#include <map>
#include <mutex>
#include <set>
#include <unordered_map>

namespace rocm_dmabuf::share {

/// Lends registered GPU memory to other processes. Registering only makes a
/// note: nothing is exported until an importer asks. Thread-safe.
class exporter : private rocm::tracker::observer {
public:
    explicit exporter(rocm::tracker &memory);
    exporter(const exporter &) = delete;
    exporter &operator=(const exporter &) = delete;
    virtual ~exporter();

    const random_id &name() const { return name_; }

    /// Starts answering, if it has not yet.
    void start_serving();

    /// The key is good until `withdraw`, or until any of the memory is freed.
    /// It stays at the returned address until `withdraw`.
    const remote_key &offer(uintptr_t address, size_t length,
                            const rocm::coverage &range);
    void withdraw(const remote_key &key) noexcept;

private:
    struct registration {
        remote_key key;
        std::vector<rocm::allocation> members; ///< empty once revoked
    };
    /// A buffer object that some importer has been told of.
    struct buffer {
        lease identity;
        size_t size;
        size_t members = 0; ///< the allocations known to be in it
    };
    using buffer_map = std::multimap<uintptr_t, buffer>;

    void on_vanishing(const rocm::allocation &gone) noexcept override;
    reply answer(const request &question, unique_fd &dmabuf);

    // These need the mutex.
    reply greet() const;
    reply describe(const request &question, unique_fd &dmabuf);
    buffer_map::iterator buffer_of(const rocm::allocation &member,
                                   unique_fd &dmabuf);
    void revoke(registration &ended) noexcept;
    random_id next_token();

    rocm::tracker &memory_;
    const random_id name_ = make_random_id();

    std::mutex mutex_;
    ledger ledger_;
    std::unordered_map<uint64_t, registration> registrations_; ///< by serial
    /// Pairs of allocation id and registration serial.
    std::set<std::pair<uint64_t, uint64_t>> dependants_;
    /// By the address of their first byte: blocks, which fragments share, and
    /// the buffers of VMM and interop mappings.
    buffer_map blocks_;
    buffer_map handles_;
    std::unordered_map<uint64_t, buffer_map::iterator> buffer_of_; ///< by id
    std::array<random_id, 16> tokens_{};
    size_t tokens_left_ = 0;

    std::unique_ptr<server> server_;
};

} // namespace rocm_dmabuf::share
