// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/print.h"

#include <iomanip>
#include <sstream>

namespace rocm_dmabuf::info {

namespace {

void print_row(std::ostream &out, const std::string &label,
               const std::string &text)
{
    out << std::setw(15) << label << ' ' << text << '\n';
}

void print_finding(std::ostream &out, const char *label,
                   const path::finding &fact)
{
    print_row(out, label, name_of(fact.value) + (": " + fact.detail));
}

void print_messages(std::ostream &out, const words &messages)
{
    for (const std::string &line : messages) {
        print_row(out, "  UCX printed", line);
    }
}

std::string plugin_state(const report &found)
{
    if (found.plugin.active) {
        return "active, with " + join(found.ucx.plugin_transports, " and ");
    }
    return found.ucx.loaded_plugin.empty() ? "not loaded"
                                           : "loaded, not in use";
}

void print_software(std::ostream &out, const report &found)
{
    const ucx_facts &ucx = found.ucx;
    print_row(out, "UCX",
              ucx.version.empty() ? "not found"
                                  : ucx.version + " (" + ucx.library + ")");
    print_messages(out, ucx.messages);

    print_row(out, "Plugin", PACKAGE_VERSION ", " + plugin_state(found));
    if (!found.plugin.plugin_file.empty()) {
        print_row(out, "  file", found.plugin.plugin_file);
    }
    print_row(out, "  setting",
              std::string("UCX_ROCM_COPY_DMABUF=") + name_of(found.wanted));

    if (found.gpus.empty()) {
        print_row(out, "ROCr", found.rocr.problem);
    } else {
        print_row(out, "ROCr",
                  found.rocr.version + " (" + found.rocr.library + ")");
        print_row(out, "  dma-buf", found.rocr.exports_dmabuf ? "yes" : "no");
    }

    print_row(out, "Kernel", found.kernel_release);
    print_finding(out, "  peer-to-peer", found.kernel.p2pdma);
    print_finding(out, "  move notify", found.kernel.move_notify);
    print_finding(out, "  pins in VRAM", found.kernel.amdgpu.pins_in_vram);
}

std::string describe_test(const nic_report &nic, const transfer_result &test)
{
    if (nic.passed(test)) {
        return "self-test passed";
    }
    return test.failure.empty() ? "self-test used " + test.path
                                : "self-test FAILED";
}

void print_nic(std::ostream &out, const report &found, const nic_report &nic)
{
    words traits = {nic.device.name};
    for (const std::string &trait :
         {nic.position.address(), nic.device.driver}) {
        if (!trait.empty()) {
            traits.push_back(trait);
        }
    }
    if (!nic.used_by_ucx) {
        traits.emplace_back("not used by UCX");
    }
    out << '\n';
    print_row(out, "NIC", join(traits, ", "));
    print_finding(out, "  dma-buf", nic.abilities.dmabuf);
    print_finding(out, "  stays in VRAM", nic.trial);
    print_finding(out, "  peermem", nic.peermem);
    if (nic.pairs.empty()) {
        return;
    }

    const path::decision &decision = nic.decision;
    print_row(out, "  reason", decision.reason);
    if (!decision.remedy.empty()) {
        print_row(out, "  remedy", decision.remedy);
    }
    if (!nic.decision.cost().empty()) {
        print_row(out, "  warning", nic.decision.cost());
    }
    for (const pair_report &pair : nic.pairs) {
        words cells = {name_of(decision.chosen),
                       std::string("PCI distance ") + name_of(pair.distance)};
        if (pair.test.has_value()) {
            cells.push_back(describe_test(nic, *pair.test));
        } else if (found.self_test_wanted) {
            cells.emplace_back("self-test not run");
        }
        print_row(out, "  to GPU " + std::to_string(pair.gpu),
                  join(cells, ", "));
    }
    print_messages(out, nic.test_messages);
}

} // namespace

std::string as_text(const report &found, const verdict &result)
{
    std::ostringstream out;
    out << std::left;
    print_software(out, found);

    out << (found.gpus.empty() ? "" : "\n");
    for (const gpu_report &gpu : found.gpus) {
        print_row(out, "GPU " + std::to_string(gpu.index),
                  join({gpu.name, gpu.pci_address, gpu.uuid}, ", "));
    }
    for (const nic_report &nic : found.nics) {
        print_nic(out, found, nic);
    }
    if (found.nics.empty()) {
        out << '\n';
        print_row(out, "NIC",
                  found.nic_problem.empty() ? "none"
                                            : "none: " + found.nic_problem);
    }

    out << '\n';
    print_row(out, "Status", name_of(result.status));
    for (const problem &trouble : result.problems) {
        print_row(out, "  problem", trouble.cause);
        print_row(out, "    remedy", trouble.remedy);
    }
    return out.str();
}

} // namespace rocm_dmabuf::info
