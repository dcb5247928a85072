// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/gpu/cpu_mapping.h"

#include "sim/gpu/handles.h"
#include "sim/gpu/nodes.h"
#include "sim/process/process.h"

#include <link.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstring>

namespace rocm_dmabuf::sim {
namespace {

struct import_slots {
    std::mutex mutex;
    std::vector<void **> slots;
};

void *runtime_mmap(void *address, size_t size, int protection, int flags,
                   int fd, off_t offset)
{
    if (!is_kfd(fd) && !render_node_agent(fd).has_value()) {
        // Up to ROCr 6.3 a VMM reservation is writable host memory, and the
        // host may have far less of that than a GPU server.
        return mmap(address, size, protection, flags | MAP_NORESERVE, fd,
                    offset);
    }
    const uint64_t handle = static_cast<uint64_t>(offset) >> mmap_offset_shift;
    if (handle == 0) {
        return mmap(address, size, protection, flags | MAP_ANONYMOUS, -1, 0);
    }
    const auto entry = per_process<handle_table>().find(handle);
    if (!entry.has_value()) {
        errno = EINVAL;
        return MAP_FAILED;
    }
    return map_buffer(*entry->memory, address, size, protection, flags);
}

class loaded_library {
public:
    explicit loaded_library(const dl_phdr_info &info) : base_(info.dlpi_addr)
    {
        for (int i = 0; i < info.dlpi_phnum; ++i) {
            if (info.dlpi_phdr[i].p_type != PT_DYNAMIC) {
                continue;
            }
            for (const auto *entry = reinterpret_cast<const Elf64_Dyn *>(
                     base_ + info.dlpi_phdr[i].p_vaddr);
                 entry->d_tag != DT_NULL; ++entry) {
                dynamic_[entry->d_tag] = entry->d_un.d_val;
            }
        }
    }

    void find_mmap_slots(std::vector<void **> &slots)
    {
        search(DT_JMPREL, DT_PLTRELSZ, slots);
        search(DT_RELA, DT_RELASZ, slots);
    }

private:
    /// The dynamic loader has already made these addresses absolute.
    template <typename type>
    const type *table(int64_t tag)
    {
        return reinterpret_cast<const type *>(dynamic_[tag]);
    }

    void search(int64_t table_tag, int64_t size_tag,
                std::vector<void **> &slots)
    {
        const auto *relocations = table<Elf64_Rela>(table_tag);
        const auto *symbols = table<Elf64_Sym>(DT_SYMTAB);
        const auto *names = table<char>(DT_STRTAB);
        const size_t count = dynamic_[size_tag] / sizeof(Elf64_Rela);
        for (size_t i = 0; i < count; ++i) {
            const std::string_view name =
                names + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name;
            if (name == "mmap" || name == "mmap64") {
                slots.push_back(
                    reinterpret_cast<void **>(base_ + relocations[i].r_offset));
            }
        }
    }

    uintptr_t base_;
    std::map<int64_t, uint64_t> dynamic_;
};

int search_library(dl_phdr_info *info, size_t, void *slots)
{
    if (strstr(info->dlpi_name, "libhsa-runtime64") != nullptr ||
        strstr(info->dlpi_name, "libhsakmt") != nullptr) {
        loaded_library(*info).find_mmap_slots(
            *static_cast<std::vector<void **> *>(slots));
    }
    return 0;
}

} // namespace

void find_runtime_mmap_calls()
{
    std::vector<void **> slots;
    dl_iterate_phdr(search_library, &slots);
    auto &known = per_process<import_slots>();
    const std::lock_guard lock(known.mutex);
    known.slots.swap(slots);
}

void capture_runtime_mmap_calls()
{
    void *const replacement = reinterpret_cast<void *>(&runtime_mmap);
    auto &known = per_process<import_slots>();
    const std::lock_guard lock(known.mutex);
    for (void **slot : known.slots) {
        if (__atomic_load_n(slot, __ATOMIC_RELAXED) == replacement) {
            continue;
        }
        // The page stays writable, as it does after UCX has patched it.
        if (syscall(SYS_mprotect, page_floor(reinterpret_cast<uintptr_t>(slot)),
                    page_size, PROT_READ | PROT_WRITE) != 0) {
            fatal("cannot redirect ROCr's mmap: %s", strerror(errno));
        }
        __atomic_store_n(slot, replacement, __ATOMIC_RELAXED);
    }
}

void *map_buffer(const buffer &memory, void *address, size_t size,
                 int protection, int flags)
{
    if (memory.user_pages() || size > memory.size()) {
        errno = memory.user_pages() ? EPERM : EINVAL;
        return MAP_FAILED;
    }
    // This call chooses the address and raises the events that hooks expect.
    const int placement = flags & (MAP_FIXED | MAP_FIXED_NOREPLACE);
    void *place = mmap(address, size, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | placement, -1, 0);
    if (place == MAP_FAILED) {
        return MAP_FAILED;
    }
    if (const int error = memory.map_for_cpu(place, size, protection);
        error != 0) {
        munmap(place, size);
        errno = error;
        return MAP_FAILED;
    }
    return place;
}

} // namespace rocm_dmabuf::sim
