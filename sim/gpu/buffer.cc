// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/gpu/buffer.h"

#include "sim/process/faults.h"
#include "sim/process/process.h"

#include <sys/mman.h>

#include <cerrno>
#include <map>
#include <mutex>
#include <set>

namespace rocm_dmabuf::sim {
namespace {

struct buffer_registry {
    std::mutex mutex;
    std::map<uint64_t, std::weak_ptr<buffer>> by_id;
    std::set<uintptr_t> views;
    /// ROCr unmaps a buffer only after freeing it, so these are collected when
    /// the next one is needed. The launcher collects those still in use then.
    std::vector<buffer_key> released;
};

buffer_store store()
{
    return buffer_store(this_machine());
}

buffer_ref find_held(uint64_t id)
{
    auto &registry = per_process<buffer_registry>();
    const std::lock_guard lock(registry.mutex);
    const auto found = registry.by_id.find(id);
    return found == registry.by_id.end() ? nullptr : found->second.lock();
}

void collect_released()
{
    auto &registry = per_process<buffer_registry>();
    std::vector<buffer_key> keys;
    {
        const std::lock_guard lock(registry.mutex);
        keys.swap(registry.released);
    }
    if (!keys.empty()) {
        store().collect(keys);
    }
}

} // namespace

buffer::buffer(const buffer_key &key, char *data, uint64_t size)
    : key_(key), data_(data), size_(size), fork_depth_(fork_depth())
{
}

buffer::~buffer()
{
    if (user_pages() || fork_depth_ != fork_depth()) {
        // A child did not inherit the view, and may have reused its address.
        view_.release();
        return;
    }
    count(counter::held_buffers, -1);
    count(counter::held_vram_bytes, vram() ? -size_ : 0);
    auto &registry = per_process<buffer_registry>();
    const std::lock_guard lock(registry.mutex);
    const auto entry = registry.by_id.find(key_.id);
    if (entry != registry.by_id.end() && entry->second.expired()) {
        registry.by_id.erase(entry);
    }
    registry.views.erase(reinterpret_cast<uintptr_t>(data_));
    view_ = mapping();
    registry.released.push_back(key_);
}

int buffer::adopt(const buffer_key &key, const unique_fd &file,
                  buffer_ref &result)
{
    mapping view(file.get(), lseek(file.get(), 0, SEEK_END));
    if (!view.valid()) {
        return errno;
    }
    view.hide_from_children();
    result.reset(new buffer(key, view.data(), view.size()));
    result->view_ = std::move(view);
    count(counter::held_buffers);
    count(counter::held_vram_bytes, key.vram() ? result->size_ : 0);

    auto &registry = per_process<buffer_registry>();
    const std::lock_guard lock(registry.mutex);
    registry.by_id[key.id] = result;
    registry.views.insert(reinterpret_cast<uintptr_t>(result->data_));
    return 0;
}

int buffer::create(int agent, uint32_t flags, uint64_t size, buffer_ref &result)
{
    collect_released();
    const int outcome = with_free_descriptors([&] {
        buffer_key key{0, static_cast<uint32_t>(agent), flags};
        unique_fd file;
        const int error = store().create(key, size, file);
        return error != 0 ? error : adopt(key, file, result);
    });
    if (outcome == 0) {
        result->created_here_ = true;
    }
    return outcome;
}

int buffer::share(const buffer_key &key, buffer_ref &result)
{
    result = find_held(key.id);
    if (result != nullptr) {
        return 0;
    }
    collect_released();
    return with_free_descriptors([&] {
        unique_fd file;
        const int error = store().open(key, file);
        return error != 0 ? error : adopt(key, file, result);
    });
}

int buffer::from_dmabuf(int fd, buffer_ref &result)
{
    buffer_key key{};
    const int error = store().identify(fd, key);
    return error != 0 ? error : share(key, result);
}

int buffer::from_key(const buffer_key &key, buffer_ref &result)
{
    const int error = store().collect({key});
    return error != 0 ? error : share(key, result);
}

buffer_ref buffer::from_user_pages(int agent, uint32_t flags, char *pages,
                                   uint64_t size)
{
    return buffer_ref(
        new buffer({0, static_cast<uint32_t>(agent), flags}, pages, size));
}

bool buffer::is_device_view(uintptr_t address)
{
    auto &registry = per_process<buffer_registry>();
    const std::lock_guard lock(registry.mutex);
    return registry.views.count(address) != 0;
}

bool buffer::reachable_from(int other) const
{
    return !vram() || hardware().peer_access(agent(), other);
}

int buffer::export_dmabuf(unique_fd &result) const
{
    int error =
        user_pages() ? EPERM : injected_error(fault_site::export_dmabuf, size_);
    if (error == 0) {
        error = store().open(key_, result);
    }
    count(counter::exports, error == 0 ? 1 : 0);
    return error;
}

int buffer::map_for_cpu(void *address, size_t size, int protection) const
{
    const bool reachable = !vram() || hardware().bar == bar_size::large;
    // The files may be on a noexec mount, and the CPU never runs GPU code.
    return view_.duplicate(address, size,
                           reachable ? protection & ~PROT_EXEC : PROT_NONE);
}

} // namespace rocm_dmabuf::sim
