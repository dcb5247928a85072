#include "config.h"

#include "rocm/dispatch_tables.h"

#include "util/hsa_api_trace.h"

#include <array>
#include <cstring>
#include <string_view>

// ROCr hands its tables only to tools that were loaded before hsa_init, which
// a UCX module seldom is. Each exported function is a stub that loads a table
// pointer and jumps through a slot, so the tables can be read off two stubs.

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

// Returns null unless the stub is x86-64 code that uses the expected slot of
// a table of the expected version.
char *table_behind(const void *function, size_t slot, uint32_t major_version)
{
#ifdef __x86_64__
    stub_reader stub(function);
    stub.skip("\xf3\x0f\x1e\xfa");    // endbr64
    if (!stub.skip("\x48\x8b\x05")) { // mov table(%rip),%rax
        return nullptr;
    }
    const auto distance = stub.operand<int32_t>();
    const char *variable = stub.position() + distance;

    // jmp *slot(%rax) or mov slot(%rax),%rax, with a short or a long operand
    size_t used = 0;
    if (stub.skip("\xff\x60") || stub.skip("\x48\x8b\x40")) {
        used = stub.operand<uint8_t>();
    } else if (stub.skip("\xff\xa0") || stub.skip("\x48\x8b\x80")) {
        used = stub.operand<uint32_t>();
    }
    if (used != slot) {
        return nullptr;
    }
    auto *table = *reinterpret_cast<ApiTableVersion *const *>(variable);
    if (table != nullptr && table->major_id == major_version) {
        return reinterpret_cast<char *>(table);
    }
#endif
    return nullptr;
}

} // namespace

bool patch_dispatch_tables(const api &hsa, const std::vector<hook> &hooks)
{
    std::array<char *, 2> tables{};
    tables[hook::core_table] =
        table_behind(reinterpret_cast<void *>(hsa.hsa_memory_free),
                     offsetof(CoreApiTable, hsa_memory_free_fn),
                     HSA_CORE_API_TABLE_MAJOR_VERSION);
    tables[hook::amd_table] =
        table_behind(reinterpret_cast<void *>(hsa.hsa_amd_vmem_unmap),
                     offsetof(AmdExtTable, hsa_amd_vmem_unmap_fn),
                     HSA_AMD_EXT_API_TABLE_MAJOR_VERSION);
    for (const hook &each : hooks) {
        const auto *version =
            reinterpret_cast<const ApiTableVersion *>(tables[each.table]);
        // A table's minor version is its size.
        if (version == nullptr || each.offset >= version->minor_id) {
            return false;
        }
    }
    // A hook may use any entry, so all must bypass the table before it is in.
    const auto slot_of = [&](const hook &each) {
        return reinterpret_cast<void **>(tables[each.table] + each.offset);
    };
    for (const hook &each : hooks) {
        *each.next = *slot_of(each);
    }
    for (const hook &each : hooks) {
        __atomic_store_n(slot_of(each), each.replacement, __ATOMIC_RELEASE);
    }
    return true;
}

} // namespace rocm_dmabuf::rocm
