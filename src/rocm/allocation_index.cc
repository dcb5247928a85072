// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/allocation_index.h"

namespace rocm_dmabuf::rocm {

// Clang's analysis cannot follow locks that are taken in a loop.
class allocation_index::write_lock {
public:
    explicit write_lock(const allocation_index &index)
        LOCK_ATTRIBUTE(no_thread_safety_analysis)
        : index_(index)
    {
        for (reader &each : index_.readers_) {
            each.mutex.lock();
        }
    }
    ~write_lock() LOCK_ATTRIBUTE(no_thread_safety_analysis)
    {
        for (reader &each : index_.readers_) {
            each.mutex.unlock();
        }
    }

private:
    const allocation_index &index_;
};

allocation_index::reader &allocation_index::my_reader() const
{
    static std::atomic<unsigned> threads{0};
    thread_local unsigned number = 0;
    if (number == 0) {
        number = ++threads;
    }
    return readers_[number % readers_.size()];
}

const allocation *allocation_index::locate(uintptr_t address) const
{
    const auto found = by_last_byte_.lower_bound(address);
    return found != by_last_byte_.end() && found->second.base <= address
               ? &found->second
               : nullptr;
}

std::optional<allocation> allocation_index::find(uintptr_t address) const
{
    reader &mine = my_reader();
    const lock_guard lock(mine.mutex);
    if (mine.hints == nullptr) {
        mine.hints = std::make_unique<hint_table>();
    }
    const uintptr_t page = address / page_size;
    hint &last = (*mine.hints)[(page ^ page >> 12) % mine.hints->size()];
    if (last.found == nullptr || last.removals != removals_ ||
        !last.found->contains(address)) {
        last = {locate(address), removals_};
    }
    if (last.found == nullptr) {
        return std::nullopt;
    }
    return *last.found;
}

std::vector<allocation> allocation_index::all() const
{
    const lock_guard lock(my_reader().mutex);
    std::vector<allocation> list;
    list.reserve(by_last_byte_.size());
    for (const auto &entry : by_last_byte_) {
        list.push_back(entry.second);
    }
    return list;
}

allocation allocation_index::insert(const allocation &added,
                                    std::vector<allocation> &displaced)
{
    const write_lock lock(*this);
    const allocation *known = locate(added.base);
    if (known != nullptr && known->has_range_of(added)) {
        return *known;
    }
    erase(added.base, added.size, displaced);
    return by_last_byte_[added.end() - 1] = added;
}

std::vector<allocation> allocation_index::remove(uintptr_t base, size_t size)
{
    std::vector<allocation> removed;
    const write_lock lock(*this);
    erase(base, size, removed);
    return removed;
}

void allocation_index::erase(uintptr_t base, size_t size,
                             std::vector<allocation> &removed)
{
    auto entry = by_last_byte_.lower_bound(base);
    while (entry != by_last_byte_.end() && entry->second.base < base + size) {
        removed.push_back(entry->second);
        ++removals_;
        entry = by_last_byte_.erase(entry);
    }
}

bool allocation_index::set_mark(const allocation &which, uint8_t mark,
                                bool value)
{
    if (((which.marks & mark) != 0) == value) {
        return false;
    }
    const write_lock lock(*this);
    const auto entry = by_last_byte_.find(which.end() - 1);
    if (entry == by_last_byte_.end() || entry->second.id != which.id) {
        return false;
    }
    uint8_t &marks = entry->second.marks;
    marks = value ? marks | mark : marks & ~mark;
    return true;
}

} // namespace rocm_dmabuf::rocm
