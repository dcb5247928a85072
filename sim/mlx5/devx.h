// SPDX-License-Identifier: BSD-3-Clause
// The objects that firmware commands make. The functions here return 0 or an
// errno value.
#pragma once

#include "sim/mlx5/command.h"
#include "sim/nic/objects.h"

namespace rocm_dmabuf::sim {

/// Host memory in which a program may place queues.
struct user_memory : mlx5dv_devx_umem {
    ibv_context *context;
    uint64_t address;
    uint64_t size;
    bool writable;
    std::atomic<int> users;
};

/// The fields with which a command places something in user memory.
struct memory_fields {
    field id;
    field offset;
};

} // namespace rocm_dmabuf::sim

/// libmlx5 leaves this type opaque.
struct mlx5dv_devx_obj {
    using command = rocm_dmabuf::sim::command;

    mlx5dv_devx_obj() = default;
    mlx5dv_devx_obj(const mlx5dv_devx_obj &) = delete;
    virtual ~mlx5dv_devx_obj();

    virtual int create(command &request) = 0;
    virtual int modify(command & /*request*/) { return EINVAL; }
    virtual int query(command & /*request*/) { return EINVAL; }
    /// Null if the object has no such event. Needs the fabric's lock.
    virtual rocm_dmabuf::sim::event_target *target_of(uint16_t /*event*/)
    {
        return nullptr;
    }

    ibv_context *context = nullptr;
    /// In the fabric, or 0 before it is created.
    uint32_t id = 0;

protected:
    // What these find stays in use for as long as the object lives.
    bool use_domain(uint32_t number);
    /// The address, or 0 if the memory does not hold such a range.
    uint64_t use_memory(const command &request,
                        rocm_dmabuf::sim::memory_fields place, uint64_t size,
                        bool written = false);

private:
    std::vector<std::atomic<int> *> used_;
};

namespace rocm_dmabuf::sim {

using devx_object = std::unique_ptr<mlx5dv_devx_obj>;

devx_object new_indirect_key();
devx_object new_completion_queue();
devx_object new_shared_receives();
devx_object new_queue_pair();
devx_object new_dc_target();

int query_capabilities(command &request);

// These serve the queue pairs of libibverbs too.
int modify_queue_pair(uint32_t number, command &request);
int query_queue_pair(uint32_t number, command &request);

/// enter_function(), for one that needs a context that was opened for DEVX.
int enter_devx(const char *function, ibv_context *context);

constexpr uint32_t log_max_entries = 15;
constexpr uint32_t log_max_completions = 22;
constexpr uint32_t log_max_key_entries = 16;
/// Of a doorbell record: two words.
constexpr uint64_t record_bytes = 8;

} // namespace rocm_dmabuf::sim
