#pragma once

#include "rocm/export.h"
#include "rocm/tracker.h"
#include "uct/abi/declarations.h"
#include "uct/nic_directory.h"
#include "util/error.h"

#include <functional>

namespace rocm_dmabuf::uct {

/// Takes GPU memory to the NICs of one context: by each NIC's best path,
/// and by the next best where one buffer cannot use that. Thread-safe.
class nic_router {
public:
    struct nic {
        std::string name;
        path::decision path;
        /// UCP would otherwise offer this NIC our dma-bufs.
        bool hide_dmabuf = false;
    };
    /// Calls the NIC's own registration.
    using attempt = std::function<ucs_status_t(const abi::reg_params &)>;

    nic_router(rocm::tracker &memory, nic_directory &directory,
               path::mode mode);

    /// Whether GPU memory would have to be staged for that NIC.
    bool lacks_path(const std::string &name);

    /// Chooses the path of a NIC that UCX has just opened, given what UCX
    /// claims for it.
    void add(nic &added, bool claims_dmabuf, bool claims_peermem);
    void remove(const nic &removed);

    /// Whether some NIC reaches GPU memory without staging.
    bool any_direct() const { return any_dmabuf_ || any_peermem_; }

    /// Says which paths were chosen. That waits for the first GPU buffer, so
    /// that a job without any hears nothing.
    void announce()
    {
        if (unannounced_) {
            announce_new();
        }
    }

    /// Returns no descriptor, and warns once for each cause, if that fails.
    rocm::dmabuf try_export(const rocm::allocation &memory);

    /// Whether every NIC that has a path can register the range. If not, UCP
    /// 1.22 and later stage it.
    bool registrable(const rocm::coverage &range);

    ucs_status_t register_memory(const nic &target, const rocm::coverage &range,
                                 uintptr_t address, size_t length,
                                 const abi::reg_params &params,
                                 const attempt &reg);

private:
    void announce_new();
    void recount();
    bool has_path(const rocm::allocation &memory);
    bool peermem_everywhere();
    void keep_from_nics(const rocm::coverage &range);
    /// Each returns why it failed, or nothing if it worked.
    std::optional<error> register_dmabuf(const rocm::allocation &memory,
                                         uintptr_t address,
                                         abi::reg_params params,
                                         const attempt &reg);
    std::optional<error> export_and_register(const rocm::allocation &memory,
                                             uintptr_t address,
                                             abi::reg_params params,
                                             const attempt &reg);

    rocm::tracker &memory_;
    nic_directory &directory_;
    const path::mode mode_;

    std::mutex mutex_;
    std::vector<const nic *> nics_;
    std::atomic<bool> unannounced_{false};
    std::atomic<bool> any_dmabuf_{false};
    std::atomic<bool> any_peermem_{false};
    /// Some NIC on peermem cannot take dma-bufs for what peermem cannot do.
    std::atomic<bool> any_peermem_alone_{false};
};

} // namespace rocm_dmabuf::uct
