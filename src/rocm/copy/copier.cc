// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/copy/copier.h"

#include "rocm/memory/classify.h"
#include "rocm/memory/cpu_access.h"
#include "util/counters.h"
#include "util/error.h"
#include "util/format.h"

#include <cstring>

namespace rocm_dmabuf::rocm {
namespace {

// Below these, a bounce costs less than the system calls of a pin, and than
// asking ROCr whose memory it is.
constexpr size_t smallest_pinned = 64 << 10;
constexpr size_t smallest_asked_about = 16 << 10;
constexpr size_t blocking_signals =
    bounce_ring::capacity / bounce_ring::largest_part;

// ROCr must not look for the owner of such memory. For an imported VMM handle,
// 1.21 crashes. For a mapping from a hidden GPU, it splits a copy into it over
// zero engines, which never completes.
// https://github.com/ROCm/rocm-systems/pull/11449
bool has_unseen_owner(const allocation &memory)
{
    return memory.owner == nullptr && memory.kind != memory_kind::peer;
}

void count_staged(size_t length)
{
    count(counter::staged_bytes, static_cast<int64_t>(length));
}

bool touches_host(const copy_command &command)
{
    return command.to_id == 0 || command.from_id == 0 ||
           command.staged != staging::none;
}

template <typename Attempt>
auto repeating(Attempt attempt)
{
    for (unsigned made = 1;; ++made) {
        try {
            return attempt();
        } catch (const error &failure) {
            if (made == copy_attempts ||
                failure.kind() == error_kind::invalid_address) {
                throw;
            }
            count(counter::copies_repeated);
        }
    }
}

} // namespace

copier::copier(tracker &memory, limits cpu_limits)
    : rocm_(memory.rocm()), cpu_limits_(cpu_limits), access_(memory),
      blocking_(rocm_.hsa, rocm_.cpu, blocking_signals, batching::no)
{
}

void copier::copy(const place &to, const place &from, size_t length)
{
    if (repeating([&] { return copy_by_cpu(to, from, length); })) {
        return;
    }
    copy_command command;
    repeating([&] { plan(blocking_, to, from, length, false, command); });
    const bool is_staged = touches_host(command);
    if (!blocking_.run(std::move(command))) {
        throw error(error_kind::io, "the GPU failed to copy " +
                                        describe_range(from.address, length));
    }
    if (is_staged) {
        count_staged(length);
    }
}

uint64_t copier::start(copy_queue &queue, place &to, place &from, size_t length)
{
    return repeating([&]() -> uint64_t {
        if (copy_by_cpu(to, from, length)) {
            return 0;
        }
        copy_command command;
        plan(queue, to, from, length, true, command);
        if (to.import != nullptr) {
            command.to_keepalive = std::move(to.import);
        }
        if (from.import != nullptr) {
            command.from_keepalive = std::move(from.import);
        }
        command.write_claim = std::move(to.write_claim);
        if (touches_host(command)) {
            count_staged(length);
        }
        return queue.post(std::move(command));
    });
}

bool copier::write_by_cpu(const allocation &memory, uintptr_t to,
                          uintptr_t from, size_t length)
{
    if (length > cpu_limits_.cpu_write || !access_.cpu_may_touch(memory)) {
        return false;
    }
    count_staged(length);
    write_vram(*memory.owner, pointer_to(to), pointer_to(from), length);
    return true;
}

bool copier::read_by_cpu(uintptr_t to, const allocation &memory, uintptr_t from,
                         size_t length)
{
    if (length > cpu_limits_.cpu_read || !access_.cpu_may_touch(memory)) {
        return false;
    }
    count_staged(length);
    read_vram(pointer_to(to), pointer_to(from), length);
    return true;
}

bool copier::copy_by_cpu(const place &to, const place &from, size_t length)
{
    if (to.memory.on_gpu()) {
        return !from.memory.on_gpu() &&
               write_by_cpu(to.memory, to.address, from.address, length);
    }
    if (from.memory.on_gpu()) {
        return read_by_cpu(to.address, from.memory, from.address, length);
    }
    // Also where freed GPU memory ends up.
    require_host_memory(rocm_, to.address, length);
    require_host_memory(rocm_, from.address, length);
    std::memmove(pointer_to(to.address), pointer_to(from.address), length);
    return true;
}

bool copier::reach_host(const gpu &accessor, const place &host, size_t length,
                        bool may_pin, uintptr_t &address,
                        std::shared_ptr<const void> &keepalive)
{
    host_region *region =
        host.region != nullptr && host.region->contains(host.address, length)
            ? host.region
            : nullptr;
    if (region == nullptr || !region->is_pinned()) {
        // The answer is not kept: nothing reports the free of such memory.
        if (host.open_to_gpus ||
            (length >= smallest_asked_about &&
             access_.gpu_may_touch_host(accessor, host.address, length))) {
            return true;
        }
        if (!may_pin || length < smallest_pinned) {
            return false;
        }
    }
    std::shared_ptr<const host_pin> pinned =
        region != nullptr ? region->pin(rocm_)
                          : host_pin::lock(rocm_, host.address, length);
    if (pinned == nullptr) {
        return false;
    }
    address = pinned->gpu_address(host.address);
    keepalive = std::move(pinned);
    return true;
}

bool copier::may_touch(const gpu &accessor, const place &target, bool write)
{
    return target.memory.kind == memory_kind::peer
               ? target.import->is_mapped_for(accessor)
               : access_.gpu_may_touch(accessor, target.memory, write);
}

// The owner of imported memory need not have access to it in this process.
const gpu &copier::accessor_of(const place &target, bool write)
{
    const gpu *owner = target.memory.owner;
    if (owner != nullptr && may_touch(*owner, target, write)) {
        return *owner;
    }
    for (const gpu &candidate : rocm_.gpus) {
        if (may_touch(candidate, target, write)) {
            return candidate;
        }
    }
    throw error(error_kind::invalid_address,
                std::string("no GPU of this process may ") +
                    (write ? "write " : "read ") +
                    describe_range(target.address, target.length));
}

// Our own end's GPU comes first: it needs no new rights on the application's
// memory, and no queue on a GPU that another rank is using.
const gpu *copier::common_accessor(const place &to, const place &from)
{
    const bool pulling = from.import != nullptr;
    const place &near = pulling ? to : from;
    const place &far = pulling ? from : to;
    const gpu &first = accessor_of(near, pulling);
    if (may_touch(first, far, !pulling)) {
        return &first;
    }
    const gpu &second = accessor_of(far, !pulling);
    if (may_touch(second, near, pulling)) {
        return &second;
    }
    if (access_.grant(first, far.memory)) {
        return &first;
    }
    return access_.grant(second, near.memory) ? &second : nullptr;
}

// ROCr picks the engine from the pair of agents, whichever way the bytes go,
// and runs the copy on the source agent if that is a GPU.
// https://github.com/ROCm/ROCR-Runtime/blob/rocm-6.2.0/src/core/runtime/amd_gpu_agent.cpp#L933
void copier::route_between_gpus(const place &to, const place &from,
                                copy_command &command)
{
    const gpu *runner = common_accessor(to, from);
    if (runner == nullptr) {
        command.to_agent = accessor_of(to, true).agent;
        command.from_agent = accessor_of(from, false).agent;
        command.staged = staging::between_gpus;
        return;
    }
    const gpu *other = runner;
    for (const gpu *owner : {from.memory.owner, to.memory.owner}) {
        other = owner != nullptr && owner != runner ? owner : other;
    }
    command.to_agent = other->agent;
    command.from_agent = runner->agent;
    command.avoids_first_engine = runner->first_engine_only_reads_host;
    command.without_queries =
        other == runner &&
        (has_unseen_owner(to.memory) || has_unseen_owner(from.memory));
}

void copier::plan(copy_queue &queue, const place &to, const place &from,
                  size_t length, bool may_pin, copy_command &command)
{
    command.to = to.address;
    command.from = from.address;
    command.length = length;
    command.to_id = to.memory.id;
    command.from_id = from.memory.id;
    if (!from.memory.on_gpu()) {
        const gpu &runner = accessor_of(to, true);
        command.to_agent = runner.agent;
        command.from_agent = rocm_.cpu;
        command.staged = reach_host(runner, from, length, may_pin, command.from,
                                    command.from_keepalive)
                             ? staging::none
                             : staging::from_host;
    } else if (!to.memory.on_gpu()) {
        const gpu &runner = accessor_of(from, false);
        command.to_agent = rocm_.cpu;
        command.from_agent = runner.agent;
        command.avoids_first_engine = runner.first_engine_only_reads_host;
        command.staged = reach_host(runner, to, length, may_pin, command.to,
                                    command.to_keepalive)
                             ? staging::none
                             : staging::to_host;
    } else {
        route_between_gpus(to, from, command);
    }
    if (command.staged != staging::none && !queue.has_bounce_buffer()) {
        queue.set_bounce_buffer(
            allocate_for_all_gpus(rocm_, bounce_ring::capacity));
    }
}

} // namespace rocm_dmabuf::rocm
