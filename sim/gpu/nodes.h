// SPDX-License-Identifier: BSD-3-Clause
// Descriptors of /dev/kfd and the render nodes. Each node is an empty file that
// is recognised by its inode, so dup() and close() need no interception.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace rocm_dmabuf::sim {

/// These behave as open() does.
int open_kfd(int flags);
int open_render_node(int minor, int flags);

/// The minor number, if the path is that of a render node.
std::optional<int> render_minor_of(std::string_view path);

bool is_kfd(int fd);
std::optional<int> render_node_agent(int fd);
/// Each opening of a render node is a client of its own. Its number is kept as
/// the file's position, which duplicates share.
uint32_t drm_client_of(int fd);

/// False in a forked child until it opens the node itself.
bool kfd_opened();

} // namespace rocm_dmabuf::sim
