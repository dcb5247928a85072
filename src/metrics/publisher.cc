// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "metrics/publisher.h"

#include "util/thread.h"

#include <filesystem>
#include <utility>

namespace rocm_dmabuf::metrics {
namespace {

constexpr std::chrono::seconds period{1};
constexpr unsigned periods_between_sweeps = 30;

} // namespace

publisher::publisher(std::string folder, nic::usage &registered,
                     void (*warn)(const std::exception &failure))
    : folder_(std::move(folder)), registered_(registered), warn_(warn)
{
}

publisher::subscription publisher::subscribe()
{
    const lock_guard lock(mutex_);
    if (folder_.empty()) {
        return nullptr;
    }
    try {
        if (writer_ == nullptr) {
            start();
        }
    } catch (const std::exception &failure) {
        end();
        note(failure);
    }
    ++subscribers_;
    return subscription(this);
}

void publisher::unsubscribe::operator()(publisher *from) const noexcept
{
    const lock_guard lock(from->mutex_);
    if (--from->subscribers_ == 0) {
        from->end();
    }
}

void publisher::stop() noexcept
{
    const lock_guard lock(mutex_);
    end();
}

void publisher::start()
{
    // The application may change its working folder.
    folder_ = std::filesystem::absolute(folder_);
    if (!who_) {
        who_ = process::current();
    }
    writer_ = std::make_unique<writer>();
    writer_->file.emplace(folder_, who_->id);
    update(true);
    writer_->thread = start_thread(
        "rocm_metrics",
        [this, ended = writer_->ending.emplace().get_future().share()] {
            keep_up_to_date(ended);
        });
}

void publisher::end() noexcept
{
    if (writer_ != nullptr && writer_->thread.joinable()) {
        // A promise that is dropped wakes whoever waits for it.
        writer_->ending.reset();
        writer_->thread.join();
    }
    writer_.reset();
}

void publisher::after_fork_in_child() noexcept
{
    // Its destructor would remove the file, and want the thread.
    [[maybe_unused]] static const writer *volatile parents;
    parents = writer_.release();
    who_.reset();
    updating_.unlock();
}

void publisher::keep_up_to_date(const std::shared_future<void> &ended) noexcept
{
    for (unsigned round = 1;
         ended.wait_for(period) == std::future_status::timeout; ++round) {
        update(round % periods_between_sweeps == 0);
    }
}

void publisher::update(bool with_sweep) noexcept
{
    const std::lock_guard lock(updating_);
    try {
        if (with_sweep) {
            writer_->file->remove_abandoned();
        }
        writer_->file->replace(
            exposition(*who_, figures::current(registered_)));
    } catch (const std::exception &failure) {
        note(failure);
    }
}

void publisher::note(const std::exception &failure) noexcept
{
    if (!std::exchange(warned_, true)) {
        warn_(failure);
    }
}

} // namespace rocm_dmabuf::metrics
