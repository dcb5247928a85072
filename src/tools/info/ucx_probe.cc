// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/ucx_probe.h"

#include "tools/info/child.h"
#include "tools/info/plugin_file.h"
#include "tools/info/ucx_library.h"
#include "uct/abi/adapters.h"
#include "util/error.h"

#include <cstdio>
#include <cstdlib>
#include <filesystem>

namespace rocm_dmabuf::info {

namespace {

constexpr const char *domain_prefix = "rocm_dmabuf";
constexpr size_t longest_setting = 64 * 1024;

words describe_context(const ucx_library &ucx, ucp_context_h context)
{
    char *text = nullptr;
    size_t size = 0;
    FILE *stream = ::open_memstream(&text, &size);
    if (stream == nullptr) {
        throw errno_error("open_memstream");
    }
    ucx.ucp_context_print_info(context, stream);
    std::fclose(stream);
    const std::unique_ptr<char, void (*)(void *)> owner(text, std::free);
    return split(text, "\n");
}

/// The loaded library whose file name starts with `prefix`; empty if none.
std::string loaded_library(const std::string &prefix)
{
    const words files = loaded_files(prefix);
    return files.empty()
               ? ""
               : std::filesystem::absolute(files.front()).lexically_normal();
}

void send_global_setting(const ucx_library &ucx, const char *name,
                         const send_result &send)
{
    std::vector<char> value(longest_setting);
    if (ucx.ucs_global_opts_get_value(name, value.data(), value.size() - 1) ==
        UCS_OK) {
        send(name, value.data());
    }
}

/// Has UCX's parser look up a setting, so that ucx.conf counts.
void send_module_setting(const ucx_library &ucx, const char *name,
                         const send_result &send)
{
    ucs_config_parser_t as_text{};
    as_text.read = [](const char *text, void *value, const void *) {
        *static_cast<std::string *>(value) = text;
        return 1;
    };
    as_text.release = [](void *, const void *) {};
    uct::abi::config_table fields({{name, "", "", 0, as_text}});
    ucs_config_global_list_entry_t table = {
        name, "", fields.fields(), sizeof(std::string), {}, 0};

    std::string value;
    ucx.check(ucx.ucs_config_parser_fill_opts(&value, &table, "UCX_", 0),
              std::string("cannot read UCX_") + name);
    send(name, value);
}

void send_settings(const ucx_library &ucx, const send_result &send)
{
    send_global_setting(ucx, "PLUGIN_PATH", send);
    send_global_setting(ucx, "MODULES", send);
    // The plugin decides in the same way.
    try {
        const shared_library scope = shared_library::global();
        uct::ucx = uct::abi::binding(scope);
        uct::abi::ucx_layout = uct::abi::observe_layout(scope, uct::ucx);
    } catch (const error &failure) {
        send("refusal", failure.what());
        return;
    }
    for (const char *name :
         {"TLS", "IB_GPU_DIRECT_RDMA", "ROCM_COPY_DMABUF", "ROCM_DMABUF_ENABLE",
          "ROCM_DMABUF_ROCR_LIBRARY"}) {
        send_module_setting(ucx, name, send);
    }
}

/// Asking for the components is what makes UCX load its modules.
void probe_modules(const ucx_library &ucx, const send_result &send)
{
    uct_component_h *list = nullptr;
    unsigned count = 0;
    ucx.check(ucx.uct_query_components(&list, &count), "uct_query_components");
    ucx.uct_release_component_list(list);
    send("loaded_plugin", loaded_library("libuct_rocmdmabuf.so"));
    send("verbs_library", loaded_library("libibverbs.so"));
}

/// UCP has no query for what it selected, but prints it in lines such as
///   #        md 2  :  component 0  rocm_dmabuf
///   #  resource 5  :  md 2  dev 4  flags -- rocm_copy/rocm_cpy
void probe_resources(const ucx_library &ucx, ucp_context_h context,
                     const send_result &send)
{
    words plugin_mds;
    words transports;
    words ports;
    for (const std::string &line : describe_context(ucx, context)) {
        const words fields = split(line, "# ");
        if (fields.size() < 6) {
            continue;
        }
        const words last = split(fields.back(), "/");
        if (fields[0] == "md" && fields.back().rfind(domain_prefix, 0) == 0) {
            plugin_mds.push_back(fields[1]);
        } else if (fields[0] == "resource" && last.size() == 2) {
            const bool ours = contains(plugin_mds, fields[4]);
            words &list = ours ? transports : ports;
            const std::string &name = ours ? last.front() : last.back();
            if (!contains(list, name)) {
                list.push_back(name);
            }
        }
    }
    send("transports", join(transports, ","));
    send("ports", join(ports, ","));
}

void probe(const send_result &send)
{
    ucx_library ucx;
    send("version", ucx.version);
    send("library", ucx.file);
    ucx.bind();
    send_settings(ucx, send);
    probe_modules(ucx, send);
    probe_resources(ucx, ucx.start(ucx.read_config().get()).get(), send);
}

/// UCX hides why it could not load a module, so ask the dynamic loader.
/// https://github.com/openucx/ucx/blob/v1.22.0/src/ucs/sys/module.c#L265
std::string try_loading(const std::string &plugin_file)
{
    return run_in_child([&](const send_result &) {
               const ucx_library ucx;
               shared_library::open({plugin_file}, RTLD_LAZY);
           })
        .failure;
}

} // namespace

std::string ucx_facts::series() const
{
    return version.substr(0, version.rfind('.'));
}

words ucx_facts::ports_of(const std::string &nic_name) const
{
    words matching;
    for (const std::string &port : ports) {
        if (port.rfind(nic_name + ":", 0) == 0) {
            matching.push_back(port);
        }
    }
    return matching;
}

ucx_facts probe_ucx(const std::string &plugin_file)
{
    const child_outcome outcome = run_in_child(probe);
    const auto setting = [&](const std::string &name, const char *usual = "") {
        const std::string value = outcome.results.count(name) != 0
                                      ? outcome.result(name)
                                      : environment(("UCX_" + name).c_str());
        return value.empty() ? usual : value;
    };

    ucx_facts facts;
    facts.version = outcome.result("version");
    facts.library = outcome.result("library");
    facts.verbs_library = outcome.result("verbs_library");
    facts.failure = outcome.failure;
    facts.messages = outcome.messages;
    facts.refusal = outcome.result("refusal");
    facts.has_plugin_path = outcome.results.count("PLUGIN_PATH") != 0;
    facts.plugin_path = setting("PLUGIN_PATH");
    facts.modules = setting("MODULES", "all");
    facts.tls = setting("TLS", "all");
    facts.gpu_direct_rdma = setting("IB_GPU_DIRECT_RDMA");
    facts.dmabuf = setting("ROCM_COPY_DMABUF");
    facts.enable = setting("ROCM_DMABUF_ENABLE");
    facts.rocr_library = setting("ROCM_DMABUF_ROCR_LIBRARY");
    facts.preload = environment("LD_PRELOAD");
    facts.loaded_plugin = outcome.result("loaded_plugin");
    facts.plugin_transports = split(outcome.result("transports"), ",");
    facts.ports = split(outcome.result("ports"), ",");
    if (facts.loaded_plugin.empty() && !plugin_file.empty() &&
        facts.is_supported()) {
        facts.load_error = try_loading(plugin_file);
    }
    return facts;
}

} // namespace rocm_dmabuf::info
