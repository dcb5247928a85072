// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/hsa_batch_copy.h"

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <optional>
#include <string>

// Every ROCr function that the plugin or its tools call or hook.
#define ROCR_FUNCTIONS(X)                                                      \
    X(hsa_init)                                                                \
    X(hsa_shut_down)                                                           \
    X(hsa_status_string)                                                       \
    X(hsa_system_get_info)                                                     \
    X(hsa_system_get_major_extension_table)                                    \
    X(hsa_executable_freeze)                                                   \
    X(hsa_iterate_agents)                                                      \
    X(hsa_agent_get_info)                                                      \
    X(hsa_memory_allocate)                                                     \
    X(hsa_memory_copy)                                                         \
    X(hsa_memory_free)                                                         \
    X(hsa_signal_destroy)                                                      \
    X(hsa_signal_load_scacquire)                                               \
    X(hsa_signal_silent_store_screlease)                                       \
    X(hsa_signal_store_screlease)                                              \
    X(hsa_amd_signal_create)                                                   \
    X(hsa_amd_signal_async_handler)                                            \
    X(hsa_amd_agent_iterate_memory_pools)                                      \
    X(hsa_amd_agent_memory_pool_get_info)                                      \
    X(hsa_amd_agents_allow_access)                                             \
    X(hsa_amd_memory_pool_get_info)                                            \
    X(hsa_amd_memory_pool_allocate)                                            \
    X(hsa_amd_memory_pool_free)                                                \
    X(hsa_amd_memory_async_copy)                                               \
    X(hsa_amd_memory_async_copy_on_engine)                                     \
    X(hsa_amd_memory_async_copy_rect)                                          \
    X(hsa_amd_svm_attributes_get)                                              \
    X(hsa_amd_ipc_memory_create)                                               \
    X(hsa_amd_pointer_info)                                                    \
    X(hsa_amd_register_deallocation_callback)                                  \
    X(hsa_amd_portable_export_dmabuf)                                          \
    X(hsa_amd_ipc_memory_attach)                                               \
    X(hsa_amd_ipc_memory_detach)                                               \
    X(hsa_amd_interop_map_buffer)                                              \
    X(hsa_amd_interop_unmap_buffer)                                            \
    X(hsa_amd_vmem_address_reserve)                                            \
    X(hsa_amd_vmem_handle_create)                                              \
    X(hsa_amd_vmem_handle_release)                                             \
    X(hsa_amd_vmem_map)                                                        \
    X(hsa_amd_vmem_unmap)                                                      \
    X(hsa_amd_vmem_set_access)                                                 \
    X(hsa_amd_vmem_get_access)                                                 \
    X(hsa_amd_vmem_export_shareable_handle)                                    \
    X(hsa_amd_vmem_import_shareable_handle)                                    \
    X(hsa_amd_vmem_retain_alloc_handle)                                        \
    X(hsa_amd_vmem_get_alloc_properties_from_handle)

namespace rocm_dmabuf::rocm {

struct loaded_rocr {
    std::string file;
    bool is_running;
};

/// The copy of ROCr that runs in this process, or else the one that the
/// application is likely to start. `library` may name one. Loads nothing.
std::optional<loaded_rocr> find_loaded_rocr(const std::string &library);

/// ROCr's entry points, found at run time so that one binary serves every
/// ROCm release and loads where there is none.
struct api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is a declarator
#define ROCR_DECLARE(name) decltype(&::name) name = nullptr;
    ROCR_FUNCTIONS(ROCR_DECLARE)
#undef ROCR_DECLARE

    /// Null before ROCr 1.21, whose headers the build may not have.
    hsa_status_t (*hsa_amd_interop_map_buffer_with_size)(
        uint32_t, hsa_agent_t *, int, uint32_t, size_t, size_t *, void **,
        size_t *, const void **) = nullptr;
    /// The same. `runtime` clears it if ROCr's form of a list is an early one.
    batch_copy_function *hsa_amd_memory_async_batch_copy = nullptr;

    bool is_rocm_6 = false;
    /// The file that the functions came from.
    std::string library_path;

    /// Loads `library` or, if that is empty, the ROCr that the process already
    /// uses, else the usual one. Throws if there is none or it is too old.
    static api load(const std::string &library);

    /// Throws an error that says what failed and ROCr's reason.
    void check(hsa_status_t status, const char *what) const
    {
        if (status != HSA_STATUS_SUCCESS) {
            fail(status, what);
        }
    }

    [[noreturn]] void fail(hsa_status_t status, const std::string &what) const;
};

} // namespace rocm_dmabuf::rocm
