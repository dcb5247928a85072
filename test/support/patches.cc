// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "support/patches.h"

#include "util/plugin_facts.h"
#include "util/shared_library.h"
#include "util/unique_fd.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include <cstring>

namespace rocm_dmabuf::test {
namespace {

void *symbol_in(const char *library, const char *name)
{
    void *found = nullptr;
    shared_library::loaded(loaded_files(library).at(0))
        .value()
        .require(name, found);
    return found;
}

// This also writes to pages that are read-only.
void overwrite(const void *address, const void *bytes, size_t size)
{
    const unique_fd self(open("/proc/self/mem", O_WRONLY));
    ASSERT_EQ(pwrite(self.get(), bytes, size, reinterpret_cast<off_t>(address)),
              static_cast<ssize_t>(size));
}

struct import_entry {
    std::string name;
    const ElfW(Rela) * relocation;
    void *const *slot;
};

std::vector<import_entry> imports_of_libucp()
{
    link_map *ucp = nullptr;
    Dl_info unused{};
    dladdr1(symbol_in("libucp.", "ucp_rkey_pack_memh"), &unused,
            reinterpret_cast<void **>(&ucp), RTLD_DL_LINKMAP);
    std::map<int64_t, char *> dynamic;
    for (const ElfW(Dyn) *entry = ucp->l_ld; entry->d_tag != DT_NULL; ++entry) {
        dynamic[entry->d_tag] = reinterpret_cast<char *>(entry->d_un.d_ptr);
    }
    const auto *symbols = reinterpret_cast<ElfW(Sym) *>(dynamic[DT_SYMTAB]);
    std::vector<import_entry> all;
    for (const auto &[table, size] :
         {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
        auto *entries = reinterpret_cast<ElfW(Rela) *>(dynamic[table]);
        for (size_t i = 0; i < uintptr_t(dynamic[size]) / sizeof(*entries);
             ++i) {
            const size_t symbol = ELF64_R_SYM(entries[i].r_info);
            const size_t type = ELF64_R_TYPE(entries[i].r_info);
            if (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) {
                all.push_back({dynamic[DT_STRTAB] + symbols[symbol].st_name,
                               &entries[i],
                               reinterpret_cast<void **>(ucp->l_addr +
                                                         entries[i].r_offset)});
            }
        }
    }
    return all;
}

/// Where the displacement of four bytes at that address leads.
char *target_of(char *displacement)
{
    int32_t offset = 0;
    std::memcpy(&offset, displacement, sizeof(offset));
    return displacement + sizeof(offset) + offset;
}

} // namespace

names patches_in_state(const std::string &state)
{
    using by_state = std::map<std::string, names>;
    by_state all;
    reinterpret_cast<decltype(&rocm_dmabuf_facts)>(
        symbol_in("libuct_rocmdmabuf", "rocm_dmabuf_facts"))(
        [](void *context, const char *kind, const char *const *fields, size_t) {
            if (std::strcmp(kind, facts::patch) == 0) {
                (*static_cast<by_state *>(context))[fields[1]].insert(
                    fields[0]);
            }
        },
        &all);
    return all[state];
}

names redirected_imports()
{
    const loaded_file plugin =
        file_holding(symbol_in("libuct_rocmdmabuf", "rocm_dmabuf_facts"));
    names found;
    for (const import_entry &each : imports_of_libucp()) {
        if (file_holding(*each.slot) == plugin) {
            found.insert(each.name);
        }
    }
    found.erase("uct_query_components");
    return found;
}

void remove_imports(const names &functions)
{
    for (const import_entry &each : imports_of_libucp()) {
        if (functions.count(each.name) != 0) {
            const uint64_t none = 0;
            overwrite(&each.relocation->r_info, &none, sizeof(none));
        }
    }
}

void call_directly(const char *caller, const char *function)
{
    auto *const start = static_cast<char *>(symbol_in("libucp.", caller));
    auto *const real = static_cast<char *>(symbol_in("libucp.", function));
    const auto is_in_libucp = [&](const char *address) {
        return file_holding(address) == file_holding(real);
    };
    // It is a call or a jump through the slot, or to an entry of the PLT.
    const auto uses_slot = [&](char *code) {
        return code[0] == '\xff' && (code[1] == '\x15' || code[1] == '\x25') &&
               is_in_libucp(target_of(code + 2)) &&
               std::memcmp(target_of(code + 2), &real, sizeof(real)) == 0;
    };
    const auto uses_plt = [&](char *code) {
        char *entry = target_of(code + 1);
        return (code[0] == '\xe8' || code[0] == '\xe9') &&
               is_in_libucp(entry) &&
               (uses_slot(entry) || uses_slot(entry + 4) ||
                uses_slot(entry + 5));
    };
    int changed = 0;
    for (char *next = start; next < start + size_of_symbol(start); ++next) {
        std::string code;
        if (uses_slot(next)) {
            code = next[1] == '\x15' ? "\x90\xe8" : "\x90\xe9";
        } else if (uses_plt(next)) {
            code = next[0];
        } else {
            continue;
        }
        const int32_t offset = real - (next + code.size() + sizeof(offset));
        code.append(reinterpret_cast<const char *>(&offset), sizeof(offset));
        overwrite(next, code.data(), code.size());
        ++changed;
    }
    ASSERT_GT(changed, 0);
}

std::string replace_code(const char *library, const char *function,
                         const std::string &code)
{
    const auto *start = static_cast<char *>(symbol_in(library, function));
    std::string before(start, code.size());
    overwrite(start, code.data(), code.size());
    return before;
}

} // namespace rocm_dmabuf::test
