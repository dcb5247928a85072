// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/base/settings.h"

#include "uct/abi/adapters.h"

namespace rocm_dmabuf::uct {
namespace {

// One of UCX's own settings. It is read as text, so that only UCX reports a bad
// value.
std::string text_of(const char *name, const char *usual)
{
    char *value = nullptr;
    abi::config_table fields({{name, usual, "", 0, abi::text_parser()}});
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

} // namespace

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

bool ucp_settings::newer_protocols()
{
    return is_on("PROTO_ENABLE", "y");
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

bool ucp_settings::selects_nic(const std::string &name)
{
    std::string list = text_of("NET_DEVICES", "all");
    const bool excludes = list[0] == '^';
    list = "," + list.substr(excludes ? 1 : 0) + ",";
    const auto has = [&](const std::string &start) {
        return list.find("," + start) != std::string::npos;
    };
    return (has("all,") || has(name + ":") || has(name + ",")) != excludes;
}

} // namespace rocm_dmabuf::uct
