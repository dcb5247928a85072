// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/ucx_library.h"

#include "tools/info/words.h"
#include "uct/abi/version.h"
#include "util/relocatable.h"

#include <unistd.h>

#include <stdexcept>

namespace rocm_dmabuf::info {

namespace {

constexpr const char *soname = "libucp.so.0";

std::string choose_library()
{
    words folders = split(environment("LD_LIBRARY_PATH"), ":;");
    folders.push_back(relocatable(UCX_RUNDIR));
    for (const std::string &folder : folders) {
        std::string file = folder + "/" + soname;
        if (::access(file.c_str(), F_OK) == 0) {
            return file;
        }
    }
    return soname;
}

} // namespace

ucx_library::ucx_library()
{
    // Global, as in a program that is linked with UCX.
    const shared_library libucp =
        shared_library::open({choose_library()}, RTLD_LAZY | RTLD_GLOBAL);
    version = uct::abi::version_of(libucp).text();
    file = path_holding(libucp.find("ucp_init_version"));
}

void ucx_library::bind()
{
    // A preloaded plugin stands in for uct_query_components.
    const shared_library scope = shared_library::global();
#define UCX_RESOLVE(name) scope.require(#name, name);
    UCX_FUNCTIONS(UCX_RESOLVE)
#undef UCX_RESOLVE
}

void ucx_library::check(ucs_status_t status, const std::string &what) const
{
    if (status != UCS_OK) {
        throw std::runtime_error(what + ": " + ucs_status_string(status));
    }
}

ucx_owner<ucp_config_t *> ucx_library::read_config(
    const std::map<std::string, std::string> &replaced) const
{
    ucp_config_t *read = nullptr;
    check(ucp_config_read(nullptr, nullptr, &read), "ucp_config_read");
    ucx_owner<ucp_config_t *> config(read, ucp_config_release);
    for (const auto &[name, value] : replaced) {
        check(ucp_config_modify(read, name.c_str(), value.c_str()),
              "cannot set UCX_" + name);
    }
    return config;
}

ucx_owner<ucp_context_h> ucx_library::start(const ucp_config_t *config) const
{
    ucp_params_t params{};
    params.field_mask = UCP_PARAM_FIELD_FEATURES;
    params.features = UCP_FEATURE_TAG;
    ucp_context_h context = nullptr;
    // Asking for the headers' version would make an older UCX warn.
    check(ucp_init_version(UCP_API_MAJOR, uct::abi::oldest_minor, &params,
                           config, &context),
          "ucp_init");
    return {context, ucp_cleanup};
}

} // namespace rocm_dmabuf::info
