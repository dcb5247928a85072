// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "share/contact.h"

namespace rocm_dmabuf::share {

/// One exporter, as endpoints and keys hold it. UCP may keep those for long
/// after the exporter has left, so the watcher owns the contact, and ends it
/// then. Thread-safe.
class peer {
public:
    peer(const random_id &name, std::shared_ptr<contact> made,
         watcher &watching);
    peer(const peer &) = delete;
    ~peer();

    const random_id &name() const { return name_; }

    /// Does nothing if the exporter has left.
    void set_default_budget(const contact::budget_ptr &payer);

    /// Calls `work` with the contact. Throws if the exporter has left.
    template <typename Work>
    auto with_contact(Work work)
    {
        const visit current(*this);
        return work(*current.met);
    }

private:
    /// Any call may be the one that the exporter first answers.
    struct visit {
        explicit visit(peer &host);
        visit(const visit &) = delete;
        ~visit()
        {
            if (!host.is_watched_ && met->files() != nullptr) {
                host.hand_to_watcher();
            }
        }

        peer &host;
        const std::shared_ptr<contact> met;
    };

    void hand_to_watcher() noexcept;

    const random_id name_;
    watcher &watcher_;
    const std::weak_ptr<contact> contact_;
    /// Belongs to the thread that sets `is_watched_`.
    std::shared_ptr<contact> unwatched_;
    std::atomic<bool> is_watched_{false};
};

} // namespace rocm_dmabuf::share
