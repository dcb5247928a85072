// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// UCM can do this only for every loaded library at once, and then stays in
// front of dlopen.

#include "uct/ucp/imports.h"

#include "uct/ucp/library.h"
#include "util/mutex.h"

#include <sys/mman.h>
#include <unwind.h>

#include <algorithm>
#include <cstring>
#include <map>

namespace rocm_dmabuf::uct::ucp {
namespace {

using slots = std::vector<uintptr_t>;

template <typename Type>
Type *at(uintptr_t address)
{
    return reinterpret_cast<Type *>(address);
}

struct segment {
    uintptr_t start = 0;
    uintptr_t end = 0;
};

/// libucp, as the loader has mapped it.
struct image {
    image();
    slots slots_of(const char *function) const;
    bool calls_through(const slots &wanted, uintptr_t function,
                       int depth) const;

    uintptr_t base = 0;
    /// By tag. The loader has added `base` to those that are addresses.
    std::map<ElfW(Sxword), uintptr_t> dynamic{{DT_JMPREL, 0},
                                              {DT_PLTRELSZ, 0},
                                              {DT_RELA, 0},
                                              {DT_RELASZ, 0},
                                              {DT_RELACOUNT, 0}};
    segment read_only;
    segment code;
};

image::image()
{
    const loaded_file file = file_holding(library().find("ucp_init_version"));
    base = file.base;
    for (size_t i = 0; i < file.header_count; ++i) {
        const ElfW(Phdr) &header = file.headers[i];
        const segment mapped{base + header.p_vaddr,
                             base + header.p_vaddr + header.p_memsz};
        if (header.p_type == PT_GNU_RELRO) {
            // The loader protects only the pages that end inside it.
            const uintptr_t page = getpagesize();
            read_only = {mapped.start / page * page, mapped.end / page * page};
        } else if (header.p_type == PT_LOAD && (header.p_flags & PF_X) != 0) {
            code = mapped;
        } else if (header.p_type == PT_DYNAMIC) {
            for (auto *entry = at<ElfW(Dyn)>(mapped.start);
                 entry->d_tag != DT_NULL; ++entry) {
                dynamic[entry->d_tag] = entry->d_un.d_val;
            }
        }
    }
}

/// Looked up once, so that a later redirection needs no lock of the loader's.
const image &libucp()
{
    static const image *const mapped = new image;
    return *mapped;
}

slots image::slots_of(const char *function) const
{
    const auto *symbols = at<ElfW(Sym)>(dynamic.at(DT_SYMTAB));
    const auto *names = at<char>(dynamic.at(DT_STRTAB));
    slots found;
    // A library that was built with -fno-plt has its calls in the second.
    for (const auto &[table, size] :
         {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
        const auto *entries = at<ElfW(Rela)>(dynamic.at(table));
        const size_t count = dynamic.at(size) / sizeof(*entries);
        // Those that come first name no symbol.
        for (size_t i = table == DT_RELA ? dynamic.at(DT_RELACOUNT) : 0;
             i < count; ++i) {
            const auto type = ELF64_R_TYPE(entries[i].r_info);
            const ElfW(Sym) &symbol = symbols[ELF64_R_SYM(entries[i].r_info)];
            if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
                std::strcmp(function, names + symbol.st_name) == 0) {
                found.push_back(base + entries[i].r_offset);
            }
        }
    }
    return found;
}

/// If the instruction there starts with `opcode`, the address that it names.
uintptr_t target_of(uintptr_t instruction, std::string_view opcode)
{
    if (std::string_view(at<char>(instruction), opcode.size()) != opcode) {
        return 0;
    }
    int32_t offset = 0;
    std::memcpy(&offset, at<char>(instruction + opcode.size()), sizeof(offset));
    return instruction + opcode.size() + sizeof(offset) + offset;
}

/// Whether it is a call or a jump through one of the slots. Entries of the PLT
/// are such jumps, some with endbr64 or bnd before them.
bool goes_through(const slots &wanted, uintptr_t instruction)
{
    constexpr std::array opcodes{"\xff\x15", "\xff\x25", "\xf2\xff\x25",
                                 "\xf3\x0f\x1e\xfa\xff\x25",
                                 "\xf3\x0f\x1e\xfa\xf2\xff\x25"};
    return std::any_of(opcodes.begin(), opcodes.end(), [&](const char *each) {
        return std::count(wanted.begin(), wanted.end(),
                          target_of(instruction, each)) != 0;
    });
}

uintptr_t function_around(uintptr_t instruction)
{
    // It takes a return address, which lies after the instruction's start.
    return reinterpret_cast<uintptr_t>(
        _Unwind_FindEnclosingFunction(at<void>(instruction + 1)));
}

/// Follows direct calls, `depth` functions deep. It tries every byte: a false
/// match would need four bytes that happen to name that very address.
bool image::calls_through(const slots &wanted, uintptr_t function,
                          int depth) const
{
    constexpr size_t longest_opcode = 16;
    const auto is_code = [&](uintptr_t address) {
        return address >= code.start && address < code.end - longest_opcode;
    };
    for (uintptr_t next = function; is_code(next); ++next) {
        const uintptr_t called =
            target_of(next, "\xe8") | target_of(next, "\xe9");
        const bool is_indirect = goes_through(wanted, next);
        if (!is_indirect && !is_code(called)) {
            continue;
        }
        if (function_around(next) != function) {
            return false;
        }
        if (is_indirect || goes_through(wanted, called) ||
            (depth != 0 && function_around(called) == called &&
             calls_through(wanted, called, depth - 1))) {
            return true;
        }
    }
    return false;
}

template <typename Change>
void with_writable_imports(Change change)
{
    const segment pages = libucp().read_only;
    static ranked_mutex mutex;
    const lock_guard lock(mutex);
    if (mprotect(at<void>(pages.start), pages.end - pages.start,
                 PROT_READ | PROT_WRITE) != 0) {
        throw errno_error("libucp's imports cannot be changed");
    }
    change();
    mprotect(at<void>(pages.start), pages.end - pages.start, PROT_READ);
}

} // namespace

void check_imports(const redirections &calls)
{
    for (const redirection &each : calls) {
        const slots found = libucp().slots_of(each.function);
        // As in a libucp that was linked with -Bsymbolic-functions.
        if (found.empty()) {
            throw error(error_kind::unsupported,
                        std::string("libucp does not import ") + each.function);
        }
        if (each.neighbour != nullptr &&
            !libucp().calls_through(
                found,
                reinterpret_cast<uintptr_t>(library().find(each.neighbour)),
                2)) {
            throw error(error_kind::unsupported,
                        std::string(each.neighbour) +
                            " does not call the import of " + each.function);
        }
    }
    with_writable_imports([] {});
}

void redirect(const redirections &calls)
{
    std::map<uintptr_t, void *> changes;
    for (const redirection &each : calls) {
        for (const uintptr_t slot : libucp().slots_of(each.function)) {
            changes[slot] = each.replacement;
        }
    }
    with_writable_imports([&] {
        for (const auto &[slot, value] : changes) {
            __atomic_store_n(at<void *>(slot), value, __ATOMIC_RELEASE);
        }
    });
}

} // namespace rocm_dmabuf::uct::ucp
