// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/launcher/file_tree.h"

#include "sim/launcher/failure.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

namespace rocm_dmabuf::sim {
namespace {

constexpr mode_t directory_mode = 0755;
constexpr mode_t file_mode = 0444;

std::string parent_of(const std::string &path)
{
    return path.substr(0, path.rfind('/'));
}

} // namespace

file_tree::file_tree(const std::string &root)
{
    if (mkdir(root.c_str(), directory_mode) == 0) {
        root_.reset(open(root.c_str(), O_PATH | O_CLOEXEC));
    }
    if (!root_.valid()) {
        throw_errno("cannot create " + root);
    }
}

template <typename operation>
int file_tree::create(const std::string &path, const operation &make) const
{
    const char *relative = path.c_str() + 1;
    int result = make(relative);
    if (result < 0 && errno == ENOENT && !parent_of(path).empty()) {
        directory(parent_of(path));
        result = make(relative);
    }
    if (result < 0 && errno != EEXIST) {
        throw_errno("cannot create the simulated " + path);
    }
    return result;
}

void file_tree::directory(const std::string &path) const
{
    create(path, [this](const char *name) {
        return mkdirat(root_.get(), name, directory_mode);
    });
}

void file_tree::file(const std::string &path, std::string_view text) const
{
    const unique_fd output(create(path, [this](const char *name) {
        return openat(root_.get(), name,
                      O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, file_mode);
    }));
    if (output.valid() && write(output.get(), text.data(), text.size()) !=
                              static_cast<ssize_t>(text.size())) {
        throw_errno("cannot write the simulated " + path);
    }
}

void file_tree::attribute(const std::string &path,
                          const std::string &value) const
{
    file(path, value + '\n');
}

void file_tree::raw_link(const std::string &path, const std::string &text) const
{
    create(path, [&](const char *name) {
        return symlinkat(text.c_str(), root_.get(), name);
    });
}

void file_tree::link(const std::string &path, const std::string &target) const
{
    // As in sysfs, the link is relative and ends in the target's name.
    const std::filesystem::path to(target);
    const auto way = to.parent_path().lexically_relative(parent_of(path));
    raw_link(path, (way / to.filename()).lexically_normal());
}

void file_tree::device_node(const std::string &path) const
{
    raw_link(path, "/dev/null");
}

} // namespace rocm_dmabuf::sim
