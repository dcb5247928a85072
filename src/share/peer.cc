// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/peer.h"

#include "util/error.h"

namespace rocm_dmabuf::share {

peer::peer(const random_id &name, std::shared_ptr<contact> made,
           watcher &watching)
    : name_(name), watcher_(watching), contact_(made),
      unwatched_(std::move(made))
{
}

peer::~peer()
{
    const std::shared_ptr<contact> last = contact_.lock();
    if (last != nullptr && is_watched_) {
        watcher_.remove(*last->files());
    }
}

void peer::set_default_budget(const contact::budget_ptr &payer)
{
    if (const std::shared_ptr<contact> met = contact_.lock()) {
        met->set_default_budget(payer);
    }
}

peer::visit::visit(peer &host) : host(host), met(host.contact_.lock())
{
    if (met == nullptr) {
        throw error(error_kind::peer_gone, "the peer has exited");
    }
}

void peer::hand_to_watcher() noexcept
{
    if (is_watched_.exchange(true)) {
        return;
    }
    try {
        watcher_.add({unwatched_, unwatched_->files()});
        unwatched_.reset();
    } catch (const std::exception &) {
        // Transfers are right without it, and the next one tries again.
        is_watched_ = false;
    }
}

} // namespace rocm_dmabuf::share
