// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/machine/gem_numbers.h"

#include <algorithm>
#include <cerrno>

namespace rocm_dmabuf::sim {

gem_numbers::gem_numbers(const machine &owner)
    : machine_(owner), tables_(owner.state().numbers)
{
    if (pthread_mutex_lock(&tables_.lock) == EOWNERDEAD) {
        pthread_mutex_consistent(&tables_.lock);
    }
    release_those_of_dead_processes();
}

gem_numbers::~gem_numbers()
{
    pthread_mutex_unlock(&tables_.lock);
}

// kfd_process_device_free_bos()
void gem_numbers::release_those_of_dead_processes() const
{
    for (uint32_t user = tables_.users_end; user-- > 0;) {
        const process_number process = tables_.users[user];
        if (machine_.alive(process)) {
            continue;
        }
        for (holder each = 0; each < tables_.holders_end; ++each) {
            if (tables_.holders[each].process == process) {
                release(each);
            }
        }
        tables_.users[user] = tables_.users[--tables_.users_end];
    }
}

number_tables::entry &gem_numbers::entry_of(holder which) const
{
    const number_tables::holder &held = tables_.holders[which];
    return tables_.of_gpu[held.gpu].entries[held.number];
}

std::optional<gem_numbers::holder>
gem_numbers::hold(int gpu, uint32_t number, process_number process) const
{
    holder &next = tables_.lowest_free_holder;
    while (next < tables_.holders_end && tables_.holders[next].process != 0) {
        ++next;
    }
    auto *const users_end = tables_.users.begin() + tables_.users_end;
    const bool is_new =
        std::find(tables_.users.begin(), users_end, process) == users_end;
    if (next == tables_.holders.size() ||
        (is_new && users_end == tables_.users.end())) {
        return std::nullopt;
    }
    if (is_new) {
        tables_.users[tables_.users_end++] = process;
    }
    tables_.holders[next] = {process, static_cast<uint32_t>(gpu), number};
    tables_.holders_end = std::max(tables_.holders_end, next + 1);
    return next;
}

std::optional<gem_numbers::holder>
gem_numbers::create(int gpu, const buffer_key &buffer,
                    process_number process) const
{
    // idr_alloc() gives the lowest free number.
    number_tables::table &table = tables_.of_gpu[gpu];
    uint32_t &next = table.lowest_free;
    while (next < table.end && table.entries[next].taken) {
        ++next;
    }
    const std::optional<holder> made =
        next < table.entries.size() ? hold(gpu, next, process) : std::nullopt;
    if (made.has_value()) {
        table.entries[next] = {buffer, true, false};
        table.end = std::max(table.end, next + 1);
    }
    return made;
}

std::optional<gem_numbers::holder>
gem_numbers::import(int gpu, const buffer_key &buffer,
                    process_number process) const
{
    const number_tables::table &table = tables_.of_gpu[gpu];
    for (uint32_t number = 0; number < table.end; ++number) {
        const number_tables::entry &each = table.entries[number];
        if (each.has_dmabuf && each.buffer.id == buffer.id) {
            return hold(gpu, number, process);
        }
    }
    const std::optional<holder> made = create(gpu, buffer, process);
    if (made.has_value()) {
        entry_of(*made).has_dmabuf = true;
    }
    return made;
}

std::optional<buffer_key> gem_numbers::export_buffer(holder which) const
{
    number_tables::entry &found = entry_of(which);
    found.has_dmabuf = found.taken;
    return found.taken ? std::optional(found.buffer) : std::nullopt;
}

void gem_numbers::release(holder which) const
{
    number_tables::holder &held = tables_.holders[which];
    number_tables::table &table = tables_.of_gpu[held.gpu];
    table.entries[held.number] = {};
    table.lowest_free = std::min(table.lowest_free, held.number);
    held = {};
    tables_.lowest_free_holder = std::min(tables_.lowest_free_holder, which);
}

} // namespace rocm_dmabuf::sim
