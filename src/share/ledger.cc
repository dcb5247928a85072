// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/ledger.h"

#include "util/error.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>

#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x0010
#endif

namespace rocm_dmabuf::share {

namespace {

ledger_page *map_page(int fd, int protection)
{
    void *page =
        mmap(nullptr, sizeof(ledger_page), protection, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED) {
        throw errno_error("cannot map the sharing ledger");
    }
    return static_cast<ledger_page *>(page);
}

} // namespace

void ledger_unmapper::operator()(ledger_page *page) const noexcept
{
    munmap(page, sizeof(*page));
}

ledger::ledger()
    : fd_(memfd_create("ucx-rocm-dmabuf", MFD_CLOEXEC | MFD_ALLOW_SEALING))
{
    if (!fd_.valid() || ftruncate(fd(), sizeof(ledger_page)) != 0 ||
        fcntl(fd(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
        throw errno_error("cannot create the sharing ledger");
    }
    page_.reset(map_page(fd(), PROT_READ | PROT_WRITE));
    // Before Linux 5.1 this fails, and importers are trusted not to write.
    fcntl(fd(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE);

    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    const int code = pthread_mutex_init(&page_->life, &attributes);
    pthread_mutexattr_destroy(&attributes);
    if (code != 0) {
        throw errno_error("cannot create a robust mutex", code);
    }
}

lease ledger::open_lease()
{
    if (free_slots_.empty()) {
        if (slots_used_ == page_->slots.size()) {
            throw error(error_kind::no_memory, "more than " +
                                                   std::to_string(slots_used_) +
                                                   " registrations are shared");
        }
        // So that revoking never allocates.
        if (free_slots_.capacity() == slots_used_) {
            free_slots_.reserve(2 * slots_used_ + 64);
        }
        free_slots_.push_back(slots_used_++);
    }
    const lease opened{++last_serial_, free_slots_.back()};
    free_slots_.pop_back();
    page_->slots[opened.slot].store(opened.serial, std::memory_order_release);
    return opened;
}

bool ledger::holds(const lease &claimed) const
{
    return claimed.serial != 0 && page_->slots[claimed.slot] == claimed.serial;
}

void ledger::revoke(const lease &ended) noexcept
{
    recycle(recall(ended));
}

lease ledger::recall(const lease &ended) noexcept
{
    if (!holds(ended)) {
        return {};
    }
    page_->slots[ended.slot] = 0;
    return ended;
}

void ledger::recycle(const lease &recalled) noexcept
{
    if (recalled.serial != 0) {
        free_slots_.push_back(recalled.slot);
    }
}

uint64_t ledger::announce(std::initializer_list<lease> ended) noexcept
{
    for (const lease &each : ended) {
        if (each.serial != 0) {
            page_->news[page_->announced % page_->news.size()] = each.serial;
            ++page_->announced;
        }
    }
    bell_.ring();
    return page_->announced;
}

void ledger::begin_life() noexcept
{
    pthread_mutex_lock(&page_->life);
}

void ledger::end_life() noexcept
{
    pthread_mutex_unlock(&page_->life);
    bell_.ring();
}

ledger_view::ledger_view(int fd)
{
    // A file that could shrink would turn our loads into SIGBUS.
    struct stat file {};
    const int seals = fcntl(fd, F_GET_SEALS);
    if (fstat(fd, &file) != 0 || file.st_size != sizeof(ledger_page) ||
        seals < 0 || (seals & F_SEAL_SHRINK) == 0) {
        throw error(error_kind::io,
                    "the peer sent something other than a ledger");
    }
    page_.reset(map_page(fd, PROT_READ));
}

std::optional<std::vector<uint64_t>>
ledger_view::news_since(uint64_t &heard) const
{
    const size_t kept = page_->news.size();
    const uint64_t first = std::exchange(heard, page_->announced);
    std::vector<uint64_t> serials(std::min(heard - first, kept));
    for (size_t i = 0; i < serials.size(); ++i) {
        serials[i] = page_->news[(first + i) % kept];
    }
    if (page_->announced - first >= kept) {
        return std::nullopt;
    }
    return serials;
}

} // namespace rocm_dmabuf::share
