// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/spans/remote_table.h"

#include "uct/status.h"

#include <cstring>

namespace rocm_dmabuf::uct::spans {
namespace {

ranked_mutex numbering;
uint32_t next_number GUARDED_BY(numbering) = 1;

// Never destroyed, since a key may be released during exit.
std::vector<uint32_t> &free_numbers() REQUIRES(numbering)
{
    static auto *const numbers = new std::vector<uint32_t>;
    return *numbers;
}

void refuse(const error &failure)
{
    report("cannot use a peer's remote key", failure, UCS_LOG_LEVEL_ERROR);
}

} // namespace

uct_rkey_t remote_table::unpack(const void *packed)
{
    const auto table = std::make_shared<remote_table>();
    try {
        table->source_ = nic::parse_table_key(packed);
    } catch (const error &failure) {
        refuse(failure);
        table->is_read_ = true;
    }
    const lock_guard lock(numbering);
    if (by_number == nullptr) {
        // Uninitialised, so only the pages in use take memory.
        by_number = new remote_table *[capacity];
    }
    if (free_numbers().empty()) {
        if (next_number == capacity) {
            throw error(error_kind::no_memory,
                        std::to_string(capacity - 1) +
                            " keys of several pieces are unpacked already");
        }
        free_numbers().push_back(next_number++);
    }
    const uint32_t number = free_numbers().back();
    free_numbers().pop_back();
    table->self_ = table;
    by_number[number] = table.get();
    return uint64_t{~number} << 32 | nic::invalid_key;
}

void remote_table::release(uct_rkey_t rkey)
{
    const std::shared_ptr<remote_table> last = std::move(of(rkey).self_);
    const lock_guard lock(numbering);
    free_numbers().push_back(number_in(rkey));
}

remote_table::portion remote_table::next_portion(size_t most)
{
    constexpr size_t row_size = sizeof(nic::key_row);
    const lock_guard lock(mutex_);
    const size_t first = so_far_.size();
    const size_t count = std::min(source_.rows - first, most / row_size);
    return {self_, first, source_.address + first * row_size, count * row_size,
            uint64_t{nic::invalid_key} << 32 | source_.rkey};
}

void remote_table::portion::deliver(const void *bytes) const
{
    const lock_guard lock(table->mutex_);
    std::vector<nic::key_row> &rows = table->so_far_;
    // Another endpoint may have read the same rows.
    if (table->is_read_ || rows.size() != first_row) {
        return;
    }
    rows.resize(first_row + length / sizeof(nic::key_row));
    std::memcpy(&rows[first_row], bytes, length);
    if (rows.size() == table->source_.rows) {
        try {
            table->rows_ = nic::parse_rows(std::exchange(rows, {}));
        } catch (const error &failure) {
            refuse(failure);
        }
        table->is_read_.store(true, std::memory_order_release);
    }
}

} // namespace rocm_dmabuf::uct::spans
