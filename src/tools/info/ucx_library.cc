// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/ucx_library.h"

#include "tools/info/ucx_log.h"
#include "uct/abi/version.h"
#include "util/relocatable.h"

#include <fnmatch.h>
#include <unistd.h>

#include <filesystem>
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

shared_library open(const std::string &file)
{
    // Global, as in a program that is linked with UCX.
    return shared_library::open({file}, RTLD_LAZY | RTLD_GLOBAL);
}

shared_library open_bundled(const std::string &folder, const char *pattern)
{
    const std::string file = find_in_bundle(folder, pattern);
    if (file.empty()) {
        throw std::runtime_error("there is no " + folder + "/" + pattern);
    }
    return open(file);
}

} // namespace

std::string find_in_bundle(const std::string &folder, const char *pattern)
{
    namespace fs = std::filesystem;
    std::error_code ignored;
    for (const fs::path &file : fs::directory_iterator(folder, ignored)) {
        if (::fnmatch(pattern, file.filename().c_str(), 0) == 0) {
            return fs::absolute(file);
        }
    }
    return {};
}

ucx_library::ucx_library(const std::string &bundle, const send_result &send)
{
    // A bundle's libucp may bring the plugin along, which logs as it loads.
    watch_log(bundle.empty() ? open(choose_library())
                             : open_bundled(bundle, "libucs-*.so*"),
              send);
    const shared_library libucp = bundle.empty()
                                      ? open(choose_library())
                                      : open_bundled(bundle, "libucp-*.so*");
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

} // namespace rocm_dmabuf::info
