// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/report.h"

#include "rocm/runtime.h"
#include "tools/info/plugin_file.h"
#include "util/error.h"
#include "util/shared_library.h"

#include <filesystem>
#include <map>
#include <memory>

namespace rocm_dmabuf::info {

namespace {

/// ROCr's own version, which is not that of the ROCm release.
std::string version_of(const rocm::api &hsa)
{
    const char *build = nullptr;
    hsa.hsa_system_get_info(HSA_AMD_SYSTEM_INFO_BUILD_VERSION, &build);
    // Some releases put quotes around it.
    return build != nullptr ? join(split(build, "\""), "") : "";
}

/// Returns null if there is no GPU.
std::unique_ptr<rocm::runtime> examine_gpus(report &found)
{
    std::unique_ptr<rocm::runtime> rocr;
    try {
        rocr = std::make_unique<rocm::runtime>(found.ucx.rocr_library);
    } catch (const error &problem) {
        found.rocr.problem = problem.what();
        return nullptr;
    }

    std::error_code ignored;
    found.rocr.version = version_of(rocr->hsa);
    found.rocr.library =
        std::filesystem::canonical(rocr->hsa.library_path, ignored);
    found.rocr.exports_dmabuf = rocr->exports_dmabuf;
    for (const rocm::gpu &gpu : rocr->gpus) {
        const std::string address = gpu.pci.name();
        found.gpus.push_back(
            {gpu.index, gpu.name, gpu.uuid, address,
             path::locate_pci("/sys/bus/pci/devices/" + address)});
    }
    return rocr;
}

/// Makes the survey find the same libibverbs, and so the same providers, as it
/// would inside UCX.
void load_verbs_of(const ucx_facts &ucx)
{
    if (!ucx.verbs_library.empty()) {
        try {
            shared_library::open({ucx.verbs_library});
        } catch (const error &) {
            // The survey then uses the system's.
        }
    }
}

/// By NIC name. A NIC's ports share a PCI function, so one stands for all.
std::map<std::string, self_test> run_self_tests(const ucx_facts &ucx)
{
    std::map<std::string, self_test> tests;
    for (const path::nic &device : path::survey({}).nics().nics) {
        const words ports = ucx.ports_of(device.name);
        if (!ports.empty()) {
            tests.emplace(device.name,
                          self_test(ports.front(), ucx.rocr_library));
        }
    }
    return tests;
}

nic_report examine_nic(const report &found, path::survey &survey,
                       const path::nic &device, const self_test *test)
{
    nic_report nic;
    nic.device = device;
    nic.position = path::locate_pci(device.sysfs_path + "/device");
    nic.used_by_ucx = !found.ucx.ports_of(device.name).empty();
    nic.abilities = survey.abilities(device.name);
    nic.peermem = survey.peermem(device.name);
    nic.trial = found.wanted != path::mode::no
                    ? survey.trial(device.name)
                    : path::finding{path::answer::unknown,
                                    "UCX_ROCM_COPY_DMABUF=no forbids a trial"};
    nic.decision = survey.decide(device.name, found.wanted);
    if (parse_ternary(found.ucx.gpu_direct_rdma) == path::mode::no) {
        // The plugin then does not consult the survey either.
        nic.decision = {};
        nic.decision.reason = "UCX_IB_GPU_DIRECT_RDMA=no";
        nic.decision.remedy = "unset UCX_IB_GPU_DIRECT_RDMA";
    }
    for (const gpu_report &gpu : found.gpus) {
        nic.pairs.push_back(
            {gpu.index, distance_between(gpu.position, nic.position),
             test != nullptr ? std::optional(test->result_of(gpu.index))
                             : std::nullopt});
    }
    if (test != nullptr) {
        nic.test_messages = test->messages();
    }
    return nic;
}

} // namespace

report examine_ucx()
{
    const std::string own_plugin = find_plugin_file();
    report found;
    found.ucx = probe_ucx(own_plugin);
    found.plugin = diagnose(found.ucx, own_plugin);
    found.wanted = parse_ternary(found.ucx.dmabuf).value_or(found.wanted);
    return found;
}

report examine_machine(bool run_self_test)
{
    // Child processes come first: ROCr does not survive a fork.
    report found = examine_ucx();
    found.self_test_wanted = run_self_test;
    load_verbs_of(found.ucx);
    std::map<std::string, self_test> tests;
    if (run_self_test && found.plugin.active) {
        tests = run_self_tests(found.ucx);
    }

    const std::unique_ptr<rocm::runtime> rocr = examine_gpus(found);
    path::survey survey(rocr != nullptr ? path::runtime_of(*rocr)
                                        : path::gpu_runtime{});
    found.kernel_release = path::running_kernel().release;
    found.kernel = survey.kernel();

    const path::nic_list listed = survey.nics();
    found.nic_problem = listed.problem;
    for (const path::nic &device : listed.nics) {
        const auto test = tests.find(device.name);
        found.nics.push_back(
            examine_nic(found, survey, device,
                        test != tests.end() ? &test->second : nullptr));
    }
    return found;
}

} // namespace rocm_dmabuf::info
