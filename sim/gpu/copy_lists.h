// SPDX-License-Identifier: BSD-3-Clause
// Packets that a model has ready for a copy engine. The runtime underneath
// cannot write them into its ring, so it is given one copy that names them.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

namespace rocm_dmabuf::sim {

struct linear_copy {
    uint64_t destination;
    uint64_t source;
    uint64_t size;
};

class copy_lists {
public:
    /// Returns the list's name, an address that no GPU has mapped.
    void *add(std::vector<linear_copy> copies)
    {
        const std::lock_guard lock(mutex_);
        void *name = copies.data();
        lists_[reinterpret_cast<uintptr_t>(name)] = std::move(copies);
        return name;
    }

    /// Empty if the address names no list.
    std::vector<linear_copy> take(uint64_t address)
    {
        const std::lock_guard lock(mutex_);
        auto found = lists_.extract(address);
        return found.empty() ? std::vector<linear_copy>()
                             : std::move(found.mapped());
    }

private:
    std::mutex mutex_;
    std::map<uint64_t, std::vector<linear_copy>> lists_;
};

} // namespace rocm_dmabuf::sim
