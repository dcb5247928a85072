// SPDX-License-Identifier: BSD-3-Clause
// The numbers by which KFD names buffers to DRM. It has one table of them for
// each GPU, adev->kfd.client.file, which all processes share. Nothing counts a
// number's users, so the first to let go deletes it, and the next deletes
// whatever has been given the number since.
#pragma once

#include "sim/machine/machine.h"

namespace rocm_dmabuf::sim {

/// Locks the machine's tables. A holder stands for kgd_mem::gem_handle.
class gem_numbers {
public:
    using holder = uint32_t;

    explicit gem_numbers(const machine &owner);
    gem_numbers(const gem_numbers &) = delete;
    ~gem_numbers();

    /// drm_gem_handle_create(). Nothing if the table is full.
    std::optional<holder> create(int gpu, const buffer_key &buffer,
                                 process_number process) const;
    /// drm_gem_prime_fd_to_handle(), which reuses the number of an export.
    std::optional<holder> import(int gpu, const buffer_key &buffer,
                                 process_number process) const;
    /// drm_gem_prime_handle_to_dmabuf(). Nothing if the number is free.
    std::optional<buffer_key> export_buffer(holder which) const;
    /// drm_gem_handle_delete().
    void release(holder which) const;

private:
    number_tables::entry &entry_of(holder which) const;
    std::optional<holder> hold(int gpu, uint32_t number,
                               process_number process) const;
    void release_those_of_dead_processes() const;

    const machine &machine_;
    number_tables &tables_;
};

} // namespace rocm_dmabuf::sim
