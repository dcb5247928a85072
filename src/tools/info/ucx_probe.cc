#include "config.h"

#include "tools/info/ucx_probe.h"

#include "tools/info/child.h"
#include "tools/info/plugin_file.h"
#include "tools/info/ucx_library.h"
#include "util/error.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>

namespace rocm_dmabuf::info {

namespace {

constexpr const char *component_name = "rocm_dmabuf";
constexpr size_t longest_setting = 64 * 1024;

/// The lines that one of UCX's print functions writes.
words lines_of(const std::function<void(FILE *)> &print)
{
    char *text = nullptr;
    size_t size = 0;
    FILE *stream = ::open_memstream(&text, &size);
    if (stream == nullptr) {
        throw errno_error("open_memstream");
    }
    print(stream);
    std::fclose(stream);
    const std::unique_ptr<char, void (*)(void *)> owner(text, std::free);
    return split(text, "\n");
}

/// The loaded library whose file name starts with `prefix`; empty if none.
std::string loaded_library(const std::string &prefix)
{
    words files;
    ::dl_iterate_phdr(
        [](dl_phdr_info *library, size_t, void *list) {
            static_cast<words *>(list)->emplace_back(library->dlpi_name);
            return 0;
        },
        &files);
    for (const std::string &file : files) {
        if (file.find("/" + prefix) != std::string::npos) {
            return std::filesystem::absolute(file).lexically_normal();
        }
    }
    return "";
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

void send_dmabuf_setting(const ucx_library &ucx, uct_component_h component,
                         const send_result &send)
{
    uct_md_config_t *read = nullptr;
    ucx.check(ucx.uct_md_config_read(component, nullptr, nullptr, &read),
              "cannot read the plugin's settings");
    const ucx_owner<void *> config(read, ucx.uct_config_release);
    std::vector<char> value(longest_setting);
    ucx.check(
        ucx.uct_config_get(read, "DMABUF", value.data(), value.size() - 1),
        "cannot read UCX_ROCM_COPY_DMABUF");
    send("DMABUF", value.data());
}

/// Asking for the components is what makes UCX load its modules.
void probe_components(const ucx_library &ucx, const send_result &send)
{
    uct_component_h *list = nullptr;
    unsigned count = 0;
    ucx.check(ucx.uct_query_components(&list, &count), "uct_query_components");
    const ucx_owner<uct_component_h *> owner(list,
                                             ucx.uct_release_component_list);
    send("loaded_plugin", loaded_library("libuct_rocmdmabuf.so"));
    send("verbs_library", loaded_library("libibverbs.so"));
    for (unsigned i = 0; i < count; ++i) {
        uct_component_attr_t attr{};
        attr.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME;
        if (ucx.uct_component_query(list[i], &attr) == UCS_OK &&
            std::strcmp(attr.name, component_name) == 0) {
            send_dmabuf_setting(ucx, list[i], send);
        }
    }
}

/// UCP has no query for what it selected, but prints it in lines such as
///   #        md 2  :  component 0  rocm_dmabuf
///   #  resource 5  :  md 2  dev 4  flags -- rocm_copy/rocm_cpy
void probe_resources(const ucx_library &ucx, ucp_context_h context,
                     const send_result &send)
{
    std::string plugin_md;
    words transports;
    words ports;
    for (const std::string &line : lines_of([&](FILE *stream) {
             ucx.ucp_context_print_info(context, stream);
         })) {
        const words fields = split(line, "# ");
        if (fields.size() < 6) {
            continue;
        }
        const words last = split(fields.back(), "/");
        if (fields[0] == "md" && fields.back() == component_name) {
            plugin_md = fields[1];
        } else if (fields[0] == "resource" && last.size() == 2) {
            const bool ours = fields[4] == plugin_md;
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
    send_global_setting(ucx, "PLUGIN_PATH", send);
    send_global_setting(ucx, "MODULES", send);

    const auto config = ucx.read_config();
    const std::string tls = "UCX_TLS=";
    for (const std::string &line : lines_of([&](FILE *stream) {
             ucx.ucp_config_print(config.get(), stream, "",
                                  UCS_CONFIG_PRINT_CONFIG);
         })) {
        if (line.compare(0, tls.size(), tls) == 0) {
            send("TLS", line.substr(tls.size()));
        }
    }
    probe_components(ucx, send);
    probe_resources(ucx, ucx.start(config.get()).get(), send);
}

/// UCX hides why it could not load a module, so ask the dynamic loader.
std::string try_loading(const std::string &plugin_file)
{
    return run_in_child([&](const send_result &) {
               const ucx_library ucx;
               if (::dlopen(plugin_file.c_str(), RTLD_LAZY) == nullptr) {
                   throw std::runtime_error(::dlerror());
               }
           })
        .failure;
}

} // namespace

std::string ucx_facts::series() const
{
    return version.substr(0, version.find('.', version.find('.') + 1));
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
    const auto setting = [&](const char *key, const std::string &otherwise) {
        return outcome.results.count(key) != 0 ? outcome.result(key)
                                               : otherwise;
    };

    ucx_facts facts;
    facts.version = outcome.result("version");
    facts.library = outcome.result("library");
    facts.verbs_library = outcome.result("verbs_library");
    facts.failure = outcome.failure;
    facts.messages = outcome.messages;
    facts.plugin_path = setting("PLUGIN_PATH", environment("UCX_PLUGIN_PATH"));
    facts.modules = setting("MODULES", facts.modules);
    facts.tls = setting("TLS", facts.tls);
    facts.dmabuf = setting("DMABUF", environment("UCX_ROCM_COPY_DMABUF"));
    facts.enable = environment("UCX_ROCM_DMABUF_ENABLE");
    facts.rocr_library = environment("UCX_ROCM_DMABUF_ROCR_LIBRARY");
    facts.preload = environment("LD_PRELOAD");
    facts.loaded_plugin = outcome.result("loaded_plugin");
    facts.plugin_transports = split(outcome.result("transports"), ",");
    facts.ports = split(outcome.result("ports"), ",");
    if (facts.loaded_plugin.empty() && !plugin_file.empty() &&
        facts.series() == UCX_SERIES) {
        facts.load_error = try_loading(plugin_file);
    }
    return facts;
}

} // namespace rocm_dmabuf::info
