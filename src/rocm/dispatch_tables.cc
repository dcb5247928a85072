// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/dispatch_tables.h"

#include "util/hsa_api_trace.h"

#include <array>
#include <cstring>
#include <string_view>

// ROCr hands its tables only to tools that were loaded before hsa_init, which
// a UCX module seldom is. Each exported function is a stub that loads a table
// pointer and jumps through a slot, so the tables can be read off two stubs.
// https://github.com/ROCm/ROCR-Runtime/blob/rocm-6.2.0/src/core/runtime/runtime.cpp#L2137

namespace rocm_dmabuf::rocm {
namespace {

class stub_reader {
public:
    explicit stub_reader(const void *function)
        : code_(static_cast<const char *>(function))
    {
    }

    bool skip(std::string_view opcode)
    {
        const bool matches =
            std::memcmp(code_, opcode.data(), opcode.size()) == 0;
        code_ += matches ? opcode.size() : 0;
        return matches;
    }

    template <typename T>
    T operand()
    {
        T value;
        std::memcpy(&value, code_, sizeof(value));
        code_ += sizeof(value);
        return value;
    }

    const char *position() const { return code_; }

private:
    const char *code_;
};

struct table_slot {
    ApiTableVersion *table = nullptr;
    size_t offset = 0;
};

// The table is null unless the stub is x86-64 code of the expected shape.
table_slot slot_behind([[maybe_unused]] const void *function)
{
#ifdef __x86_64__
    stub_reader stub(function);
    stub.skip("\xf3\x0f\x1e\xfa"); // endbr64
    // Without tail calls: sub $n,%rsp, and push n(%rsp) for each late argument
    while (stub.skip("\x48\x83\xec") || stub.skip("\xff\x74\x24")) {
        stub.operand<uint8_t>();
    }
    if (!stub.skip("\x48\x8b\x05")) { // mov table(%rip),%rax
        return {};
    }
    const auto distance = stub.operand<int32_t>();
    const auto *variable =
        reinterpret_cast<ApiTableVersion *const *>(stub.position() + distance);

    // jmp, call or mov of slot(%rax), with a short or a long operand
    if (stub.skip("\xff\x60") || stub.skip("\xff\x50") ||
        stub.skip("\x48\x8b\x40")) {
        return {*variable, stub.operand<uint8_t>()};
    }
    if (stub.skip("\xff\xa0") || stub.skip("\xff\x90") ||
        stub.skip("\x48\x8b\x80")) {
        return {*variable, stub.operand<uint32_t>()};
    }
#endif
    return {};
}

// Null unless the stub uses that slot of a table of that version.
ApiTableVersion *table_behind(const void *function, size_t offset,
                              uint32_t major_version)
{
    const table_slot used = slot_behind(function);
    return used.table != nullptr && used.offset == offset &&
                   used.table->major_id == major_version
               ? used.table
               : nullptr;
}

} // namespace

bool patch_dispatch_tables(const api &hsa, const std::vector<hook> &hooks)
{
    std::array<ApiTableVersion *, 2> tables{};
    tables[hook::core_table] =
        table_behind(reinterpret_cast<void *>(hsa.hsa_memory_free),
                     offsetof(CoreApiTable, hsa_memory_free_fn),
                     HSA_CORE_API_TABLE_MAJOR_VERSION);
    tables[hook::amd_table] =
        table_behind(reinterpret_cast<void *>(hsa.hsa_amd_vmem_unmap),
                     offsetof(AmdExtTable, hsa_amd_vmem_unmap_fn),
                     HSA_AMD_EXT_API_TABLE_MAJOR_VERSION);
    std::vector<std::pair<const hook *, void **>> slots;
    for (const hook &each : hooks) {
        ApiTableVersion *table = tables[each.table];
        const table_slot slot = each.offset ? table_slot{table, *each.offset}
                                            : slot_behind(*each.next);
        // A table's minor version is its size.
        if (table != nullptr && slot.table == table &&
            slot.offset < table->minor_id) {
            char *entry = reinterpret_cast<char *>(table) + slot.offset;
            slots.emplace_back(&each, reinterpret_cast<void **>(entry));
        } else if (each.offset) {
            // One newer function's odd stub is no reason to give up the rest.
            return false;
        }
    }
    // A hook may use any entry, so all must bypass the table before it is in.
    for (const auto &[each, slot] : slots) {
        *each->next = *slot;
    }
    for (const auto &[each, slot] : slots) {
        __atomic_store_n(slot, each->replacement, __ATOMIC_RELEASE);
    }
    return true;
}

} // namespace rocm_dmabuf::rocm
