// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/claims.h"

#include <fcntl.h>

#include <thread>
#include <vector>

namespace rocm_dmabuf::share {
namespace {

// A claim is a lock on the byte at serial * tags + tag.
constexpr off_t tags = 1 << 20;

off_t first_byte_of(uint64_t serial)
{
    return static_cast<off_t>(serial % (INT64_MAX / tags)) * tags;
}

struct flock lock_of(short type, off_t start, off_t length)
{
    struct flock lock {};
    lock.l_type = type;
    lock.l_whence = SEEK_SET;
    lock.l_start = start;
    lock.l_len = length;
    return lock;
}

// If this fails, the exporter merely does not wait for us. Unlike a lock of the
// open file, which the exporter shares with us, it belongs to this process.
void set_lock(int fd, short type, off_t byte)
{
    struct flock lock = lock_of(type, byte, 1);
    fcntl(fd, F_SETLK, &lock);
}

// The kernel names any one lock in a range, so both sides of it are searched.
// Asking for the open file finds this process's own locks too.
std::vector<off_t> locked_bytes(int fd, off_t start, off_t end)
{
    std::vector<off_t> found;
    for (std::vector<std::pair<off_t, off_t>> ranges{{start, end}};
         !ranges.empty();) {
        const auto [from, to] = ranges.back();
        ranges.pop_back();
        struct flock lock = lock_of(F_WRLCK, from, to - from);
        if (from < to && fcntl(fd, F_OFD_GETLK, &lock) == 0 &&
            lock.l_type != F_UNLCK && lock.l_len == 1) {
            found.push_back(lock.l_start);
            ranges.emplace_back(from, lock.l_start);
            ranges.emplace_back(lock.l_start + 1, to);
        }
    }
    return found;
}

} // namespace

claimant::claimant(unique_fd ledger) : ledger_(std::move(ledger))
{
    fill_random(&tag_, sizeof(tag_));
    tag_ %= tags;
}

std::shared_ptr<const void> claimant::claim(const lease &buffer)
{
    {
        const lock_guard lock(mutex_);
        if (++claims_[buffer.serial] == 1) {
            set_lock(ledger_.get(), F_RDLCK,
                     first_byte_of(buffer.serial) + tag_);
        }
    }
    return {this, [self = shared_from_this(), serial = buffer.serial](
                      const void * /*unused*/) { self->release(serial); }};
}

void claimant::release(uint64_t serial) noexcept
{
    const lock_guard lock(mutex_);
    const auto found = claims_.find(serial);
    if (--found->second == 0) {
        set_lock(ledger_.get(), F_UNLCK, first_byte_of(serial) + tag_);
        claims_.erase(found);
    }
}

std::map<uint32_t, off_t> claim_watch::responsive_claims(uint64_t serial)
{
    const off_t start = first_byte_of(serial);
    std::map<uint32_t, off_t> claims;
    for (const off_t byte : locked_bytes(ledger_, start, start + tags)) {
        const auto tag = static_cast<uint32_t>(byte - start);
        const lock_guard lock(mutex_);
        const auto late = overdue_.find(tag);
        if (late == overdue_.end() ||
            locked_bytes(ledger_, late->second, late->second + 1).empty()) {
            overdue_.erase(tag);
            claims.emplace(tag, byte);
        }
    }
    return claims;
}

bool claim_watch::await_release(const lease &buffer)
{
    using clock = std::chrono::steady_clock;
    constexpr std::chrono::microseconds longest_pause{2000};
    const auto deadline = clock::now() + release_timeout;
    for (std::chrono::microseconds pause{20};;
         pause = std::min(2 * pause, longest_pause)) {
        const bool last_look = clock::now() >= deadline;
        std::map<uint32_t, off_t> claims = responsive_claims(buffer.serial);
        if (claims.empty()) {
            return true;
        }
        if (last_look) {
            const lock_guard lock(mutex_);
            overdue_.merge(claims);
            return false;
        }
        std::this_thread::sleep_for(pause);
    }
}

} // namespace rocm_dmabuf::share
