// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "metrics/publisher.h"
#include "nic/directory.h"
#include "nic/proximity.h"
#include "rocm/current_gpu.h"
#include "rocm/topology.h"
#include "rocm/tracker.h"
#include "share/importer.h"
#include "uct/held_memory.h"
#include "uct/ipc/meeting_place.h"
#include "uct/ipc/unreached_peers.h"
#include "uct/settings.h"
#include "uct/system_devices.h"

namespace rocm_dmabuf::uct {

/// What the domains and workers of a process share. It is never destroyed,
/// since ROCr and UCX keep pointers into it until the process ends.
class plugin {
public:
    /// Starts ROCr and reaches into UCX, on the first call. Returns null if
    /// there is no GPU to serve; UCX has then only learnt the node's GPUs.
    static plugin *activate(const module_settings &settings);
    /// Only after `activate` has succeeded.
    static plugin &get();
    /// Whether `activate` has found ROCr working, but without a GPU.
    static bool saw_no_gpu();

    /// Before `runtime`, which throws in a process that sees no GPU: such a
    /// process still looks up the GPUs of its peers.
    const std::vector<path::pci_position> all_gpus = number_gpus();
    rocm::runtime runtime;
    const system_devices devices;
    rocm::topology links;
    rocm::tracker memory;
    rocm::current_gpu current_gpu{memory};
    nic::registration_table registrations;
    held_memory held;
    nic::directory nics;
    nic::proximity proximity;
    metrics::publisher metrics_file;
    meeting_place sockets;
    share::importer importer;
    unreached_peers unreached;
    const bool prefers_nearest_nic;
    const span_mode spans;
    /// Whether our rocm_ipc is wanted, and this ROCr and driver can run it.
    const bool shares;

private:
    explicit plugin(const module_settings &settings);
    void attach(const module_settings &settings);
};

} // namespace rocm_dmabuf::uct
