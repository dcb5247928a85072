// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/layout.h"
#include "tools/info/print.h"

#include <algorithm>

namespace rocm_dmabuf::info {

namespace {

struct symbol {
    const char *name;
    const char *meaning;
};

symbol symbol_of(path::pci_distance distance)
{
    switch (distance) {
    case path::pci_distance::pci_switch:
        return {"PIX", "under one PCI switch"};
    case path::pci_distance::host_bridge:
        return {"PHB", "under one host bridge"};
    case path::pci_distance::numa_node:
        return {"NODE", "in one NUMA node"};
    case path::pci_distance::system:
        return {"SYS", "across NUMA nodes"};
    case path::pci_distance::unknown:
        break;
    }
    return {"?", "not on PCI"};
}

symbol symbol_of(const gpu_pair_report &pair)
{
    if (pair.from == pair.to) {
        return {"X", "the same GPU"};
    }
    switch (pair.link) {
    case rocm::gpu_link::xgmi:
        return {"XGMI", "linked by Infinity Fabric"};
    case rocm::gpu_link::pcie:
        return {"PCIE", "peer-to-peer over PCIe"};
    case rocm::gpu_link::none:
        break;
    }
    return {"-", "not linked"};
}

bool has_failed(const std::optional<transfer_result> &test)
{
    return test && !test->passed();
}

/// Explains the symbols that are in use.
class legend {
public:
    std::string cell(symbol shown, bool failed)
    {
        note(shown);
        if (failed) {
            note({"!", "did not pass the self-test"});
        }
        return shown.name + std::string(failed ? "!" : "");
    }

    std::string text() const
    {
        return entries_.empty()
                   ? ""
                   : '\n' + labelled("Legend", join(entries_, "; "));
    }

private:
    void note(symbol shown)
    {
        const std::string entry =
            shown.name + std::string(": ") + shown.meaning;
        if (!contains(entries_, entry)) {
            entries_.push_back(entry);
        }
    }

    words entries_;
};

std::string path_of(const nic_report &nic)
{
    const bool is_one = std::all_of(
        nic.pairs.begin(), nic.pairs.end(), [&](const pair_report &each) {
            return each.route == nic.decision.chosen;
        });
    return is_one ? name_of(nic.decision.chosen) : "by GPU";
}

std::string gpus_by_nics(const report &found, legend &symbols)
{
    std::vector<words> rows = {{""}};
    words paths = {"Path"};
    for (const nic_report &nic : found.nics) {
        rows[0].push_back(numbered("NIC", {unsigned(paths.size() - 1)}));
        const bool is_idle = found.plugin.active && !nic.used_by_ucx;
        paths.emplace_back(!is_idle                   ? path_of(nic)
                           : nic.bytes_per_second > 0 ? "unused"
                                                      : "down");
    }
    rows[0].emplace_back("Nearest");
    for (const gpu_group &group : found.groups) {
        words &row = rows.emplace_back(1, numbered("GPU", group.members));
        for (const nic_report &nic : found.nics) {
            bool failed = false;
            for (const unsigned member : group.members) {
                failed |= has_failed(nic.pairs[member].test);
            }
            row.push_back(symbols.cell(
                symbol_of(nic.pairs[group.first()].distance), failed));
        }
        row.push_back(found.gpus[group.first()].nearest_nic);
    }
    rows.push_back(paths);
    return table(rows);
}

std::string gpus_by_gpus(const report &found, legend &symbols)
{
    std::vector<words> rows = {{""}};
    auto pair = found.gpu_pairs.begin();
    for (const gpu_group &group : found.groups) {
        rows[0].push_back(numbered("GPU", group.members));
        words row = {rows[0].back()};
        for (; pair != found.gpu_pairs.end() && pair->from == group.first();
             ++pair) {
            row.push_back(
                symbols.cell(symbol_of(*pair), has_failed(pair->test)));
        }
        row.push_back(found.gpus[group.first()].pci_address);
        rows.push_back(row);
    }
    rows[0].emplace_back("PCI");
    return table(rows);
}

} // namespace

std::string matrices(const report &found)
{
    if (found.groups.empty()) {
        return {};
    }
    legend symbols;
    std::string text = found.nics.empty() ? "" : gpus_by_nics(found, symbols);
    text += gpus_by_gpus(found, symbols);
    return text + symbols.text();
}

} // namespace rocm_dmabuf::info
