// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/gpu/kernels.h"

#include "sim/process/faults.h"
#include "sim/process/process.h"

#include <elf.h>
#include <hsa/amd_hsa_kernel_code.h>

#include <cstring>

namespace rocm_dmabuf::sim {
namespace {

// ROCr's kernels take a start address for each phase of their work.
struct rocr_fill_arguments {
    uint64_t start;
    uint64_t tail_start;
    uint64_t end;
    uint32_t value;
    uint32_t work_items;
};

template <size_t phases>
struct rocr_copy_arguments {
    struct {
        uint64_t source;
        uint64_t destination;
    } start[phases], end;
    uint32_t work_items;
};
using rocr_aligned_copy_arguments = rocr_copy_arguments<4>;
using rocr_misaligned_copy_arguments = rocr_copy_arguments<2>;

constexpr uint32_t rocr_fill_grid = 64 * compute_units;
constexpr uint32_t rocr_copy_grid = 256 * compute_units;

// These two are as in HIP 6.3.
struct hip_copy_arguments {
    uint64_t source;
    uint64_t destination;
    uint64_t size;
};

struct hip_fill_arguments {
    uint64_t start;
    uint64_t pattern;
    uint32_t pattern_elements;
    uint32_t element_size;
    uint64_t end;
};

class launch {
public:
    launch(queue &ring, const gpu_memory &memory,
           const hsa_kernel_dispatch_packet_t &dispatch)
        : ring_(ring), memory_(memory), dispatch_(dispatch)
    {
    }

    /// ROCr's kernels have no names. They are told apart by their grid and the
    /// alignment of their arguments, and the count of work items among the
    /// arguments confirms the guess.
    bool run_as_rocr_kernel() const
    {
        const auto &code =
            memory_.at<amd_kernel_code_t>(dispatch_.kernel_object);
        if (code.kernel_code_entry_byte_offset != sizeof(code)) {
            return false;
        }
        if (dispatch_.grid_size_x == rocr_fill_grid) {
            return run_rocr_fill();
        }
        const auto &first = arguments<rocr_aligned_copy_arguments>().start[0];
        return (first.source ^ first.destination) % sizeof(uint32_t) == 0
                   ? run_rocr_copy<rocr_aligned_copy_arguments>()
                   : run_rocr_copy<rocr_misaligned_copy_arguments>();
    }

    void run_by_name() const
    {
        const std::string name = kernel_name();
        if (name == "__amd_rocclr_copyBuffer.kd") {
            const auto &given = arguments<hip_copy_arguments>();
            copy(given.destination, given.source, given.size);
        } else if (name == "__amd_rocclr_fillBufferAligned.kd") {
            const auto &given = arguments<hip_fill_arguments>();
            memory_.fill(given.start, &memory_.at<char>(given.pattern),
                         given.pattern_elements * given.element_size,
                         given.end - given.start);
        } else {
            fatal("cannot run the GPU kernel %s: only the copy and fill "
                  "kernels of ROCr and HIP are simulated",
                  name.c_str());
        }
    }

private:
    template <typename layout>
    const layout &arguments() const
    {
        return memory_.at<layout>(
            reinterpret_cast<uint64_t>(dispatch_.kernarg_address));
    }

    bool run_rocr_fill() const
    {
        const auto &given = arguments<rocr_fill_arguments>();
        if (given.work_items != rocr_fill_grid) {
            return false;
        }
        memory_.fill(given.start, &given.value, sizeof(given.value),
                     given.end - given.start);
        return true;
    }

    template <typename layout>
    bool run_rocr_copy() const
    {
        const auto &given = arguments<layout>();
        if (dispatch_.grid_size_x != rocr_copy_grid ||
            given.work_items != rocr_copy_grid) {
            return false;
        }
        copy(given.start[0].destination, given.start[0].source,
             given.end.source - given.start[0].source);
        return true;
    }

    void copy(uint64_t destination, uint64_t source, uint64_t size) const
    {
        count(counter::submissions);
        if (injected_error(fault_site::copy, size) != 0) {
            ring_.copy_failed = true;
            return;
        }
        memory_.copy(destination, source, size);
        count(counter::kernel_copies);
        count(counter::kernel_bytes, size);
        count(counter_index(gpu_counter::copies, ring_.agent));
        count(counter_index(gpu_counter::bytes, ring_.agent), size);
    }

    /// Returns the addresses of the dynamic section's tables, by tag.
    std::map<int64_t, uint64_t> dynamic_tables(uint64_t image) const
    {
        const auto &elf = memory_.at<Elf64_Ehdr>(image);
        const auto *segments = &memory_.at<Elf64_Phdr>(image + elf.e_phoff);
        std::map<int64_t, uint64_t> tables;
        for (int i = 0; i < elf.e_phnum; ++i) {
            if (segments[i].p_type != PT_DYNAMIC) {
                continue;
            }
            for (const auto *entry =
                     &memory_.at<Elf64_Dyn>(image + segments[i].p_vaddr);
                 entry->d_tag != DT_NULL; ++entry) {
                tables[entry->d_tag] = image + entry->d_un.d_ptr;
            }
        }
        return tables;
    }

    /// A loaded code object keeps its ELF header and its symbols just below its
    /// kernel descriptors.
    std::string kernel_name() const
    {
        uint64_t image = page_floor(dispatch_.kernel_object);
        while (memcmp(&memory_.at<char>(image), ELFMAG, SELFMAG) != 0) {
            image -= page_size;
        }
        auto tables = dynamic_tables(image);
        const auto *symbols = &memory_.at<Elf64_Sym>(tables[DT_SYMTAB]);
        const auto symbol_count =
            memory_.load<Elf64_Word>(tables[DT_HASH] + sizeof(Elf64_Word));
        for (uint32_t i = 0; i < symbol_count; ++i) {
            if (image + symbols[i].st_value == dispatch_.kernel_object) {
                return &memory_.at<char>(tables[DT_STRTAB] +
                                         symbols[i].st_name);
            }
        }
        return "(unnamed)";
    }

    queue &ring_;
    const gpu_memory &memory_;
    const hsa_kernel_dispatch_packet_t &dispatch_;
};

} // namespace

void run_kernel(queue &ring, const gpu_memory &memory,
                const hsa_kernel_dispatch_packet_t &dispatch)
{
    const launch kernel(ring, memory, dispatch);
    if (!kernel.run_as_rocr_kernel()) {
        kernel.run_by_name();
    }
}

} // namespace rocm_dmabuf::sim
