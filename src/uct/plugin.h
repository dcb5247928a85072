// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nic/directory.h"
#include "rocm/topology.h"
#include "rocm/tracker.h"
#include "share/importer.h"
#include "uct/gpu_warning.h"
#include "uct/held_memory.h"
#include "uct/settings.h"

namespace rocm_dmabuf::uct {

/// What the domains and workers of a process share. It is never destroyed,
/// since ROCr and UCX keep pointers into it until the process ends.
class plugin {
public:
    /// Starts ROCr and reaches into UCX, on the first call. Returns null, with
    /// UCX untouched, if there is no GPU to serve.
    static plugin *activate(const module_settings &settings);
    /// Only after `activate` has succeeded.
    static plugin &get();

    rocm::runtime runtime;
    rocm::topology links;
    rocm::tracker memory;
    nic::registration_table registrations;
    held_memory held;
    nic::directory nics;
    share::importer importer;
    gpu_warning unlinked_peer;

    /// Whether this ROCr and driver can run our rocm_ipc.
    bool can_share() const { return runtime.exports_dmabuf; }

    ucs_sys_device_t sys_device(const rocm::gpu *owner) const
    {
        return owner != nullptr ? sys_devices_[owner->index]
                                : UCS_SYS_DEVICE_ID_UNKNOWN;
    }

    /// The default GPU for an unknown device; throws if it is not a GPU.
    const rocm::gpu &gpu_of(ucs_sys_device_t device) const;

private:
    explicit plugin(const module_settings &settings);
    void attach(const module_settings &settings);

    std::vector<ucs_sys_device_t> sys_devices_;
};

} // namespace rocm_dmabuf::uct
