// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/hooks/hooks.h"
#include "rocm/memory/current_gpu.h"
#include "rocm/memory/tracker.h"
#include "uct/base/held_memory.h"
#include "uct/base/system_devices.h"

namespace rocm_dmabuf::uct {

/// What a process needs once it has GPU memory. ROCr is the application's: its
/// copy is hooked when it starts, and this is made when it first allocates.
/// From then on both last until the process ends.
class gpu_state {
public:
    /// Null until it has been made.
    static gpu_state *current()
    {
        return instance_.load(std::memory_order_acquire);
    }
    /// For a caller that has GPU memory at hand.
    static gpu_state &get() { return *current(); }
    /// Makes it, if the application's ROCr runs and sees a GPU.
    static gpu_state *join() noexcept;
    /// Starts ROCr if need be. Throws if that gives no GPU.
    static gpu_state &start();
    /// Whether ROCr is not running, and would see a GPU if it were.
    static bool may_yet_start();

    /// The moments at which the module has something to install.
    struct listener {
        /// For the ROCr that is to be served. May throw.
        void (*on_rocr)(rocm::api &hsa, rocm::tracker_source *memory);
        /// Before the first GPU memory, and outside the plugin's locks.
        void (*before_memory)();
        void (*on_tracker)(rocm::tracker &memory);
    };

    /// Joins a ROCr that is running, and has later ones report. Throws if the
    /// process has a copy that cannot be served.
    static void watch_rocr(const listener &module);
    /// Joins a ROCr that is running, even if it has not reported.
    static void look_for_rocr();
    /// What ROCr tells its tools. `inside` is any address of that copy's.
    static void on_rocr_start(const void *inside) noexcept;
    static void on_rocr_stop() noexcept;

    rocm::runtime runtime;
    const system_devices devices;
    rocm::tracker memory;
    rocm::current_gpu current_gpu{memory};
    held_memory held;

private:
    gpu_state(const rocm::api &hsa, bool started_earlier);
    static gpu_state *join_or_throw();
    static gpu_state &make(const rocm::api &hsa, bool started_earlier);
    void publish();

    static inline std::atomic<gpu_state *> instance_{nullptr};
};

} // namespace rocm_dmabuf::uct
