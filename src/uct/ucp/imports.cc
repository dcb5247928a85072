// SPDX-License-Identifier: BSD-3-Clause
// UCM can do this only for every loaded library at once, and then stays in
// front of dlopen.
#include "config.h"

#include "uct/ucp/imports.h"

#include "rocm/memory/allocation.h"
#include "util/shared_library.h"

#include <sys/mman.h>

#include <cstring>
#include <map>

namespace rocm_dmabuf::uct::patches {
namespace {

template <typename Type>
Type *at(uintptr_t address)
{
    return static_cast<Type *>(rocm::pointer_to(address));
}

struct image {
    uintptr_t base = 0;
    /// By tag. The loader has added `base` to those that are addresses.
    std::map<ElfW(Sxword), uintptr_t> dynamic;
    uintptr_t read_only_start = 0;
    uintptr_t read_only_end = 0;
};

image image_holding(const void *address)
{
    const loaded_file file = file_holding(address);
    image found;
    found.base = file.base;
    for (size_t i = 0; i < file.header_count; ++i) {
        const ElfW(Phdr) &segment = file.headers[i];
        const uintptr_t start = found.base + segment.p_vaddr;
        if (segment.p_type == PT_GNU_RELRO) {
            found.read_only_start = start;
            found.read_only_end = start + segment.p_memsz;
        } else if (segment.p_type == PT_DYNAMIC) {
            for (auto *entry = at<ElfW(Dyn)>(start); entry->d_tag != DT_NULL;
                 ++entry) {
                found.dynamic[entry->d_tag] = entry->d_un.d_val;
            }
        }
    }
    return found;
}

void store(const image &library, uintptr_t slot, void *value)
{
    const uintptr_t page_size = getpagesize();
    const uintptr_t page = slot / page_size * page_size;
    // The loader protects only the whole pages of that segment.
    const bool is_protected = slot >= library.read_only_start &&
                              page + page_size <= library.read_only_end;
    if (is_protected &&
        mprotect(at<void>(page), page_size, PROT_READ | PROT_WRITE) != 0) {
        throw errno_error("mprotect");
    }
    __atomic_store_n(at<void *>(slot), value, __ATOMIC_RELEASE);
    if (is_protected) {
        mprotect(at<void>(page), page_size, PROT_READ);
    }
}

} // namespace

bool redirect_any_import(const void *inside, const char *function,
                         void *replacement)
{
    image library = image_holding(inside);
    const auto *symbols = at<ElfW(Sym)>(library.dynamic[DT_SYMTAB]);
    const auto *names = at<char>(library.dynamic[DT_STRTAB]);
    bool found = false;
    // A library that was built with -fno-plt has its calls in the second.
    for (const auto &[table, size] :
         {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
        const auto *entries = at<ElfW(Rela)>(library.dynamic[table]);
        const size_t count = library.dynamic[size] / sizeof(*entries);
        // Those that come first name no symbol.
        for (size_t i = table == DT_RELA ? library.dynamic[DT_RELACOUNT] : 0;
             i < count; ++i) {
            const auto type = ELF64_R_TYPE(entries[i].r_info);
            if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
                std::strcmp(
                    function,
                    names + symbols[ELF64_R_SYM(entries[i].r_info)].st_name) ==
                    0) {
                store(library, library.base + entries[i].r_offset, replacement);
                found = true;
            }
        }
    }
    return found;
}

void redirect_import(const void *inside, const char *function,
                     void *replacement)
{
    if (!redirect_any_import(inside, function, replacement)) {
        throw error(error_kind::unsupported,
                    path_holding(inside) + " does not import " + function);
    }
}

} // namespace rocm_dmabuf::uct::patches
