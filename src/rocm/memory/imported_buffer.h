// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/memory/render_mapping.h"

#include <functional>
#include <variant>

namespace rocm_dmabuf::rocm {

/// A lent buffer object, as its borrower sees it. Unless a subclass has mapped
/// it, it is the borrower's own.
class peer_buffer {
public:
    explicit peer_buffer(const allocation &memory) : memory_(memory) {}

    const allocation &memory() const { return memory_; }
    /// Of the GPU that holds it, even if that is hidden from this process.
    gpu_location location() const { return location_; }
    bool is_mapped_for(const gpu &accessor) const;

protected:
    allocation memory_;
    gpu_location location_ = unknown_location;
    gpu_list accessors_;
};

/// Chooses how a peer's buffer is mapped: docs/maintainers/protocols.md
/// compares the routes. Thread-safe.
class import_routes {
public:
    /// Whether a buffer of `owner` stays in VRAM if it is mapped for `accessor`
    /// through a render node.
    using attachment_test = std::function<bool(
        render_nodes &nodes, const gpu &accessor, gpu_location owner)>;

    import_routes(const runtime &rocm, topology &links, attachment_test stays)
        : rocm(rocm), links(links), nodes(rocm, links), stays_(std::move(stays))
    {
    }

    /// Every GPU of ours that can reach that one's memory.
    gpu_list accessors_of(gpu_location owner) const;
    bool takes_render_nodes(gpu_location owner);

    const runtime &rocm;
    topology &links;
    render_nodes nodes;

private:
    const attachment_test stays_;
};

/// Another process's buffer, mapped for every GPU that can reach it.
class imported_buffer : public peer_buffer {
public:
    /// The caller keeps `fd`, and may close it afterwards. Nothing can be
    /// refused once this has succeeded.
    imported_buffer(import_routes &routes, int fd, const ipc_handle &handle);
    imported_buffer(const imported_buffer &) = delete;
    imported_buffer &operator=(const imported_buffer &) = delete;
    ~imported_buffer();

    /// False once it is open, and where a touch would move it out of VRAM.
    bool can_open_to_cpu() const { return can_open_to_cpu_; }
    /// Maps it at the same address for the CPU, unless the driver refuses.
    void open_to_cpu(int fd);

private:
    bool map_through_render_nodes(render_nodes &nodes, int fd);

    std::variant<std::monostate, render_mapping, kfd_mapping> mapping_;
    bool can_open_to_cpu_;
    bool is_open_to_cpu_ = false;
};

} // namespace rocm_dmabuf::rocm
