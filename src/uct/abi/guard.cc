// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/abi/guard.h"

#include "uct/abi/symbols.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <vector>

namespace rocm_dmabuf::uct::abi {
namespace {

using library = std::unique_ptr<void, int (*)(void *)>;

library open_loaded(const std::string &path)
{
    return {dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD), dlclose};
}

std::string file_holding(const void *symbol)
{
    Dl_info info{};
    return dladdr(symbol, &info) != 0 ? info.dli_fname : "";
}

// In the order in which they were loaded.
std::vector<std::string> loaded_files()
{
    std::vector<std::string> files;
    dl_iterate_phdr(
        [](dl_phdr_info *object, size_t, void *list) {
            static_cast<std::vector<std::string> *>(list)->emplace_back(
                object->dlpi_name);
            return 0;
        },
        &files);
    return files;
}

std::string folder_of(const std::string &path)
{
    return path.substr(0, path.rfind('/') + 1);
}

// A wheel renames libuct.so.0 to libuct-1a2b3c4d.so.0.0.0.
bool is_library(const std::string &path, const std::string &stem)
{
    const std::string name = path.substr(folder_of(path).size());
    return name.rfind(stem + ".so", 0) == 0 || name.rfind(stem + "-", 0) == 0;
}

// Only libucp states its version, and it need not be loaded.
std::optional<std::string> stated_series(const std::vector<std::string> &files,
                                         const std::string &libuct)
{
    for (const std::string &file : files) {
        if (!is_library(file, "libucp") ||
            folder_of(file) != folder_of(libuct)) {
            continue;
        }
        const library libucp = open_loaded(file);
        const auto get_version =
            reinterpret_cast<void (*)(unsigned *, unsigned *, unsigned *)>(
                libucp ? dlsym(libucp.get(), "ucp_get_version") : nullptr);
        if (get_version != nullptr) {
            unsigned major = 0;
            unsigned minor = 0;
            unsigned patch = 0;
            get_version(&major, &minor, &patch);
            return std::to_string(major) + "." + std::to_string(minor);
        }
    }
    return std::nullopt;
}

std::string series_by_symbols(const std::string &path)
{
    static constexpr std::array<std::pair<const char *, const char *>, 8>
        first_exported_by{{
            {"1.23", "uct_md_mem_elem_release"},
            {"1.22", "uct_md_mem_query_v2"},
            {"1.21", "uct_md_mem_elem_pack"},
            {"1.20", "uct_ep_get_device_ep"},
            {"1.19", "uct_rkey_unpack_v2"},
            {"1.18", "uct_iface_fill_info_str_buf"},
            {"1.17", "uct_md_base_md_query"},
            {"1.16", "uct_base_rkey_compare"},
        }};
    const library libuct = open_loaded(path);
    for (const auto &[series, symbol] : first_exported_by) {
        if (libuct && dlsym(libuct.get(), symbol) != nullptr) {
            return series;
        }
    }
    return "1.15 or older";
}

// If another UCX loaded this module, and ours came along only as its
// dependency, nobody will ever look at the lists that we register in.
std::optional<std::string> other_ucx(const std::vector<std::string> &files,
                                     const std::string &libuct)
{
    const auto module =
        std::find(files.begin(), files.end(),
                  file_holding(reinterpret_cast<void *>(find_mismatch)));
    const auto other =
        std::find_if(files.begin(), module, [](const std::string &file) {
            return is_library(file, "libuct");
        });
    if (other == module || std::find(files.begin(), module, libuct) != module) {
        return std::nullopt;
    }
    return *other;
}

} // namespace

std::string find_mismatch()
{
    const std::vector<std::string> files = loaded_files();
    const std::string libuct = file_holding(&uct_components_list);
    if (const std::optional<std::string> other = other_ucx(files, libuct)) {
        return "it is bound to a second copy of UCX, " + libuct +
               ", while the process uses " + *other +
               "; install it into that copy with rocm-dmabuf-bundle";
    }
    const std::string built = "1." + std::to_string(UCX_MINOR);
    const std::optional<std::string> stated = stated_series(files, libuct);
    const std::string running = stated ? *stated : series_by_symbols(libuct);
    if (running != built) {
        return "it was built for UCX " + built + " but loaded into UCX " +
               running + " (" + libuct + "); rebuild it with --with-ucx";
    }
    if (uct_base_iface_t_class.size > sizeof(base_iface)) {
        return "this build of UCX " + running +
               " has a larger uct_base_iface_t than any known one";
    }
    return {};
}

} // namespace rocm_dmabuf::uct::abi
