#pragma once

#include "path/survey.h"
#include "rocm/tracker.h"

#include <memory>
#include <set>

namespace rocm_dmabuf::uct {

class nic_router;

/// What the routers of a process share: the facts about the machine, and what
/// has been said about them. Thread-safe.
class nic_directory {
public:
    explicit nic_directory(const rocm::system &rocm);

    path::survey survey;

    /// UCP opens our domain, and then in the same thread the others of that
    /// context. A router serves those until its own domain closes.
    void domain_opened(const std::shared_ptr<nic_router> &router);
    void domain_closed(const nic_router &router);
    /// The router for a domain that this thread opens now. May be null.
    std::shared_ptr<nic_router> current();

    /// Each line and each kind of warning is given once.
    void announce(const std::string &nic_name, const path::decision &path);
    void warn_of_double_count(const std::string &warning);

private:
    std::mutex mutex_;
    std::vector<std::shared_ptr<nic_router>> open_;
    std::set<std::string> announced_;
    bool warned_ = false;
    std::atomic<bool> double_count_warned_{false};
};

} // namespace rocm_dmabuf::uct
