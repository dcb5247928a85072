// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// UCX as an application uses it: through the public UCP interface.

#include "support/memory.h"
#include "support/probes.h"

#include <ucp/api/ucp.h>

#include <optional>

namespace rocm_dmabuf::test {

void require(ucs_status_t status, const char *what);

struct link_options {
    bool peer_errors = false; ///< UCP_ERR_HANDLING_MODE_PEER
    bool wakeup = false;
    bool threads = false; ///< workers of several threads share the context
    uint64_t more_features = 0;  ///< beside tags, puts and gets
    bool blocking_sends = false; ///< marked as MPI_Send's are
    bool without_cache = false;  ///< by ucp_config_modify, as vLLM has it

    /// Before 1.19, UCP has no zero-copy get that can handle a peer's failure.
    bool stages_gets() const;
};

class context {
public:
    explicit context(link_options options = {});
    context(const context &) = delete;
    ~context() { ucp_cleanup(handle_); }

    ucp_context_h get() const { return handle_; }
    const link_options &options() const { return options_; }

private:
    link_options options_;
    ucp_context_h handle_ = nullptr;
};

/// ucp_mem_map. Without a `hint`, no memory type is given.
class mapping {
public:
    mapping(const context &owner, void *address, size_t length,
            unsigned flags = 0, std::optional<ucs_memory_type_t> hint = {});
    mapping(const context &owner, const memory &whole)
        : mapping(owner, whole.at(), whole.size())
    {
    }
    mapping(const mapping &) = delete;
    ~mapping();

    ucs_status_t status() const { return status_; }
    ucp_mem_h get() const;
    ucs_memory_type_t type() const;
    /// The address and the remote key, for `remote_region`.
    std::string pack() const;

private:
    ucp_context_h context_;
    void *address_;
    ucp_mem_h handle_ = nullptr;
    ucs_status_t status_;
};

/// The GPU on which ucp_mem_map puts new ROCm memory; nothing if it fails.
std::optional<int> gpu_of_new_memory(const context &owner);

class remote_region {
public:
    remote_region(ucp_ep_h ep, const std::string &packed);
    remote_region(const remote_region &) = delete;
    ~remote_region() { ucp_rkey_destroy(key_); }

    uint64_t address() const { return address_; }
    ucp_rkey_h key() const { return key_; }

    /// Each returns a request for worker::wait.
    void *put(const void *from, size_t length, size_t offset = 0,
              ucp_mem_h local = nullptr) const;
    void *get(void *to, size_t length, size_t offset = 0,
              ucp_mem_h local = nullptr) const;
    /// On a word of 4 or 8 bytes. With a `reply` it fetches the old value; a
    /// compare-and-swap takes its new value from there.
    void *atomic(ucp_atomic_op_t which, const uint64_t &operand, size_t width,
                 size_t offset, uint64_t *reply) const;

private:
    ucp_ep_h ep_;
    uint64_t address_ = 0;
    ucp_rkey_h key_ = nullptr;
};

class worker {
public:
    explicit worker(const context &owner) : worker(owner, owner.options()) {}
    worker(const context &owner, link_options options);
    worker(const worker &) = delete;
    ~worker();

    ucp_worker_h get() const { return handle_; }
    std::string address() const;
    ucp_ep_h connect(const std::string &address);
    /// Closes every endpoint, by force if a peer has failed.
    void disconnect();

    /// Ends its requests too.
    void close_by_force(ucp_ep_h ep);

    /// Sleeps between rounds of progress if the context has wake-up.
    ucs_status_t wait(void *request);
    ucs_status_t flush(ucp_ep_h ep);
    /// Waits for a put or get, and then for a flush.
    ucs_status_t finish(ucp_ep_h ep, void *request);
    void *send(ucp_ep_h ep, const void *from, size_t length, ucp_tag_t tag = 0);
    void *receive(void *to, size_t length, ucp_tag_t tag = 0);
    /// The list must last as long as the request.
    void *send(ucp_ep_h ep, const std::vector<ucp_dt_iov_t> &from);
    void *receive(std::vector<ucp_dt_iov_t> &to);

    /// What the error callback was last told.
    ucs_status_t peer_error() const { return peer_error_; }

private:
    link_options options_;
    ucp_worker_h handle_ = nullptr;
    std::vector<ucp_ep_h> eps_;
    ucs_status_t peer_error_ = UCS_OK;
};

/// What an atomic operation leaves in a word of that width.
uint64_t atomic_result(ucp_atomic_op_t which, size_t width, uint64_t old,
                       uint64_t operand, uint64_t swapped_in);

enum class operation { tag, put, get };
inline constexpr operation all_operations[] = {operation::tag, operation::put,
                                               operation::get};

void PrintTo(operation value, std::ostream *stream);

/// A worker in each rank, connected to all the others.
class link {
public:
    explicit link(rank &self, link_options options = {});
    ~link();

    /// In a job of two.
    ucp_ep_h ep() const { return eps[self.other()]; }

    /// For a rank whose peer has died.
    void abandon() { abandoned_ = true; }

    /// Called by ranks 0 and 1 alike: moves a range of one's memory into the
    /// other's, and checks the bytes, their neighbours and the route. Rank 0
    /// starts the operation; put and get map just that range.
    void transfer(operation which, const memory &mine, size_t offset,
                  size_t length, std::optional<route> expected);
    /// With each operation in turn.
    void transfer_all(const memory &mine, size_t offset, size_t length,
                      std::optional<route> expected);
    /// Only moves it.
    void move(operation which, char *address, size_t length);

    rank &self;
    context ucp;
    worker local;
    std::vector<ucp_ep_h> eps;
    /// So many bytes of a transfer may be copied, from pieces too short to
    /// read.
    size_t copied_ends = 0;

private:
    const bool stages_gets_;
    uint64_t transfers_ = 0;
    bool abandoned_ = false;
};

} // namespace rocm_dmabuf::test
