#pragma once

#include <functional>
#include <mutex>
#include <shared_mutex>
#include <thread>

namespace rocm_dmabuf::rocm {

/// Starts watching for fork and exit. Call it once ROCr is loaded, so that our
/// exit handler runs before ROCr's.
void watch_process();

/// A forked child has none of our threads and shares the parent's GPU state,
/// so it must leave both alone.
bool in_forked_child();

bool is_exiting();

/// ROCr up to 7.0 reads and changes its VMM tables without a lock in some
/// calls. The hooks make the application's calls take this one too.
std::unique_lock<std::recursive_mutex> vmm_lock();

/// Keeps exit() from tearing ROCr down under one of our threads. Take it
/// before any other lock, and not twice.
class exit_guard {
public:
    exit_guard();
    /// If so, ROCr must not be called.
    bool exiting() const { return exiting_; }

private:
    std::shared_lock<std::shared_mutex> lock_;
    bool exiting_;
};

/// A thread that takes none of the application's signals.
std::thread start_thread(const char *name, std::function<void()> body);

} // namespace rocm_dmabuf::rocm
