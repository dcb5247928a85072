// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/plugin_file.h"

#include "util/relocatable.h"

#include <filesystem>

namespace rocm_dmabuf::info {

namespace fs = std::filesystem;

std::string find_plugin_file()
{
    std::error_code ignored;
    const fs::path own_folder =
        fs::read_symlink("/proc/self/exe", ignored).parent_path();
    const fs::path installed = relocatable(PLUGIN_DIR);
    const fs::path build_tree = own_folder / "../../uct/.libs";
    const fs::path moved =
        own_folder / installed.lexically_relative(relocatable(PROGRAM_DIR));
    for (const fs::path &folder : {build_tree, moved, installed}) {
        const fs::path file = (folder / plugin_file_name).lexically_normal();
        if (fs::exists(file, ignored)) {
            return file;
        }
    }
    return "";
}

} // namespace rocm_dmabuf::info
