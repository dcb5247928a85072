#pragma once

#include "rocm/copier.h"
#include "share/import_cache.h"

#include <atomic>
#include <thread>

namespace rocm_dmabuf::share {

/// One exporter, as this process sees it. While it has buffers of that
/// exporter mapped, a thread lets go of those that are freed. Thread-safe.
class peer {
public:
    peer(const rocm::system &rocm, rocm::topology &links, import_cache &cache,
         const random_id &name);
    peer(const peer &) = delete;
    peer &operator=(const peer &) = delete;
    ~peer();

    const random_id &name() const { return name_; }

    /// Where the start of a range of the peer's lies in this process. Maps its
    /// buffer if need be. Throws if the key is stale or does not cover it.
    rocm::place locate(const remote_key &key, uintptr_t address, size_t length);
    /// Maps every buffer under the key, so that whatever can be refused is.
    void map_all(const remote_key &key);

    /// Each throws if the ledger says otherwise. No system call.
    void check_alive() const;
    void check_registered(const lease &registration) const;

private:
    struct known_piece {
        piece part;
        lease registration;
    };
    /// By registration serial and last byte.
    using piece_map = std::map<std::pair<uint64_t, uintptr_t>, known_piece>;

    std::optional<piece> find_piece(const remote_key &key, uintptr_t address);
    void add_piece(const remote_key &key, const piece &part);
    import_cache::buffer_ptr find_mapped(const remote_key &key,
                                         uintptr_t address, piece &part);
    import_cache::buffer_ptr fetch(const remote_key &key, uintptr_t address,
                                   piece &part);
    unique_fd ask(request_type type, const remote_key &key, uintptr_t address,
                  piece &part);
    void watch(const ledger_view &book);

    const rocm::system &rocm_;
    rocm::topology &links_;
    import_cache &cache_;
    const random_id name_;

    /// Held while talking to the exporter, so that each buffer comes once.
    std::mutex fetch_mutex_;
    std::unique_ptr<ledger_view> owned_ledger_;
    std::atomic<const ledger_view *> ledger_{nullptr};

    std::mutex pieces_mutex_;
    piece_map pieces_;
    size_t prune_at_ = 0;

    std::atomic<bool> closing_{false};
    std::atomic<bool> watching_{false};
    std::thread watcher_;
};

} // namespace rocm_dmabuf::share
