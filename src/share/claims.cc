// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/claims.h"

#include "util/error.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <thread>

namespace rocm_dmabuf::share {
namespace {

off_t start_of(uint64_t seat)
{
    return static_cast<off_t>(seat * sizeof(seat_page));
}

struct flock lock_of(uint64_t seat)
{
    struct flock lock {};
    lock.l_type = F_WRLCK;
    lock.l_whence = SEEK_SET;
    lock.l_start = start_of(seat);
    lock.l_len = 1;
    return lock;
}

bool try_to_take(const seat &wanted)
{
    struct flock lock = lock_of(wanted.number);
    const bool is_taken = fcntl(wanted.file.get(), F_OFD_SETLK, &lock) == 0;
    if (!is_taken && errno != EAGAIN) {
        throw errno_error("cannot lock an importer's seat");
    }
    return is_taken;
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

claim_board::claim_board()
    : file_(memfd_create("ucx-rocm-dmabuf-claims",
                         MFD_CLOEXEC | MFD_ALLOW_SEALING))
{
    if (!file_.valid() || fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
        throw errno_error("cannot create the file of claims");
    }
}

seat claim_board::admit()
{
    // Opened anew, since a lock belongs to all copies of a descriptor.
    const std::string path = "/proc/self/fd/" + std::to_string(file_.get());
    seat made{unique_fd(open(path.c_str(), O_RDWR | O_CLOEXEC))};
    if (!made.file.valid()) {
        throw errno_error("cannot open " + path);
    }
    while (!try_to_take(made)) {
        ++made.number;
    }
    if ((made.number < seats_
             ? fallocate(file_.get(),
                         FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                         start_of(made.number), sizeof(seat_page))
             : ftruncate(file_.get(), start_of(made.number + 1))) != 0) {
        throw errno_error("cannot make room for an importer's claims");
    }
    seats_ = std::max(seats_.load(), made.number + 1);
    const lock_guard lock(mutex_);
    silent_.erase(made.number);
    return made;
}

// A mapping would turn each hole that is read into memory.
uint64_t claim_board::read(uint64_t seat, size_t offset) const
{
    uint64_t word = 0;
    return pread(file_.get(), &word, sizeof(word),
                 start_of(seat) + static_cast<off_t>(offset)) == sizeof(word)
               ? word
               : 0;
}

bool claim_board::claims(uint64_t seat, const lease &subject) const
{
    struct flock lock = lock_of(seat);
    return subject.serial != 0 &&
           read(seat, offsetof(seat_page, claims) +
                          subject.slot * sizeof(uint64_t)) == subject.serial &&
           (fcntl(file_.get(), F_OFD_GETLK, &lock) != 0 ||
            lock.l_type != F_UNLCK);
}

bool claim_board::is_claimed(const lease &subject) const
{
    for (uint64_t seat = 0; seat < seats_; ++seat) {
        if (claims(seat, subject)) {
            return true;
        }
    }
    return false;
}

bool claim_board::await_no_claims(const lease &subject) const
{
    return poll_until([&] { return !is_claimed(subject); });
}

bool claim_board::is_silent(uint64_t seat)
{
    const lock_guard lock(mutex_);
    const auto found = silent_.find(seat);
    return found != silent_.end() &&
           found->second == read(seat, offsetof(seat_page, heard));
}

bool claim_board::await_release(std::initializer_list<lease> recalled,
                                uint64_t announced)
{
    const auto holds_up = [&](uint64_t seat) {
        return std::any_of(
                   recalled.begin(), recalled.end(),
                   [&](const lease &each) { return claims(seat, each); }) &&
               !is_silent(seat);
    };
    // A claim that is made from now on is taken back unused.
    uint64_t seat = 0;
    if (poll_until([&] {
            while (seat < seats_ && !holds_up(seat)) {
                ++seat;
            }
            return seat == seats_;
        })) {
        return true;
    }
    for (; seat < seats_; ++seat) {
        const uint64_t heard = read(seat, offsetof(seat_page, heard));
        if (heard < announced && holds_up(seat)) {
            const lock_guard lock(mutex_);
            silent_[seat] = heard;
        }
    }
    return false;
}

} // namespace rocm_dmabuf::share
