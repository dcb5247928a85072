// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "support/profiler.h"

#include "support/devices.h"
#include "support/rank.h"

#include <dlfcn.h>

#include <cstring>

namespace rocm_dmabuf::test {
namespace {

/// An exported function starts by loading its table's address.
template <typename Table>
Table *table_behind(const char *function)
{
    gpu_count(); // starts ROCr
    const std::string_view code(
        static_cast<const char *>(dlsym(RTLD_DEFAULT, function)), 16);
    const size_t load = code.find("\x48\x8b\x05");
    if (load == std::string_view::npos) {
        skip_job("this ROCr's tables cannot be found");
    }
    int32_t distance = 0;
    const char *operand = &code[load] + 3;
    std::memcpy(&distance, operand, sizeof(distance));
    return *reinterpret_cast<Table *const *>(operand + sizeof(distance) +
                                             distance);
}

// A table's minor version is its size.
template <typename Table>
std::string copy_of(const Table &table)
{
    return {reinterpret_cast<const char *>(&table), table.version.minor_id};
}

// Other threads may be calling through it.
void restore(void *table, const std::string &copy)
{
    for (size_t i = 0; i < copy.size() / sizeof(uintptr_t); ++i) {
        uintptr_t slot = 0;
        std::memcpy(&slot, &copy[i * sizeof(slot)], sizeof(slot));
        __atomic_store_n(static_cast<uintptr_t *>(table) + i, slot,
                         __ATOMIC_RELAXED);
    }
}

} // namespace

profiler::profiler()
    : core_(table_behind<CoreApiTable>("hsa_memory_free")),
      amd_(table_behind<AmdExtTable>("hsa_amd_vmem_unmap")),
      core_copy_(copy_of(*core_)), amd_copy_(copy_of(*amd_))
{
}

void profiler::restore_tables() const
{
    restore(core_, core_copy_);
    restore(amd_, amd_copy_);
}

} // namespace rocm_dmabuf::test
