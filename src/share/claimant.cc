// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/claimant.h"

#include "util/error.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

namespace rocm_dmabuf::share {
namespace {

seat_page *map_seat(int file, uint64_t number)
{
    // A file that could shrink would turn our stores into SIGBUS.
    struct stat status {};
    const int seals = fcntl(file, F_GET_SEALS);
    if (fstat(file, &status) != 0 || seals < 0 ||
        (seals & F_SEAL_SHRINK) == 0 ||
        number >= status.st_size / sizeof(seat_page)) {
        throw error(error_kind::io,
                    "the peer sent something other than a seat");
    }
    void *page =
        mmap(nullptr, sizeof(seat_page), PROT_READ | PROT_WRITE, MAP_SHARED,
             file, static_cast<off_t>(number * sizeof(seat_page)));
    if (page == MAP_FAILED) {
        throw errno_error("cannot map a peer's file of claims");
    }
    // A child's mapping would keep the seat taken, as its descriptor would.
    madvise(page, sizeof(seat_page), MADV_DONTFORK);
    return static_cast<seat_page *>(page);
}

} // namespace

struct claimant::token {
    explicit token(std::shared_ptr<claimant> owner) : owner(std::move(owner)) {}
    token(const token &) = delete;
    ~token()
    {
        for (const lease &each : leases) {
            owner->release(each);
        }
    }

    const std::shared_ptr<claimant> owner;
    std::array<lease, 2> leases{};
};

claimant::claimant(seat given)
    : file_(std::move(given.file)), page_(map_seat(file_.get(), given.number))
{
}

claimant::~claimant()
{
    munmap(page_, sizeof(seat_page));
}

std::shared_ptr<const void> claimant::claim(const lease &first,
                                            const lease &second)
{
    const auto made = std::make_shared<token>(shared_from_this());
    hold(first);
    made->leases[0] = first;
    hold(second);
    made->leases[1] = second;
    return made;
}

// Of two leases with one slot, the exporter has ceased to wait for the older.
void claimant::hold(const lease &wanted)
{
    if (wanted.serial == 0) {
        return;
    }
    if (wanted.slot >= ledger_slots) {
        throw error(error_kind::stale_key, stale_key_reason);
    }
    const lock_guard lock(mutex_);
    held &entry = by_serial_.try_emplace(wanted.serial, held{wanted.slot, 0})
                      .first->second;
    ++entry.count;
    if (page_->claims[entry.slot] < wanted.serial) {
        page_->claims[entry.slot] = wanted.serial;
    }
}

void claimant::release(const lease &ended) noexcept
{
    const lock_guard lock(mutex_);
    const auto found = by_serial_.find(ended.serial);
    if (found != by_serial_.end() && --found->second.count == 0) {
        uint64_t ours = ended.serial;
        page_->claims[found->second.slot].compare_exchange_strong(ours, 0);
        by_serial_.erase(found);
    }
}

bool claimant::has(uint64_t serial)
{
    const lock_guard lock(mutex_);
    return by_serial_.count(serial) != 0;
}

std::vector<uint64_t> claimant::revoked_in(const ledger_view &book)
{
    std::vector<uint64_t> serials;
    const lock_guard lock(mutex_);
    for (const auto &[serial, each] : by_serial_) {
        if (!book.exporter_alive() || !book.holds({serial, each.slot})) {
            serials.push_back(serial);
        }
    }
    return serials;
}

} // namespace rocm_dmabuf::share
