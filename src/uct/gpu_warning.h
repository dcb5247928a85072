#pragma once

#include <atomic>
#include <mutex>
#include <string>

namespace rocm_dmabuf::uct {

/// A warning that is given once, and only to a job that uses GPU memory,
/// whichever of the two comes to light first. Thread-safe.
class gpu_warning {
public:
    void raise(const std::string &text);

    void note_gpu_memory()
    {
        if (!gpu_memory_seen_) {
            gpu_memory_seen_ = true;
            raise({});
        }
    }

private:
    std::atomic<bool> gpu_memory_seen_{false};
    std::mutex mutex_;
    std::string text_;
    bool given_ = false;
};

} // namespace rocm_dmabuf::uct
