// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/print.h"

#include "tools/info/json_writer.h"
#include "tools/info/test_buffer.h"

namespace rocm_dmabuf::info {

namespace {

/// Raise it when a member goes or changes its meaning; not when one is added.
constexpr unsigned schema_version = 1;

void write_words(json_writer &json, const words &list)
{
    json.array(list, [&](const std::string &word) { json.string(word); });
}

void write_finding(json_writer &json, const path::finding &fact)
{
    json.object([&] {
        json.key("answer").string(name_of(fact.value));
        json.key("detail").string(fact.detail);
    });
}

void write_problems(json_writer &json, const std::vector<problem> &problems)
{
    json.array(problems, [&](const problem &item) {
        json.object([&] {
            json.key("code").string(item.code);
            json.key("cause").string(item.subject.empty()
                                         ? item.cause
                                         : item.subject + ": " + item.cause);
            json.key("remedy").string(item.remedy);
        });
    });
}

void write_test(json_writer &json, const std::optional<transfer_result> &test)
{
    if (!test.has_value()) {
        json.null();
        return;
    }
    json.object([&] {
        json.key("passed").boolean(test->passed());
        json.key("path").string_or_null(test->path);
        json.key("bytes").number(message_size);
        json.key("error").string_or_null(test->failure);
    });
}

void write_software(json_writer &json, const report &found)
{
    json.key("ucx").object([&] {
        json.key("version").string_or_null(found.ucx.version);
        json.key("library").string_or_null(found.ucx.library);
        write_words(json.key("messages"), found.ucx.messages);
        json.key("bundle").string_or_null(found.ucx.bundle);
    });
    json.key("plugin").object([&] {
        json.key("version").string(PACKAGE_VERSION);
        // Scripts compare it with the version of UCX, to find a mismatch.
        json.key("built_for_ucx")
            .string(found.ucx.is_supported() ? found.ucx.series() : UCX_SERIES);
        json.key("file").string_or_null(found.plugin.plugin_file);
        json.key("loaded").boolean(!found.ucx.loaded_plugin.empty());
        json.key("active").boolean(found.plugin.active);
        write_words(json.key("transports"), found.ucx.plugin_transports);
        json.key("dmabuf_mode").string(name_of(found.wanted));
    });
    json.key("rocr").object([&] {
        json.key("version").string_or_null(found.rocr.version);
        json.key("library").string_or_null(found.rocr.library);
        json.key("exports_dmabuf").boolean(found.rocr.exports_dmabuf);
    });
    json.key("kernel").object([&] {
        json.key("release").string(found.kernel_release);
        write_finding(json.key("p2pdma"), found.kernel.p2pdma);
        write_finding(json.key("move_notify"), found.kernel.move_notify);
        const path::amdgpu_evidence &amdgpu = found.kernel.amdgpu;
        write_finding(json.key("pins_in_vram"), amdgpu.pins_in_vram);
        json.key("amdgpu_dkms").string_or_null(amdgpu.dkms_version);
        write_finding(json.key("dmabuf_counts_twice"),
                      amdgpu.dmabuf_counts_twice);
        write_finding(json.key("peermem_counts_twice"),
                      amdgpu.peermem_counts_twice);
    });
}

void write_patch(json_writer &json, const patch_report &patch)
{
    json.object([&] {
        json.key("name").string(patch.name);
        json.key("state").string(patch.state);
        json.key("reason").string(patch.reason);
        json.key("buys").string(patch.buys);
    });
}

void write_gpu(json_writer &json, const gpu_report &gpu)
{
    json.object([&] {
        json.key("index").number(gpu.index);
        json.key("name").string(gpu.name);
        json.key("uuid").string(gpu.uuid);
        json.key("pci").string(gpu.pci_address);
        json.key("nearest_nic").string_or_null(gpu.nearest_nic);
    });
}

void write_nic(json_writer &json, const nic_report &nic)
{
    json.object([&] {
        json.key("name").string(nic.device.name);
        json.key("driver").string_or_null(nic.device.driver);
        json.key("pci").string_or_null(nic.position.address());
        json.key("used_by_ucx").boolean(nic.used_by_ucx);
        write_finding(json.key("dmabuf"), nic.abilities.dmabuf);
        write_finding(json.key("pins"), nic.abilities.pins);
        write_finding(json.key("peermem"), nic.peermem);
        write_finding(json.key("stays_in_vram"), nic.trial);
        write_words(json.key("self_test_messages"), nic.test_messages);
        json.key("port_active").boolean(nic.bytes_per_second > 0);
        write_test(json.key("span_self_test"), nic.span_test);
    });
}

void write_pair(json_writer &json, const nic_report &nic,
                const pair_report &pair)
{
    json.object([&] {
        json.key("gpu").number(pair.gpu);
        json.key("nic").string(nic.device.name);
        json.key("distance").string(name_of(pair.distance));
        json.key("path").string(name_of(pair.route));
        json.key("reason").string(pair.route == nic.decision.chosen
                                      ? nic.decision.reason
                                      : nic.trial.detail);
        json.key("remedy").string_or_null(nic.decision.remedy);
        json.key("vram_cost")
            .string_or_null(nic.decision.cost().warning(nic.device.name));
        write_test(json.key("self_test"), pair.test);
    });
}

const char *link_name(const gpu_pair_report &pair)
{
    if (pair.from == pair.to) {
        return "self";
    }
    if (pair.link == rocm::gpu_link::none) {
        return "none";
    }
    return pair.link == rocm::gpu_link::xgmi ? "xgmi" : "pcie";
}

void write_gpu_pair(json_writer &json, const gpu_pair_report &pair)
{
    json.object([&] {
        json.key("from").number(pair.from);
        json.key("to").number(pair.to);
        json.key("link").string(link_name(pair));
        write_test(json.key("self_test"), pair.test);
    });
}

} // namespace

std::string as_json(const report &found, const verdict &result)
{
    json_writer json;
    json.object([&] {
        json.key("schema").number(schema_version);
        json.key("status").string(name_of(result.status));
        write_problems(json.key("problems"), result.problems);
        write_software(json, found);
        json.key("gpus").array(
            found.gpus, [&](const gpu_report &gpu) { write_gpu(json, gpu); });
        json.key("nics").array(
            found.nics, [&](const nic_report &nic) { write_nic(json, nic); });
        json.key("pairs").array(found.nics, [&](const nic_report &nic) {
            for (const pair_report &pair : nic.pairs) {
                write_pair(json, nic, pair);
            }
        });
        json.key("gpu_pairs")
            .array(found.gpu_pairs, [&](const gpu_pair_report &pair) {
                write_gpu_pair(json, pair);
            });
        write_problems(json.key("warnings"), result.warnings);
        write_words(json.key("not_verified"), result.not_verified);
        json.key("self_test_transfers").number(found.transfers().size());
        json.key("patches").array(
            found.ucx.told.patches,
            [&](const patch_report &patch) { write_patch(json, patch); });
    });
    return json.text() + '\n';
}

} // namespace rocm_dmabuf::info
