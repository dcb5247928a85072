// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/ib/spans/local_table.h"

#include "util/error.h"

#include <sys/mman.h>

namespace rocm_dmabuf::uct::spans {
namespace {

/// About one key in 128 cannot be used.
constexpr size_t most_attempts = 8;

size_t region_size(size_t rows)
{
    return nic::table_size(std::max(rows, nic::first_read_rows));
}

// A read-only region would keep a page that a later write replaces. So each is
// there from the start, and none is shared with a child.
void *map_pages(size_t size)
{
    void *pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        throw errno_error("mmap");
    }
    madvise(pages, size, MADV_DONTFORK);
    return std::memset(pages, 0, size);
}

} // namespace

void local_table::unmapper::operator()(void *pages) const
{
    munmap(pages, size);
}

local_table::local_table(const abi::protection_domain &nic,
                         const local_piece *pieces, size_t count)
    : pages_(map_pages(region_size(count)), {region_size(count)}),
      region_(nullptr, nic.deregister)
{
    *static_cast<nic::table_header *>(pages_.get()) = {
        nic::key_table_version, static_cast<uint32_t>(count)};
    for (size_t i = 0; i < count; ++i) {
        rows()[i] = {pieces[i], UCT_INVALID_RKEY};
    }
    publish(nic);
}

nic::key_row *local_table::rows() const
{
    return reinterpret_cast<nic::key_row *>(
        static_cast<nic::table_header *>(pages_.get()) + 1);
}

void local_table::publish(const abi::protection_domain &nic)
{
    const size_t size = pages_.get_deleter().size;
    const auto refusal = [size](int cause) {
        return errno_error("the NIC refused to register " +
                               std::to_string(size) + " bytes of host memory",
                           cause);
    };
    // They are kept until the end, or the NIC might give the same key again.
    std::vector<region> unusable;
    while (unusable.size() < most_attempts) {
        region made(nic.register_at(nic.pd, pages_.get(), size,
                                    nic::table_address, IBV_ACCESS_REMOTE_READ),
                    nic.deregister);
        if (made == nullptr) {
            throw refusal(errno);
        }
        if (const auto key = nic::key_for_table(made->rkey)) {
            key_ = *key;
            region_ = std::move(made);
            return;
        }
        unusable.push_back(std::move(made));
    }
    throw refusal(EAGAIN);
}

// A peer may be reading the table.
void local_table::set_key(size_t row, uint64_t key)
{
    if (rows()[row].key != key) {
        __atomic_store_n(&rows()[row].key, key, __ATOMIC_RELEASE);
    }
}

} // namespace rocm_dmabuf::uct::spans
