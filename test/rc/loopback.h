// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "support/job.h"
#include "support/uct_link.h"

namespace rocm_dmabuf::test {

/// What the first dma-buf costs with that machine's amdgpu.
inline constexpr const char *cost_of_pinning = "counts pinned VRAM twice";

inline job on_pollara()
{
    return job()
        .over_nic()
        .quick_start()
        .may_log(cost_of_pinning)
        .machine({"--machine=mi355x-pollara", "--bar=small"});
}

/// Two ranks as on two such nodes, with UCX's usual choices.
inline job pollara_pair()
{
    // UCX 1.16 would try rc_verbs. Before 1.19, UD drops ionic's packets.
    job pair = on_pollara()
                   .ranks(2)
                   .env("UCX_TLS", "^sm,tcp,rocm_ipc,rc_verbs")
                   .env("UCX_UD_VERBS_ETH_DGID_CHECK", "n");
    if (ucx_minor() == 17) {
        pair.may_log("transport 'rc_verbs' is not available");
    }
    return pair;
}

/// Of a program that calls ROCr before it starts UCX, as one with HIP linked
/// need not.
struct gpu_link : link {
    explicit gpu_link(rank &self, link_options options = {})
        : link((gpu_count(), self), options)
    {
    }
};

inline link_options handling_errors()
{
    link_options options;
    options.peer_errors = true;
    return options;
}

/// How much a counter of the simulator has grown.
class growth {
public:
    explicit growth(std::string name)
        : name_(std::move(name)), start_(machine_counter(name_))
    {
    }
    uint64_t operator()() const { return machine_counter(name_) - start_; }

private:
    std::string name_;
    uint64_t start_;
};

/// GPU memory with its handle and its key.
struct keyed_memory {
    keyed_memory(const domain &nic, size_t size, size_t handles = 1)
        : bytes(size, handles), handle(nic, bytes), key(nic, handle.pack())
    {
    }

    uint64_t address(size_t offset = 0) const
    {
        return reinterpret_cast<uintptr_t>(bytes.at(offset));
    }

    vmm_memory bytes;
    const registration handle;
    const unpacked_key key;
};

/// An endpoint of rocm_rc that leads back to its process, through UCT.
struct loopback {
    /// `here` holds the seed 1, and `there` the seed 2.
    explicit loopback(size_t size = 4 * MiB);
    ~loopback();

    /// One more on the same interface, which lives as long as that.
    uct_ep_h connect_another();

    /// Between the same offsets of `here` and `there`.
    ucs_status_t start(operation which, size_t offset, size_t length,
                       uct_completion_t *done,
                       uct_ep_h through = nullptr) const;
    /// Progresses until the operation is no longer refused.
    ucs_status_t retry(const std::function<ucs_status_t()> &operation) const;
    ucs_status_t flush(unsigned flags = 0) const;

    uct_ep_h ep() const { return link.ep(); }

    const domain plugin;
    const domain nic{"rocm_dmabuf_rc", "sim0"};
    const keyed_memory here;
    const keyed_memory there;
    transport link{nic, "rocm_rc", "sim0:1"};

private:
    std::vector<uct_ep_h> others_;
};

/// A completion that calls a function.
struct callback : uct_completion_t {
    explicit callback(std::function<void(ucs_status_t)> body)
        : uct_completion_t{[](uct_completion_t *self) {
                               static_cast<callback *>(self)->body(
                                   self->status);
                           },
                           1, UCS_OK},
          body(std::move(body))
    {
    }

    std::function<void(ucs_status_t)> body;
};

} // namespace rocm_dmabuf::test
