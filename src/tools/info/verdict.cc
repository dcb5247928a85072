// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/verdict.h"

#include <algorithm>

namespace rocm_dmabuf::info {

namespace {

void add(verdict &result, health status, problem trouble)
{
    result.status = std::max(result.status, status);
    result.problems.push_back(std::move(trouble));
}

void judge_software(const report &found, verdict &result)
{
    for (const problem &trouble : found.plugin.problems) {
        add(result, health::broken, trouble);
    }
    if (found.gpus.empty()) {
        add(result, health::broken,
            {"no-gpu", found.rocr.problem,
             "check that ROCm is installed, amdgpu is loaded, this user may "
             "open /dev/kfd and /dev/dri, and ROCR_VISIBLE_DEVICES hides no "
             "GPU"});
    } else if (found.wanted == path::mode::yes && !found.rocr.exports_dmabuf) {
        add(result, health::broken,
            {"no-export",
             "UCX_ROCM_COPY_DMABUF=yes, but ROCr cannot export dma-bufs",
             "update the amdgpu driver, or unset UCX_ROCM_COPY_DMABUF"});
    }
    if (!found.plugin.active && result.problems.empty()) {
        add(result, health::broken,
            {"not-selected", "UCP does not use the plugin's rocm_copy",
             "check UCX_ACC_DEVICES, then run again with UCX_LOG_LEVEL=diag"});
    }
}

void judge_nic(const nic_report &nic, verdict &result)
{
    const std::string &name = nic.device.name;
    const path::decision &decision = nic.decision;
    if (decision.chosen == path::route::staging) {
        add(result, health::degraded,
            {"staging", name + " reaches GPU memory only through the host",
             decision.remedy});
    } else if (!decision.warning.empty()) {
        add(result, health::degraded,
            {"leaves-vram", "dma-buf on " + name + " moves buffers out of VRAM",
             decision.remedy});
    } else if (decision.uses_dmabuf() && nic.trial.value == path::answer::no) {
        // A job trusts the kernel's files here, and makes no trial.
        add(result, health::degraded,
            {"leaves-vram",
             "dma-buf on " + name + " moves buffers out of VRAM, though the " +
                 "kernel's files say otherwise: " + nic.trial.detail,
             "name in UCX_NET_DEVICES only NICs on the PCI switch of the job's "
             "GPU, or set UCX_ROCM_COPY_DMABUF=no"});
    }

    for (const pair_report &pair : nic.pairs) {
        if (!pair.test.has_value() || nic.passed(*pair.test)) {
            continue;
        }
        const std::string subject =
            "the self-test of GPU " + std::to_string(pair.gpu) + " and " + name;
        const char *remedy = "run again with UCX_LOG_LEVEL=debug, and read "
                             "UCX's messages and dmesg";
        if (!pair.test->failure.empty()) {
            add(result, health::broken,
                {"self-test-failed", subject + " failed: " + pair.test->failure,
                 remedy});
        } else {
            add(result, health::degraded,
                {"unexpected-path",
                 subject + " used " + pair.test->path + ", not " +
                     name_of(decision.chosen),
                 remedy});
        }
    }
}

void judge_network(const report &found, verdict &result)
{
    if (found.nics.empty()) {
        add(result, health::degraded,
            {"no-nic",
             "without an RDMA NIC, data for other nodes goes through the host",
             "none is needed inside one node; otherwise load the NIC's RDMA "
             "driver and give containers /dev/infiniband"});
        return;
    }
    // If UCX does not start, what it would select is not known.
    const bool selection_known = found.ucx.failure.empty();
    bool any_used = false;
    for (const nic_report &nic : found.nics) {
        if (nic.used_by_ucx || !selection_known) {
            any_used = true;
            if (!nic.pairs.empty()) {
                judge_nic(nic, result);
            }
        }
    }
    if (!any_used) {
        add(result, health::degraded,
            {"nic-unused", "UCX uses none of the RDMA NICs",
             "check that a port is active, that UCX_TLS and UCX_NET_DEVICES "
             "allow it, and that UCX was built with verbs"});
    }
}

} // namespace

const char *name_of(health status)
{
    switch (status) {
    case health::zero_copy:
        return "zero-copy";
    case health::degraded:
        return "degraded";
    case health::broken:
        break;
    }
    return "broken";
}

verdict judge(const report &found)
{
    verdict result;
    judge_software(found, result);
    judge_network(found, result);
    return result;
}

} // namespace rocm_dmabuf::info
