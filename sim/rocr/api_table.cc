// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/rocr/api_table.h"

#include "sim/machine/functions.h"
#include "sim/process/faults.h"
#include "sim/process/process.h"
#include "sim/rocr/rocm7_model.h"

#include <bitset>
#include <cerrno>
#include <mutex>

namespace rocm_dmabuf::sim {
namespace {

// A forked child inherits ROCr's table as it is, so it inherits these too.
HsaApiTable *api_table = nullptr;
std::bitset<max_functions> wrapped;

struct table_lock {
    std::mutex mutex;
};

/// `entry` only makes this a different type for each function.
template <auto entry, typename function>
struct wrapper;

template <auto entry, typename result, typename... parameters>
struct wrapper<entry, result (*)(parameters...)> {
    static inline result (*next)(parameters...) = nullptr;
    static inline std::string_view name{};

    static result call(parameters... arguments)
    {
        [[maybe_unused]] const int error = enter_function(name);
        if constexpr (std::is_same_v<result, hsa_status_t>) {
            if (error != 0) {
                errno = error;
                return status_for(error);
            }
        }
        return next(arguments...);
    }
};

/// Returns whether the slot is to be wrapped now.
bool claim(const ApiTableVersion &table, const void *slot,
           std::string_view name)
{
    // The minor id is the table's size. An older runtime's table is shorter.
    const ptrdiff_t offset = static_cast<const char *>(slot) -
                             reinterpret_cast<const char *>(&table);
    const size_t position = find_function(name).value();
    if (offset >= table.minor_id || wrapped[position] ||
        (!hardware().trace_calls && !fault_armed(name))) {
        return false;
    }
    wrapped[position] = true;
    return true;
}

template <auto entry, typename table_type>
void wrap(table_type *table, std::string_view name)
{
    auto &slot = table->*entry;
    using hook = wrapper<entry, std::remove_reference_t<decltype(slot)>>;
    if (claim(table->version, &slot, name)) {
        hook::name = name;
        hook::next = slot;
        __atomic_store_n(&slot, &hook::call, __ATOMIC_RELEASE);
    }
}

} // namespace

hsa_status_t status_for(int error)
{
    switch (error) {
    case ENOMEM:
    case EMFILE:
        return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    case EINVAL:
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    default:
        return HSA_STATUS_ERROR;
    }
}

void wrap_rocr_functions()
{
    const std::lock_guard lock(per_process<table_lock>().mutex);
    if (api_table == nullptr) {
        return;
    }
#define ROCR_FUNCTION(table, entry, name)                                      \
    wrap<&std::remove_pointer_t<decltype(api_table->table)>::entry>(           \
        api_table->table, name);
#include "sim/rocr_functions.inc"
#undef ROCR_FUNCTION
}

} // namespace rocm_dmabuf::sim

using namespace rocm_dmabuf::sim;

extern "C" {

/// ROCr loads every library that has this symbol as a tool, the lowest value
/// first. Other tools thus wrap the simulator's wrappers.
extern const uint32_t HSA_AMD_TOOL_PRIORITY = 0;

bool OnLoad(HsaApiTable *table, uint64_t, uint64_t, const char *const *)
{
    if (find_machine() == nullptr) {
        return true;
    }
    if (hardware().model != runtime_model::none) {
        install_rocm7_model(*table);
    }
    {
        const std::lock_guard lock(per_process<table_lock>().mutex);
        api_table = table;
        wrapped.reset();
    }
    wrap_rocr_functions();
    return true;
}

void OnUnload()
{
    const std::lock_guard lock(per_process<table_lock>().mutex);
    api_table = nullptr;
}

} // extern "C"
