// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/claims.h"

#include "util/error.h"

#include <fcntl.h>

#include <algorithm>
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

// Unlike a lock of the open file, which the exporter shares with us, this
// belongs to this process.
bool set_lock(int fd, short type, off_t byte)
{
    struct flock lock = lock_of(type, byte, 1);
    return fcntl(fd, F_SETLK, &lock) == 0;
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

/// Returns false if `is_done` has not said yes by the end of the timeout.
template <typename Condition>
bool poll_until(Condition is_done)
{
    using clock = std::chrono::steady_clock;
    constexpr std::chrono::microseconds longest_pause{2000};
    const auto deadline = clock::now() + release_timeout;
    for (std::chrono::microseconds pause{20};;
         pause = std::min(2 * pause, longest_pause)) {
        const bool last_look = clock::now() >= deadline;
        if (is_done()) {
            return true;
        }
        if (last_look) {
            return false;
        }
        std::this_thread::sleep_for(pause);
    }
}

} // namespace

claimant::claimant(unique_fd file) : file_(std::move(file))
{
    fill_random(&tag_, sizeof(tag_));
    tag_ %= tags;
}

std::shared_ptr<const void> claimant::claim(const lease &wanted)
{
    {
        const lock_guard lock(mutex_);
        const auto known = claims_.find(wanted.serial);
        if (auto shared = known != claims_.end() ? known->second.holders.lock()
                                                 : nullptr) {
            return shared;
        }
    }
    // Made outside the lock, which its release takes. Its address is its own.
    std::shared_ptr<const void> made(
        new lease(wanted), [self = shared_from_this()](const lease *ended) {
            self->release(ended->serial);
            delete ended;
        });
    const lock_guard lock(mutex_);
    held &entry = claims_[wanted.serial];
    if (auto rival = entry.holders.lock()) {
        return rival;
    }
    if (!set_lock(file(), F_RDLCK, first_byte_of(wanted.serial) + tag_)) {
        throw errno_error("cannot tell a peer that its memory is in use");
    }
    entry = {wanted, made};
    return made;
}

void claimant::release(uint64_t serial) noexcept
{
    const lock_guard lock(mutex_);
    // Another thread may have claimed it anew since the last holder let go.
    const auto found = claims_.find(serial);
    if (found != claims_.end() && found->second.holders.expired()) {
        set_lock(file(), F_UNLCK, first_byte_of(serial) + tag_);
        claims_.erase(found);
    }
}

bool claimant::claims_any_revoked(const ledger_view &book)
{
    const lock_guard lock(mutex_);
    return std::any_of(claims_.begin(), claims_.end(), [&](const auto &each) {
        return !book.holds(each.second.subject);
    });
}

bool is_claimed(int file, const lease &subject)
{
    struct flock lock = lock_of(F_WRLCK, first_byte_of(subject.serial), tags);
    return fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool await_no_claims(int file, const lease &subject)
{
    return poll_until([&] { return !is_claimed(file, subject); });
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
    std::map<uint32_t, off_t> claims;
    if (poll_until([&] {
            claims = responsive_claims(buffer.serial);
            return claims.empty();
        })) {
        return true;
    }
    const lock_guard lock(mutex_);
    overdue_.merge(claims);
    return false;
}

} // namespace rocm_dmabuf::share
