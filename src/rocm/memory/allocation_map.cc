// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/memory/allocation_map.h"

#include <algorithm>

namespace rocm_dmabuf::rocm {
namespace {

// As std::lower_bound, which mispredicts a branch at every other step, and
// waits for each load before it starts the next.
size_t count_below(const uintptr_t *keys, size_t count, uintptr_t address)
{
    const auto if_below = [&](size_t position, size_t step) {
        return step & -static_cast<size_t>(keys[position] < address);
    };
    size_t below = 0;
    while (count >= 4) {
        const size_t step = count / 4;
        below += if_below(below + step - 1, step) +
                 if_below(below + 2 * step - 1, step) +
                 if_below(below + 3 * step - 1, step);
        count -= 3 * step;
    }
    const size_t first = below;
    for (size_t i = 0; i < count; ++i) {
        below += if_below(first + i, 1);
    }
    return below;
}

} // namespace

size_t allocation_map::run::position_of(uintptr_t address) const
{
    // So that the wait for the member does not follow that for its key.
    for (size_t offset = 0; offset < sizeof(members); offset += 64) {
        __builtin_prefetch(reinterpret_cast<const char *>(&members) + offset);
    }
    return count_below(last_bytes.data(), capacity, address);
}

void allocation_map::run::insert(const allocation &added)
{
    size_t position = count++;
    for (; position != 0 && last_bytes[position - 1] > added.base; --position) {
        last_bytes[position] = last_bytes[position - 1];
        members[position] = members[position - 1];
    }
    last_bytes[position] = added.end() - 1;
    members[position] = added;
}

void allocation_map::run::erase(size_t position)
{
    for (--count; position < count; ++position) {
        last_bytes[position] = last_bytes[position + 1];
        members[position] = members[position + 1];
    }
    last_bytes[count] = UINTPTR_MAX;
}

void allocation_map::run::hand_over(size_t position, run &other)
{
    for (size_t i = position; i < count; ++i) {
        other.insert(members[i]);
        last_bytes[i] = UINTPTR_MAX;
    }
    count = position;
}

size_t allocation_map::index_of(uintptr_t address) const
{
    return count_below(last_bytes_.data(), last_bytes_.size(), address);
}

const allocation *allocation_map::first_past(uintptr_t address) const
{
    const size_t index = index_of(address);
    if (index == last_bytes_.size()) {
        return nullptr;
    }
    const run &holder = store_[order_[index]];
    return &holder.members[holder.position_of(address)];
}

std::vector<allocation> allocation_map::all() const
{
    std::vector<allocation> list;
    for (size_t index = 0; index < last_bytes_.size(); ++index) {
        const run &each = store_[order_[index]];
        list.insert(list.end(), each.members.begin(),
                    each.members.begin() + each.count);
    }
    return list;
}

void allocation_map::insert(const allocation &added)
{
    if (last_bytes_.empty()) {
        add_run(0);
    }
    const auto its_run = [&] {
        return std::min(index_of(added.base), last_bytes_.size() - 1);
    };
    size_t index = its_run();
    if (at(index).count == run::capacity) {
        make_room_in(index);
        index = its_run();
    }
    at(index).insert(added);
    note_last_byte(index);
}

void allocation_map::update(const allocation &changed)
{
    run &holder = at(index_of(changed.base));
    holder.members[holder.position_of(changed.base)] = changed;
}

void allocation_map::erase(const allocation &present) noexcept
{
    const size_t index = index_of(present.base);
    run &holder = at(index);
    holder.erase(holder.position_of(present.base));
    if (holder.count == 0) {
        remove_run(index);
    } else {
        note_last_byte(index);
        join_if_sparse(index);
    }
    if (index != 0) {
        join_if_sparse(index - 1);
    }
}

void allocation_map::note_last_byte(size_t index)
{
    last_bytes_[index] = at(index).last_bytes[at(index).count - 1];
}

// If it throws, it has changed no run in use.
void allocation_map::add_run(size_t index)
{
    const size_t used = last_bytes_.size();
    if (order_.size() == used) {
        store_.resize(used + 1);
        order_.push_back(used);
    }
    const auto place = static_cast<ptrdiff_t>(index);
    last_bytes_.insert(last_bytes_.begin() + place, UINTPTR_MAX);
    std::rotate(&order_[index], &order_[used], &order_[used] + 1);
}

void allocation_map::remove_run(size_t index) noexcept
{
    std::rotate(&order_[index], &order_[index] + 1,
                order_.data() + last_bytes_.size());
    last_bytes_.erase(last_bytes_.begin() + static_cast<ptrdiff_t>(index));
}

// Addresses mostly come in order, so a run that is left half empty by a split
// stays so, unless its neighbours fill it. Every run that it changes has room.
void allocation_map::make_room_in(size_t index)
{
    constexpr size_t nearly_full = run::capacity - 1;
    const auto has_room = [&](size_t other) {
        return other < last_bytes_.size() && at(other).count < nearly_full;
    };
    if (has_room(index - 1)) {
        while (at(index - 1).count < nearly_full) {
            at(index - 1).insert(at(index).members[0]);
            at(index).erase(0);
        }
        note_last_byte(index - 1);
        return;
    }
    size_t kept = run::capacity / 2;
    if (has_room(index + 1)) {
        kept = at(index + 1).count + 1;
    } else {
        add_run(index + 1);
    }
    at(index).hand_over(kept, at(index + 1));
    note_last_byte(index);
    note_last_byte(index + 1);
}

// With the next. The joint run has room for some more before it is split.
void allocation_map::join_if_sparse(size_t index) noexcept
{
    if (index + 1 < last_bytes_.size() &&
        at(index).count + at(index + 1).count <= run::capacity * 3 / 4) {
        at(index).hand_over(0, at(index + 1));
        remove_run(index);
    }
}

} // namespace rocm_dmabuf::rocm
