// SPDX-License-Identifier: BSD-3-Clause
// DEVX: completion queues and shared receive queues.
#include "config.h"

#include "sim/mlx5/devx.h"
#include "sim/nic/doorbells.h"
#include "sim/nic/queues.h"

namespace rocm_dmabuf::sim {
namespace {

constexpr size_t creation_bits = 0x880;

class devx_completion_queue : public mlx5dv_devx_obj {
public:
    ~devx_completion_queue() override
    {
        per_process<doorbells>().forget_completion_queue(id);
        locked_fabric()->completion_queues.release(id);
    }

    int create(command &request) override
    {
        constexpr size_t settings = 0x80;
        constexpr field entry_size = settings + field{0x8, 3};
        constexpr field collapsed = settings + field{0xb, 1};
        constexpr field ignores_overrun = settings + field{0xe, 1};
        constexpr field compressed = settings + field{0x11, 1};
        constexpr field log_count = settings + field{0x63, 5};
        constexpr memory_fields record{settings + field{0x20, 32},
                                       settings + field{0x1c0, 64}};
        constexpr memory_fields entries{{0x2c0, 32}, {0x280, 64}};

        mapped_ring ring;
        ring.count = 1U << request.get(log_count);
        ring.stride = sizeof(mlx5_cqe64) << request.get(entry_size);
        ring.entries = use_memory(request, entries,
                                  uint64_t{ring.count} * ring.stride, true);
        ring.doorbell_record = use_memory(request, record, record_bytes);
        if (!request.holds(creation_bits) || request.get(entry_size) > 1 ||
            request.get(log_count) > log_max_completions ||
            request.has(collapsed) || request.has(compressed) ||
            ring.entries == 0 || ring.doorbell_record == 0) {
            return request.refuse();
        }
        completion_queue *queue = nullptr;
        {
            const locked_fabric shared;
            queue = claim_completion_queue(*shared, 0);
            if (queue == nullptr) {
                return ENOMEM;
            }
            queue->mapped = {ring, request.has(ignores_overrun)};
        }
        id = queue->id;
        per_process<doorbells>().watch(*queue);
        request.answer(object_number, id);
        return 0;
    }

    event_target *target_of(uint16_t event) override
    {
        constexpr uint16_t completion_event = 0;
        completion_queue *queue =
            unlocked_fabric().completion_queues.find_own(id);
        return queue != nullptr && event == completion_event ? &queue->events
                                                             : nullptr;
    }
};

class devx_shared_receives : public mlx5dv_devx_obj {
public:
    ~devx_shared_receives() override
    {
        locked_fabric()->receive_queues.release(id);
    }

    int create(command &request) override
    {
        constexpr field state{0x108, 4};
        constexpr field headerless{0x120, 1};
        constexpr size_t settings = 0x280;
        constexpr field order = settings + field{0x0, 4};
        constexpr field domain = settings + field{0x48, 24};
        constexpr field log_stride = settings + field{0x10c, 4};
        constexpr field log_count = settings + field{0x11b, 5};
        constexpr memory_fields record{settings + field{0x140, 32},
                                       settings + field{0x80, 64}};
        constexpr memory_fields entries{settings + field{0x160, 32},
                                        settings + field{0x180, 64}};
        constexpr uint64_t ready = 1;
        constexpr uint64_t cyclic = 1;

        mapped_ring ring;
        ring.count = 1U << request.get(log_count);
        ring.stride = 1U << request.get(log_stride);
        ring.entries =
            use_memory(request, entries, uint64_t{ring.count} * ring.stride);
        ring.doorbell_record = use_memory(request, record, sizeof(uint32_t));
        if (!request.holds(creation_bits) || request.get(state) != ready ||
            request.has(headerless) || request.get(order) > cyclic ||
            request.get(log_count) > log_max_entries ||
            ring.stride <= sizeof(mlx5_wqe_srq_next_seg) || ring.entries == 0 ||
            ring.doorbell_record == 0 || !use_domain(request.get(domain))) {
            return request.refuse();
        }
        const locked_fabric shared;
        receive_queue *queue =
            claim_receive_queue(*shared, request.get(domain), 0);
        if (queue == nullptr) {
            return ENOMEM;
        }
        id = queue->id;
        queue->mapped = {ring, request.get(order) == cyclic
                                   ? mapped_receives::layout::cyclic
                                   : mapped_receives::layout::linked};
        request.answer(object_number, id);
        return 0;
    }
};

} // namespace

devx_object new_completion_queue()
{
    return std::make_unique<devx_completion_queue>();
}

devx_object new_shared_receives()
{
    return std::make_unique<devx_shared_receives>();
}

} // namespace rocm_dmabuf::sim
