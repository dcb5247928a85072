#include "config.h"

#include "uct/nic_directory.h"

#include "uct/status.h"

#include <algorithm>

namespace rocm_dmabuf::uct {
namespace {

thread_local std::optional<std::weak_ptr<nic_router>> opened_here;

} // namespace

nic_directory::nic_directory(const rocm::system &rocm)
    : survey(path::runtime_of(rocm))
{
}

void nic_directory::domain_opened(const std::shared_ptr<nic_router> &router)
{
    const std::lock_guard lock(mutex_);
    open_.push_back(router);
    opened_here = router;
}

void nic_directory::domain_closed(const nic_router &router)
{
    const std::lock_guard lock(mutex_);
    open_.erase(std::find_if(open_.begin(), open_.end(), [&](const auto &each) {
        return each.get() == &router;
    }));
}

// A context that does not want our domain closes it at once. Its NICs must not
// fall to the router of an earlier one.
std::shared_ptr<nic_router> nic_directory::current()
{
    const std::lock_guard lock(mutex_);
    if (!opened_here) {
        return open_.empty() ? nullptr : open_.back();
    }
    const auto found =
        std::find(open_.begin(), open_.end(), opened_here->lock());
    return found != open_.end() ? *found : nullptr;
}

void nic_directory::announce(const std::string &nic_name,
                             const path::decision &path)
{
    const std::string line = nic_name + " reaches GPU memory through " +
                             path::name_of(path.chosen) + ": " + path.reason;
    const std::lock_guard lock(mutex_);
    if (announced_.insert(line).second) {
        PLUGIN_LOG(UCS_LOG_LEVEL_INFO, "%s", line.c_str());
    }
    if (!path.warning.empty() && !std::exchange(warned_, true)) {
        PLUGIN_LOG(UCS_LOG_LEVEL_WARN, "%s", path.warning.c_str());
    }
}

void nic_directory::warn_of_double_count(const std::string &warning)
{
    if (!warning.empty() && !double_count_warned_.exchange(true)) {
        PLUGIN_LOG(UCS_LOG_LEVEL_WARN, "%s", warning.c_str());
    }
}

} // namespace rocm_dmabuf::uct
