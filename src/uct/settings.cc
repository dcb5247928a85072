// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/settings.h"

#include "uct/abi/adapters.h"
#include "uct/status.h"

#include <atomic>
#include <list>

namespace rocm_dmabuf::uct {
namespace {

const char *hook_names[] = {"auto", "table", "reloc", nullptr};

/// UCX's macros for the types of settings name its functions, which here are
/// the members that are bound to them.
struct value_types : abi::binding {
    ucs_config_parser_t boolean = UCS_CONFIG_TYPE_BOOL;
    ucs_config_parser_t bytes = UCS_CONFIG_TYPE_MEMUNITS;
    ucs_config_parser_t count = UCS_CONFIG_TYPE_UINT;
    ucs_config_parser_t limit = UCS_CONFIG_TYPE_ULUNITS;
    ucs_config_parser_t ternary = UCS_CONFIG_TYPE_TERNARY;
    ucs_config_parser_t ternary_or_auto = UCS_CONFIG_TYPE_TERNARY_AUTO;
    ucs_config_parser_t text = UCS_CONFIG_TYPE_STRING;
    ucs_config_parser_t time = UCS_CONFIG_TYPE_TIME;
    ucs_config_parser_t hook = UCS_CONFIG_TYPE_ENUM(hook_names);
    ucs_config_parser_t common = UCS_CONFIG_TYPE_TABLE(uct_iface_config_table);
};

const value_types &type()
{
    static const value_types types{ucx};
    return types;
}

// Never freed, since UCX may read its settings during exit.
ucs_config_field_t *lasting(std::initializer_list<ucs_config_field_t> fields)
{
    static auto *const tables = new std::list<abi::config_table>;
    return tables->emplace_back(fields).fields();
}

struct raw_module_settings {
    int enable;
    unsigned hooks;
    char *rocr_library;
    int nearest_nic;
    ucs_ternary_auto_value_t spans;
    int own_ipc;
    char *socket_folder;
};

span_mode span_mode_of(ucs_ternary_auto_value_t setting)
{
    if (setting == UCS_YES) {
        return span_mode::yes;
    }
    return setting == UCS_NO ? span_mode::no : span_mode::automatic;
}

// If UCX saw a bad value it would leave the whole domain out, and then take
// GPU memory for host memory.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/core/ucp_context.c#L1600
int parse_dmabuf(const char *text, void *value, const void *argument)
{
    if (on_settings_read != nullptr) {
        on_settings_read();
    }
    if (ucx.ucs_config_sscanf_ternary(text, value, argument) == 0) {
        static std::atomic<bool> reported{false};
        if (!reported.exchange(true)) {
            PLUGIN_LOG(UCS_LOG_LEVEL_ERROR,
                       "UCX_ROCM_COPY_DMABUF must be try, yes or no, not "
                       "'%s'; using try",
                       text);
        }
        *static_cast<ucs_ternary_auto_value_t *>(value) = UCS_TRY;
    }
    return 1;
}

ucs_config_parser_t dmabuf_parser()
{
    ucs_config_parser_t parser = type().ternary;
    parser.read = parse_dmabuf;
    return parser;
}

ucs_config_field_t ignored(const char *name, const char *value, size_t slot)
{
    return {name, value,
            "Ignored: UCP's registration cache serves this domain. Accepted\n"
            "because UCX's own ROCm module has it.",
            offsetof(domain_settings, ignored) + slot * sizeof(char *),
            type().text};
}

// Every transport's settings start with a transport_settings.
ucs_config_field_t common_fields()
{
    return {"", "", nullptr, offsetof(transport_settings, common),
            type().common};
}

ucs_config_field_t latency_field()
{
    return {"LAT", "5us",
            "Time that a copy engine takes to start and finish a copy, for\n"
            "UCP's choice of protocol.",
            offsetof(transport_settings, latency), type().time};
}

ucs_config_field_t signals_field()
{
    return {
        "SIGPOOL_MAX_ELEMS", "1024",
        "Most copies or batches that an interface has on the engines at once.\n"
        "Further ones wait their turn.",
        offsetof(transport_settings, max_signals), type().count};
}

ucs_config_field_t batch_field()
{
    return {
        "BATCH_COPIES", "auto",
        "Whether small copies that find the engine busy go to it together:\n"
        " auto - unless ROCr's settings or the GPU's model speak against it.\n"
        " yes  - whenever ROCr accepts them.\n"
        " no   - never. Adjoining ones are still merged.",
        offsetof(transport_settings, batch_copies), type().ternary_or_auto};
}

// One of UCX's own settings. It is read as text, so that only UCX reports a bad
// value.
std::string text_of(const char *name, const char *usual)
{
    char *value = nullptr;
    abi::config_table fields{{name, usual, "", 0, type().text}};
    ucs_config_global_list_entry_t table{
        "UCP", nullptr, fields.fields(), sizeof(value), {}, 0};
    if (ucx.ucs_config_parser_fill_opts(static_cast<void *>(&value), &table,
                                        UCS_DEFAULT_ENV_PREFIX, 1) != UCS_OK) {
        return usual;
    }
    std::string text = value;
    ucx.ucs_config_parser_release_opts(static_cast<void *>(&value),
                                       table.table);
    return text;
}

bool is_on(const char *name, const char *usual)
{
    ucs_ternary_auto_value_t value = UCS_NO;
    ucx.ucs_config_sscanf_ternary(text_of(name, usual).c_str(), &value,
                                  nullptr);
    return value != UCS_NO;
}

bool is_infinite(const char *name)
{
    return strcasecmp(text_of(name, "inf").c_str(), "inf") == 0;
}

} // namespace

void (*on_settings_read)() = nullptr;

ucs_config_global_list_entry_t &module_table()
{
    static ucs_config_field_t *const fields = lasting(
        {{"ENABLE", "y", "With no, UCX behaves as if the plugin were absent.",
          offsetof(raw_module_settings, enable), type().boolean},
         {"HOOKS", "auto",
          "How the plugin sees ROCr's allocations:\n"
          " table - in ROCr's dispatch tables, which catches every caller.\n"
          " reloc - in the callers' relocations, which misses those that use "
          "dlsym.\n"
          " auto  - table if this build of ROCr allows, else reloc.",
          offsetof(raw_module_settings, hooks), type().hook},
         {"ROCR_LIBRARY", "",
          "The ROCr library that the application uses, if the plugin cannot\n"
          "find it by its usual name.",
          offsetof(raw_module_settings, rocr_library), type().text},
         {"NEAREST_NIC", "y",
          "Whether a GPU's transfers take the NICs that are nearest to it.\n"
          "With no, UCP's own ratings choose.",
          offsetof(raw_module_settings, nearest_nic), type().boolean},
         {"SPANS", "auto",
          "Whether a NIC takes a range of several buffers, or a buffer above\n"
          "its largest region, piece by piece:\n"
          " auto - yes, and a peer that lacks this plugin has it staged.\n"
          " yes  - always. Such a peer gets an error.\n"
          " no   - never. It is staged through host memory.",
          offsetof(raw_module_settings, spans), type().ternary_or_auto},
         {"IPC", "y",
          "With no, UCX's own rocm_ipc stays in place of the plugin's, for a "
          "job\n"
          "in which some ranks do not have the plugin yet.",
          offsetof(raw_module_settings, own_ipc), type().boolean},
         {"SOCKET_DIR", usual_socket_folder,
          "The folder in which rocm_ipc meets processes of other network\n"
          "namespaces. If it is empty, they are not reached.",
          offsetof(raw_module_settings, socket_folder), type().text}});
    static ucs_config_global_list_entry_t table{"ROCm dma-buf plugin",
                                                "ROCM_DMABUF_",
                                                fields,
                                                sizeof(raw_module_settings),
                                                {},
                                                0};
    return table;
}

ucs_config_global_list_entry_t domain_table()
{
    static ucs_config_field_t *const fields = lasting(
        {{"DMABUF", "try",
          "Whether NICs register GPU memory through dma-buf:\n"
          " try - unless that is known not to work, or to leave VRAM.\n"
          " yes - whatever the kernel's configuration says.\n"
          " no  - never. Peermem is next, then staging through host memory.",
          offsetof(domain_settings, dmabuf), dmabuf_parser()},
         ignored("RCACHE", "try", 0),
         ignored("RCACHE_MEM_PRIO", "1000", 1),
         ignored("RCACHE_OVERHEAD", "auto", 2),
         ignored("RCACHE_MAX_REGIONS", "inf", 3),
         ignored("RCACHE_MAX_SIZE", "inf", 4),
         ignored("RCACHE_MAX_UNRELEASED", "inf", 5),
         ignored("RCACHE_PURGE_ON_FORK", "y", 6),
         ignored("RCACHE_ADDR_ALIGN", "64", 7)});
    return {"ROCm dma-buf memory domain", "ROCM_COPY_", fields,
            sizeof(domain_settings),      {},           0};
}

ucs_config_global_list_entry_t ipc_domain_table()
{
    static ucs_config_field_t *const fields = lasting({});
    return {"ROCm dma-buf IPC memory domain", "ROCM_IPC_MD_", fields, 1, {}, 0};
}

ucs_config_global_list_entry_t copy_table()
{
    static ucs_config_field_t *const fields = lasting(
        {common_fields(),
         latency_field(),
         signals_field(),
         batch_field(),
         {"D2H_THRESH", "256",
          "Largest copy from the GPU that the CPU makes itself, where it can.",
          offsetof(copy_settings, d2h_thresh), type().bytes},
         {"H2D_THRESH", "1m",
          "Largest copy to the GPU that the CPU makes itself, where it can.",
          offsetof(copy_settings, h2d_thresh), type().bytes},
         {"ENABLE_ASYNC_ZCOPY", "y",
          "With no, a zero-copy operation returns only when it is complete.",
          offsetof(copy_settings, enable_async_zcopy), type().boolean}});
    return {"rocm_copy transport", "ROCM_COPY_", fields,
            sizeof(copy_settings), {},           0};
}

ucs_config_global_list_entry_t ipc_table()
{
    static ucs_config_field_t *const fields = lasting(
        {common_fields(),
         latency_field(),
         signals_field(),
         batch_field(),
         {"MIN_ZCOPY", "0",
          "Smallest operation. Above 0, UCP before 1.23 sends no put of any\n"
          "size through this transport.",
          offsetof(ipc_settings, min_zcopy), type().bytes},
         {"CACHE_IPC_HANDLES", "y",
          "Keep peers' buffers mapped between operations.",
          offsetof(ipc_settings, cache_handles), type().boolean},
         {"CACHE_MAX_SIZE", "4t",
          "Most bytes of peers' buffers that the process keeps mapped.",
          offsetof(ipc_settings, cache_max_size), type().bytes},
         {"CACHE_MAX_REGIONS", "auto",
          "Most buffers of peers that the process keeps mapped; auto is 16384.",
          offsetof(ipc_settings, cache_max_regions), type().limit}});
    return {"rocm_ipc transport", "ROCM_IPC_", fields,
            sizeof(ipc_settings), {},          0};
}

module_settings read_module_settings()
{
    raw_module_settings raw{};
    if (ucx.ucs_config_parser_fill_opts(&raw, &module_table(),
                                        UCS_DEFAULT_ENV_PREFIX, 1) != UCS_OK) {
        return {};
    }
    module_settings settings{
        raw.enable != 0,         static_cast<hook_method>(raw.hooks),
        raw.rocr_library,        raw.nearest_nic != 0,
        span_mode_of(raw.spans), raw.own_ipc != 0,
        raw.socket_folder};
    ucx.ucs_config_parser_release_opts(&raw, module_table().table);
    return settings;
}

bool ucp_settings::measures_from_rocm()
{
    return text_of("SELECT_DISTANCE_MD", "") == "rocm_cpy";
}

bool ucp_settings::allocates_by_old_name()
{
    return text_of("ALLOC_PRIO", "").find("rocm_cpy") != std::string::npos;
}

bool ucp_settings::cma_claims_invalidation()
{
    return is_on("CMA_MEMORY_INVALIDATE", "n");
}

bool ucp_settings::connect_all_to_all()
{
    return is_on("CONNECT_ALL_TO_ALL", "n");
}

bool ucp_settings::newer_protocols()
{
    return is_on("PROTO_ENABLE", "y");
}

bool ucp_settings::caches_without_limit()
{
    return is_on("RCACHE_ENABLE", "try") && is_infinite("RCACHE_MAX_REGIONS") &&
           is_infinite("RCACHE_MAX_SIZE");
}

bool ucp_settings::offloads_tags()
{
    return is_on("TM_ENABLE", "n") || is_on("RC_TM_ENABLE", "n") ||
           is_on("RC_MLX5_TM_ENABLE", "n") || is_on("DC_TM_ENABLE", "n") ||
           is_on("DC_MLX5_TM_ENABLE", "n");
}

bool ucp_settings::pipelines_rma()
{
    return abi::ucx_layout.mem_attr_has_flags && is_on("RMA_PPLN_ENABLE", "n");
}

} // namespace rocm_dmabuf::uct
