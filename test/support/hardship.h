// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Troubles that last as long as an object does.

#include "util/unique_fd.h"

#include <pthread.h>

#include <vector>

namespace rocm_dmabuf::test {

/// This process can open nothing more.
class no_descriptors {
public:
    no_descriptors();

private:
    std::vector<unique_fd> taken_;
};

/// This process can start no thread that has the default attributes.
class no_threads {
public:
    no_threads();
    no_threads(const no_threads &) = delete;
    ~no_threads();

private:
    pthread_attr_t before_{};
};

/// Another process stands still, as under a debugger or in a suspended job.
class stopped_process {
public:
    explicit stopped_process(pid_t process);
    stopped_process(const stopped_process &) = delete;
    ~stopped_process();

private:
    const pid_t process_;
};

} // namespace rocm_dmabuf::test
