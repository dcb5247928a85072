// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nic/directory.h"
#include "util/mutex.h"

namespace rocm_dmabuf::nic {

bool suits_peermem(const rocm::allocation &memory);

struct routed_nic {
    std::string name;
    /// What UCX says that it can register.
    bool claims_dmabuf = false;
    bool claims_peermem = false;
    path::decision path;
    /// UCP would otherwise offer this NIC our dma-bufs.
    bool hide_dmabuf = false;
    /// Why it cannot take a range of several pieces; empty if it can.
    std::string obstacle;

    bool splits() const { return obstacle.empty(); }
    bool takes_dmabuf_of(const rocm::allocation &memory) const
    {
        return path.chosen == path::route::dmabuf ||
               (path.uses_dmabuf() && !suits_peermem(memory));
    }
};

/// Chooses the path from GPU memory to each NIC of one context. Thread-safe.
class router {
public:
    router(rocm::tracker &memory, directory &shared, path::mode mode,
           bool stages_for_other_peers)
        : memory(memory), shared(shared),
          stages_for_other_peers(stages_for_other_peers), mode_(mode)
    {
    }

    rocm::tracker &memory;
    directory &shared;
    /// A range over several buffers is staged if UCX can do that, since a peer
    /// that lacks the plugin would fail on its key.
    const bool stages_for_other_peers;

    /// Whether GPU memory would have to be staged for that NIC.
    bool lacks_path(const std::string &name);

    /// Chooses the path of a NIC that UCX has just opened.
    void add(routed_nic &added);
    void remove(const routed_nic &removed);

    /// Whether some NIC reaches GPU memory without staging.
    bool any_direct() const { return any_dmabuf_ || any_peermem_; }
    bool any_dmabuf() const { return any_dmabuf_; }
    /// Whether some NIC on peermem cannot take a dma-buf in its place.
    bool any_peermem_alone() const { return any_peermem_alone_; }
    /// Whether that NIC's dma-buf must not be used for the memory, which a
    /// trial on its GPU says would leave VRAM.
    bool avoids_dmabuf(const routed_nic &target,
                       const rocm::allocation &memory);
    /// Whether some NIC is thereby left with no path to it.
    bool leaves_no_path(const rocm::allocation &memory);
    /// Whether every NIC on dma-buf could fall back to peermem.
    bool peermem_everywhere();

    /// The largest region that every NIC with a path takes.
    uint64_t largest_region();
    /// That of some NIC with a path; empty if all of them split.
    std::string obstacle();

    /// Says which paths were chosen. That waits for the first GPU buffer, so
    /// that a job without any hears nothing.
    void announce()
    {
        if (unannounced_) {
            announce_new();
        }
    }

private:
    void announce_new();
    void recount() REQUIRES(mutex_);

    const path::mode mode_;

    ranked_mutex mutex_{lock_rank::router};
    std::vector<const routed_nic *> nics_ GUARDED_BY(mutex_);
    std::atomic<bool> unannounced_{false};
    std::atomic<bool> any_dmabuf_{false};
    std::atomic<bool> any_peermem_{false};
    std::atomic<bool> any_peermem_alone_{false};
    /// The answers of `leaves_no_path`: two for each GPU, and two for none.
    std::vector<std::atomic<path::answer>> lacking_paths_ =
        decltype(lacking_paths_)(2 * (memory.rocm().gpus.size() + 1));
    std::atomic<uint64_t> largest_region_{0}; ///< 0 until it is needed
};

} // namespace rocm_dmabuf::nic
