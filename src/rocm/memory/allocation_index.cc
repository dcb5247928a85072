// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/memory/allocation_index.h"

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

allocation_index::recent_answers &allocation_index::my_answers()
{
    thread_local recent_answers answers;
    return answers;
}

allocation_index::reader &
allocation_index::reader_of(recent_answers &thread) const
{
    static std::atomic<unsigned> threads{0};
    if (thread.number == 0) {
        thread.number = ++threads;
    }
    return readers_[thread.number % readers_.size()];
}

const allocation *allocation_index::locate(uintptr_t address) const
{
    const allocation *found = allocations_.first_past(address);
    return found != nullptr && found->base <= address ? found : nullptr;
}

const allocation &allocation_index::search(uintptr_t address,
                                           recent_answers &thread) const
{
    reader &mine = reader_of(thread);
    const lock_guard lock(mine.mutex);
    if (mine.hints == nullptr) {
        mine.hints = std::make_unique<hint_table>();
    }
    if (thread.version != version_) {
        thread.version = version_;
        thread.ranges = {};
    }
    allocation &answer =
        thread.ranges[thread.searches++ % thread.ranges.size()];
    const uintptr_t page = address / page_size;
    hint &last = (*mine.hints)[(page ^ page >> 12) % mine.hints->size()];
    if (last.page == page && last.version == thread.version &&
        last.found->contains(address)) {
        return answer = *last.found;
    }
    const allocation *next = allocations_.first_past(address);
    if (next != nullptr && next->base <= address) {
        last = {next, page, thread.version};
        return answer = *next;
    }
    return answer = {address,
                     (next != nullptr ? next->base : UINTPTR_MAX) - address};
}

std::vector<allocation> allocation_index::all() const
{
    const lock_guard lock(reader_of(my_answers()).mutex);
    return allocations_.all();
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
    version_ = next_allocation_id();
    allocations_.insert(added);
    return added;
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
    for (const allocation *next = allocations_.first_past(base);
         next != nullptr && next->base < base + size;
         next = allocations_.first_past(base)) {
        removed.push_back(*next);
        version_ = next_allocation_id();
        allocations_.erase(removed.back());
    }
}

bool allocation_index::set_mark(const allocation &which, uint8_t mark,
                                bool value)
{
    if (((which.marks & mark) != 0) == value) {
        return false;
    }
    const write_lock lock(*this);
    const allocation *known = locate(which.base);
    if (known == nullptr || known->id != which.id) {
        return false;
    }
    allocation changed = *known;
    changed.marks = value ? changed.marks | mark : changed.marks & ~mark;
    allocations_.update(changed);
    version_ = next_allocation_id();
    return true;
}

} // namespace rocm_dmabuf::rocm
