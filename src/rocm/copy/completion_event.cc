// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/copy/completion_event.h"

#include "util/error.h"
#include "util/mutex.h"
#include "util/unique_fd.h"

#include <sys/eventfd.h>

namespace rocm_dmabuf::rocm {

struct completion_event::state {
    unique_fd fd{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    ranked_mutex mutex;
    /// Set while ROCr holds a handler for us.
    std::shared_ptr<state> self GUARDED_BY(mutex);

    static bool on_signal(hsa_signal_value_t /*value*/, void *argument)
    {
        auto *event = static_cast<state *>(argument);
        std::shared_ptr<state> alive;
        const lock_guard lock(event->mutex);
        alive.swap(event->self);
        eventfd_write(event->fd.get(), 1);
        return false;
    }
};

completion_event::completion_event() : state_(std::make_shared<state>())
{
    if (!state_->fd.valid()) {
        throw errno_error("cannot create an event descriptor");
    }
}

int completion_event::fd() const
{
    return state_->fd.get();
}

void completion_event::clear()
{
    eventfd_t ignored = 0;
    eventfd_read(fd(), &ignored);
}

void completion_event::raise()
{
    eventfd_write(fd(), 1);
}

void completion_event::raise_after(const api &hsa, hsa_signal_t done)
{
    {
        // An earlier handler still fires: its signal has either finished or
        // been reused for a copy that will.
        const lock_guard lock(state_->mutex);
        if (state_->self != nullptr) {
            return;
        }
        state_->self = state_;
    }
    if (hsa.hsa_amd_signal_async_handler(done, HSA_SIGNAL_CONDITION_LT, 1,
                                         state::on_signal,
                                         state_.get()) != HSA_STATUS_SUCCESS) {
        // The sleeper then polls, which is slow but cannot hang.
        state::on_signal(0, state_.get());
    }
}

} // namespace rocm_dmabuf::rocm
