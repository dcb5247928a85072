// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/verdict.h"

#include "tools/info/caveats.h"
#include "tools/info/hardware_verdict.h"
#include "uct/module/spelling.h"

#include <algorithm>

namespace rocm_dmabuf::info {

namespace {

void judge_software(const report &found, verdict &result)
{
    for (const problem &trouble : found.plugin.problems) {
        result.add(health::broken, trouble);
    }
    if (found.gpus.empty()) {
        result.add(
            health::broken,
            {"no-gpu", found.rocr.problem,
             "check that ROCm is installed, amdgpu is loaded, this user may "
             "open /dev/kfd and /dev/dri, and ROCR_VISIBLE_DEVICES hides no "
             "GPU"});
    } else if (found.wanted == path::mode::yes && !found.rocr.exports_dmabuf) {
        result.add(health::broken,
                   {"no-export",
                    "UCX_ROCM_COPY_DMABUF=yes, but ROCr cannot export dma-bufs",
                    "update the amdgpu driver, or unset UCX_ROCM_COPY_DMABUF"});
    }
    // A worker that fails after UCP has selected may only be the consequence.
    const bool is_unexplained = result.problems.empty() ||
                                (result.problems.size() == 1 &&
                                 result.problems.front().code == "ucx-failed" &&
                                 !found.ucx.ports.empty());
    if (!found.plugin.active && is_unexplained) {
        result.add(
            health::broken,
            {"not-selected", "UCP does not use the plugin's rocm_copy",
             "check UCX_ACC_DEVICES, then run again with UCX_LOG_LEVEL=diag"});
    }
}

/// What the plugin has said while UCX started and registered a buffer.
void judge_start(const report &found, verdict &result)
{
    const ucx_facts &ucx = found.ucx;
    const char *const look_it_up =
        "look the message up in docs/reference/messages.md";
    if (!ucx.registration_failure.empty()) {
        result.add(health::broken,
                   {"registration-failed", ucx.registration_failure,
                    "correct what the messages name"});
    }
    for (const std::string &line : ucx.log.plugin_warnings) {
        if (starts_with(line, "UCX_ROCM_")) {
            result.add(health::degraded,
                       {"bad-setting", line,
                        "correct it, in the environment or in ucx.conf"});
        } else if (found.plugin.active) {
            result.add(health::degraded, {"plugin-warning", line, look_it_up});
        }
    }
}

void judge_protocols(const ucx_facts &ucx, verdict &result)
{
    const auto refuse = [&](const std::string &name, const std::string &value,
                            const words &staging_values) {
        if (contains(staging_values,
                     uct::spelling::of_word(value).value_or(""))) {
            result.add(
                health::degraded,
                {"staged-by-setting",
                 name + "=" + value + " sends messages through host memory",
                 "unset " + name});
        }
    };
    refuse("UCX_RNDV_THRESH", ucx.rendezvous_threshold, {"inf"});
    refuse("UCX_RNDV_SCHEME", ucx.rendezvous_scheme,
           {"am", "get_ppln", "put_ppln"});
}

void judge_transfer(const std::optional<transfer_result> &test,
                    const std::string &subject, verdict &result)
{
    if (!test || test->passed()) {
        return;
    }
    const char *remedy = "read UCX's messages and dmesg, and run again with "
                         "-v and UCX_LOG_LEVEL=debug";
    if (!test->failure.empty()) {
        result.add(health::broken,
                   {"self-test-failed",
                    "the self-test failed: " + test->failure, remedy, subject});
    } else {
        if (test->expected_path == ipc_path) {
            remedy = "read UCX's messages; before UCX 1.18, many NICs leave no "
                     "lane for rocm_ipc unless UCX_IB_NUM_PATHS=1";
        }
        result.add(health::degraded, {"unexpected-path",
                                      "the self-test used " + test->path +
                                          ", not " + test->expected_path,
                                      remedy, subject});
    }
}

std::string gpu_name(unsigned index)
{
    return "GPU" + std::to_string(index);
}

bool is_choice_of_transports(path::ucx_obstacle obstacle)
{
    return obstacle == path::ucx_obstacle::tls_lacks_rc ||
           obstacle == path::ucx_obstacle::tls_lacks_rocm_rc ||
           obstacle == path::ucx_obstacle::rocm_rc_is_off;
}

/// The plugin then keeps GPU memory away from the NICs that stage it.
bool all_gpus_have_direct_nics(const report &found)
{
    return std::none_of(
               found.gpus.begin(), found.gpus.end(),
               [](const gpu_report &gpu) { return gpu.nics.empty(); }) &&
           std::none_of(found.nics.begin(), found.nics.end(),
                        [&](const nic_report &nic) {
                            return nic.decision.chosen ==
                                       path::route::staging &&
                                   !found.gpus_taking(nic.device.name).empty();
                        });
}

// UCP registers a buffer with every NIC that has a path, so such a NIC's faults
// count even if no GPU takes it.
void judge_nic(const report &found, const nic_report &nic, verdict &result)
{
    const std::string &name = nic.device.name;
    const path::decision &decision = nic.decision;
    const auto degrade = [&](const char *code, const std::string &cause,
                             const std::string &remedy) {
        result.add(health::degraded, {code, cause, remedy, name});
    };
    if (decision.chosen == path::route::staging &&
        all_gpus_have_direct_nics(found)) {
        result.warn_of_other_nic(
            {"", "it cannot reach GPU memory directly: " + decision.reason,
             decision.remedy, name});
    } else if (decision.chosen == path::route::staging) {
        degrade(is_choice_of_transports(decision.in_ucx) ? "staged-by-setting"
                                                         : "staging",
                "GPU memory is staged through the host: " + decision.reason,
                decision.remedy);
    } else if (!decision.warning.empty()) {
        degrade("leaves-vram", "dma-buf moves buffers out of VRAM",
                decision.remedy);
    } else if (std::any_of(nic.pairs.begin(), nic.pairs.end(),
                           [](const pair_report &each) {
                               return each.route == path::route::staging;
                           })) {
        degrade("staging",
                "some GPUs' memory is staged through the host: " +
                    nic.trial.detail,
                "name in UCX_NET_DEVICES only NICs on the PCI switch of the "
                "job's GPU");
    } else if (found.wanted == path::mode::yes &&
               nic.trial.value == path::answer::no) {
        degrade("leaves-vram",
                "dma-buf moves buffers out of VRAM: " + nic.trial.detail,
                "unset UCX_ROCM_COPY_DMABUF");
    }

    for (const pair_report &pair : nic.pairs) {
        judge_transfer(pair.test, gpu_name(pair.gpu) + " by " + name, result);
    }
    judge_transfer(nic.span_test, "a range of several buffers by " + name,
                   result);
}

void judge_links(const report &found, verdict &result)
{
    for (const gpu_pair_report &pair : found.gpu_pairs) {
        const std::string subject =
            gpu_name(pair.from) + " to " + gpu_name(pair.to);
        if (pair.from != pair.to && pair.link == rocm::gpu_link::none) {
            result.add(
                health::degraded,
                {"gpus-unlinked",
                 "with no peer-to-peer link, data passes through host memory "
                 "or a NIC",
                 "give the GPUs a large BAR, and boot a kernel with "
                 "CONFIG_HSA_AMD_P2P=y",
                 subject});
            if (pair.test && pair.test->failure.empty()) {
                continue;
            }
        }
        judge_transfer(pair.test, subject, result);
    }
}

void judge_network(const report &found, verdict &result)
{
    // Having no NIC is no fault where that is expected.
    const bool needs_nic = found.expected.nics != 0U;
    if (found.nics.empty() && needs_nic) {
        result.add(
            health::degraded,
            {"no-nic",
             "without an RDMA NIC, data for other nodes goes through the host",
             "none is needed inside one node; otherwise load the NIC's RDMA "
             "driver and give containers /dev/infiniband"});
        return;
    }
    bool any_used = false;
    for (const nic_report &nic : found.nics) {
        if (nic.used_by_ucx || !found.ucx.has_selected()) {
            any_used = true;
            if (!nic.pairs.empty()) {
                judge_nic(found, nic, result);
            }
        }
    }
    if (!any_used && needs_nic) {
        result.add(
            health::degraded,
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

void verdict::add(health severity, problem trouble)
{
    status = std::max(status, severity);
    problems.push_back(std::move(trouble));
}

void verdict::warn_of_other_nic(problem trouble)
{
    trouble.code = "other-nic";
    trouble.cause = "no visible GPU depends on it, but " + trouble.cause;
    warnings.push_back(std::move(trouble));
}

verdict judge(const report &found)
{
    verdict result;
    result.warnings = find_warnings(found);
    result.not_verified = find_unverified(found);
    judge_software(found, result);
    judge_start(found, result);
    judge_protocols(found.ucx, result);
    judge_network(found, result);
    judge_links(found, result);
    judge_rails(found, result);
    judge_pcie(found, result);
    return result;
}

} // namespace rocm_dmabuf::info
