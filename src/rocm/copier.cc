// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/copier.h"

#include "rocm/classify.h"
#include "rocm/cpu_access.h"
#include "util/counters.h"
#include "util/error.h"
#include "util/format.h"

#include <cstdlib>
#include <cstring>

namespace rocm_dmabuf::rocm {
namespace {

constexpr size_t bounce_size = 1 << 20;
// Below this, a bounce costs less than the system calls of a pin.
constexpr size_t smallest_pinned = 64 << 10;

bool env_is_one(const char *name)
{
    const char *value = std::getenv(name);
    return value != nullptr && std::strcmp(value, "1") == 0;
}

// ROCr must not look for the owner of such memory. For an imported VMM handle,
// 1.21 crashes. For a mapping from a hidden GPU, it splits a copy into it over
// zero engines, which never completes.
// https://github.com/ROCm/rocm-systems/pull/11449
bool has_unseen_owner(const allocation &memory)
{
    return memory.owner == nullptr && memory.kind != memory_kind::peer;
}

void count_staged(const place &to, const place &from, size_t length)
{
    if (to.memory.on_gpu() != from.memory.on_gpu()) {
        count(counter::staged_bytes, static_cast<int64_t>(length));
    }
}

std::shared_ptr<const host_pin> pin(const api &hsa, const place &host,
                                    size_t length)
{
    if (length < smallest_pinned) {
        return nullptr;
    }
    return host.region != nullptr && host.region->contains(host.address, length)
               ? host.region->pin(hsa)
               : host_pin::lock(hsa, host.address, length);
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
    : rocm_(memory.rocm()), cpu_limits_(cpu_limits),
      agents_reversed_(env_is_one("HSA_REV_COPY_DIR")), access_(memory),
      done_(create_signal(rocm_.hsa))
{
}

void copier::copy(const place &to, const place &from, size_t length)
{
    repeating([&] { copy_once(to, from, length); });
}

uint64_t copier::start(copy_queue &queue, place &to, place &from, size_t length)
{
    return repeating([&] { return start_once(queue, to, from, length); });
}

void copier::copy_once(const place &to, const place &from, size_t length)
{
    if (!copy_by_cpu(to, from, length)) {
        const bool between_gpus = to.memory.on_gpu() && from.memory.on_gpu();
        const std::optional<copy_command> direct =
            between_gpus ? plan(to, from, length) : std::nullopt;
        if (direct) {
            run(*direct);
        } else {
            copy_through_host(to, from, length);
        }
    }
    count_staged(to, from, length);
}

uint64_t copier::start_once(copy_queue &queue, place &to, place &from,
                            size_t length)
{
    if (copy_by_cpu(to, from, length)) {
        count_staged(to, from, length);
        return 0;
    }
    const bool with_host = !to.memory.on_gpu() || !from.memory.on_gpu();
    std::shared_ptr<const host_pin> pinned;
    if (with_host) {
        pinned = pin(rocm_.hsa, to.memory.on_gpu() ? from : to, length);
    }
    std::optional<copy_command> command =
        with_host && pinned == nullptr ? std::nullopt : plan(to, from, length);
    if (!command) {
        copy_once(to, from, length);
        return 0;
    }
    const auto hold = [&](place &end, uintptr_t &address,
                          std::shared_ptr<const void> &keepalive) {
        if (end.memory.on_gpu()) {
            keepalive = std::move(end.import);
        } else {
            address = pinned->gpu_address(address);
            keepalive = pinned;
        }
    };
    hold(to, command->to, command->to_keepalive);
    hold(from, command->from, command->from_keepalive);
    count_staged(to, from, length);
    return queue.post(std::move(*command));
}

bool copier::copy_by_cpu(const place &to, const place &from, size_t length)
{
    void *target = pointer_to(to.address);
    const void *source = pointer_to(from.address);
    if (to.memory.on_gpu()) {
        if (from.memory.on_gpu() || length > cpu_limits_.cpu_write ||
            !access_.cpu_may_touch(to.memory)) {
            return false;
        }
        write_vram(*to.memory.owner, target, source, length);
    } else if (from.memory.on_gpu()) {
        if (length > cpu_limits_.cpu_read ||
            !access_.cpu_may_touch(from.memory)) {
            return false;
        }
        read_vram(target, source, length);
    } else {
        // Also where freed GPU memory ends up.
        require_host_memory(rocm_, to.address, length);
        require_host_memory(rocm_, from.address, length);
        std::memmove(target, source, length);
    }
    return true;
}

void copier::copy_through_host(const place &to, const place &from,
                               size_t length)
{
    const place bounce = bounce_buffer();
    const auto step = [&](place target, place source, size_t target_offset,
                          size_t source_offset, size_t size) {
        target.address += target_offset;
        source.address += source_offset;
        if (target.memory.on_gpu() || source.memory.on_gpu()) {
            run(*plan(target, source, size));
        } else if (target.address != source.address) {
            std::memcpy(pointer_to(target.address), pointer_to(source.address),
                        size);
        }
    };
    for (size_t done = 0; done < length; done += bounce_size) {
        const size_t size = std::min(bounce_size, length - done);
        step(bounce, from, 0, done, size);
        step(to, bounce, done, 0, size);
    }
    if (to.memory.on_gpu() && from.memory.on_gpu()) {
        count(counter::staged_bytes, static_cast<int64_t>(length));
    }
}

void copier::run(const copy_command &command)
{
    command.submit(rocm_.hsa, done_.get());
    if (!wait_for_copy(rocm_.hsa, done_.get())) {
        throw error(error_kind::io,
                    "the GPU failed to copy " +
                        describe_range(command.from, command.length));
    }
}

bool copier::may_touch(const gpu &accessor, const place &target, bool write)
{
    return target.import != nullptr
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
std::optional<copy_command> copier::plan(const place &to, const place &from,
                                         size_t length)
{
    copy_command command;
    command.to = to.address;
    command.from = from.address;
    command.length = length;
    command.to_id = to.memory.id;
    command.from_id = from.memory.id;
    if (!from.memory.on_gpu()) {
        command.to_agent = accessor_of(to, true).agent;
        command.from_agent = rocm_.cpu;
    } else if (!to.memory.on_gpu()) {
        command.to_agent = rocm_.cpu;
        command.from_agent = accessor_of(from, false).agent;
    } else {
        const gpu *runner = common_accessor(to, from);
        if (runner == nullptr) {
            return std::nullopt;
        }
        const gpu *other = runner;
        for (const gpu *owner : {from.memory.owner, to.memory.owner}) {
            other = owner != nullptr && owner != runner ? owner : other;
        }
        command.to_agent = other->agent;
        command.from_agent = runner->agent;
        command.without_queries =
            other == runner &&
            (has_unseen_owner(to.memory) || has_unseen_owner(from.memory));
    }
    if (agents_reversed_) {
        std::swap(command.to_agent, command.from_agent);
    }
    return command;
}

place copier::bounce_buffer()
{
    if (!bounce_.valid()) {
        pool_buffer buffer = allocate(rocm_.hsa, rocm_.host_pool, bounce_size);
        std::vector<hsa_agent_t> agents;
        agents.reserve(rocm_.gpus.size());
        for (const gpu &each : rocm_.gpus) {
            agents.push_back(each.agent);
        }
        rocm_.hsa.check(
            rocm_.hsa.hsa_amd_agents_allow_access(agents.size(), agents.data(),
                                                  nullptr, buffer.get()),
            "cannot open a host buffer to the GPUs");
        bounce_ = std::move(buffer);
    }
    place whole;
    whole.address = address_of(bounce_.get());
    whole.length = bounce_size;
    return whole;
}

} // namespace rocm_dmabuf::rocm
