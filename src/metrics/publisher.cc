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
    ++subscribers_;
    catch_up();
    return subscription(this);
}

void publisher::start_following() noexcept
{
    const lock_guard lock(mutex_);
    follows_ = true;
    catch_up();
}

void publisher::refresh() noexcept
{
    const lock_guard lock(mutex_);
    catch_up();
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

void publisher::catch_up() noexcept
{
    if (subscribers_ == 0 || thread_.joinable()) {
        return;
    }
    try {
        const bool is_new = !file_ || file_->is_inherited();
        if (is_new) {
            open_file();
        }
        update(is_new);
        if (follows_) {
            thread_ = start_thread(
                "rocm_metrics",
                [this, ended = ending_.emplace().get_future().share()] {
                    keep_up_to_date(ended);
                });
        }
    } catch (const std::exception &failure) {
        end();
        note(failure);
    }
}

void publisher::open_file()
{
    // The application may change its working folder.
    folder_ = std::filesystem::absolute(folder_);
    if (!who_ || who_->pid != std::to_string(getpid())) {
        who_ = process::current();
    }
    file_.emplace(folder_, who_->id);
}

void publisher::end() noexcept
{
    // A promise that is dropped wakes whoever waits for it.
    ending_.reset();
    if (thread_.joinable()) {
        thread_.join();
    }
    file_.reset();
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
    try {
        if (with_sweep) {
            file_->remove_abandoned();
        }
        file_->replace(exposition(*who_, figures::current(registered_)));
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
