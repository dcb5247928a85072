// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/launcher/environment.h"

#include "sim/machine/machine.h"
#include "sim/machine/parse.h"
#include "util/relocatable.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

namespace rocm_dmabuf::sim {
namespace {

namespace fs = std::filesystem;

constexpr const char *library_name = "librocm_dmabuf_sim.so";

std::string variable(const char *name)
{
    const char *value = getenv(name);
    return value == nullptr ? "" : value;
}

/// Looks in the build tree, then in an installation that may have been moved.
std::string find_library()
{
    const fs::path own = fs::read_symlink("/proc/self/exe").parent_path();
    const fs::path installed = relocatable(SIM_LIBDIR);
    const fs::path programs = relocatable(SIM_BINDIR);
    for (const fs::path &directory :
         {own, own / installed.lexically_relative(programs), installed}) {
        std::string path = (directory / library_name).lexically_normal();
        if (access(path.c_str(), R_OK) != 0) {
            continue;
        }
        if (path.find_first_of(" :") != std::string::npos) {
            throw std::runtime_error("LD_PRELOAD cannot name " + path +
                                     ": it has a space or a colon");
        }
        return path;
    }
    throw std::runtime_error(std::string("cannot find ") + library_name +
                             " in " + installed.string());
}

/// The simulator stands for the kernel, so it goes last.
std::string preload_list()
{
    std::string inherited = variable("LD_PRELOAD");
    std::replace(inherited.begin(), inherited.end(), ' ', ':');
    std::string list;
    for (const std::string_view library : split(inherited, ':')) {
        if (!library.empty() && fs::path(library).filename() != library_name) {
            list.append(library).push_back(':');
        }
    }
    return list + find_library();
}

} // namespace

void prepare_environment(const std::string &machine_directory)
{
    setenv(machine_variable, machine_directory.c_str(), 1);
    setenv("LD_PRELOAD", preload_list().c_str(), 1);

    // AddressSanitizer refuses to start behind any preloaded library, although
    // only one that replaces malloc would disturb it.
    const std::string any_order = "verify_asan_link_order=0";
    const std::string inherited = variable("ASAN_OPTIONS");
    if (!starts_with(inherited, any_order)) {
        setenv("ASAN_OPTIONS", (any_order + ':' + inherited).c_str(), 1);
    }
}

} // namespace rocm_dmabuf::sim
