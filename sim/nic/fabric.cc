// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/nic/fabric.h"

#include "util/unique_fd.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include <cerrno>

namespace rocm_dmabuf::sim {
namespace {

std::atomic<fabric *> mapped_fabric;

int map_fabric()
{
    const unique_fd file(
        open(this_machine().fabric_file().c_str(), O_RDWR | O_CLOEXEC));
    if (!file.valid() || ftruncate(file.get(), sizeof(fabric)) != 0) {
        return errno;
    }
    mapping view(file.get(), sizeof(fabric));
    if (!view.valid()) {
        return errno;
    }
    fabric *none = nullptr;
    if (mapped_fabric.compare_exchange_strong(
            none, reinterpret_cast<fabric *>(view.data()))) {
        view.release();
    }
    return 0;
}

} // namespace

int join_fabric()
{
    // Under Yama, peers need this to reach the memory that is registered here.
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    return mapped_fabric != nullptr ? 0 : with_free_descriptors(map_fabric);
}

fabric &unlocked_fabric()
{
    return *mapped_fabric;
}

locked_fabric::locked_fabric()
{
    pthread_mutex_t &lock = this_machine().state().fabric_lock;
    if (pthread_mutex_lock(&lock) == EOWNERDEAD) {
        pthread_mutex_consistent(&lock);
        unlocked_fabric().stalled = true;
    }
}

locked_fabric::~locked_fabric()
{
    pthread_mutex_unlock(&this_machine().state().fabric_lock);
}

} // namespace rocm_dmabuf::sim
