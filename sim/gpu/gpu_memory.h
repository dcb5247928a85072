// SPDX-License-Identifier: BSD-3-Clause
// Memory as an engine reaches it. Every address goes through the GPU's page
// table, so a missing mapping is a GPU memory fault, as on hardware.
#pragma once

#include "sim/gpu/page_table.h"

namespace rocm_dmabuf::sim {

/// Thrown by every access that the page table forbids.
struct page_fault {
    uint64_t address;
    bool read_only;
};

class gpu_memory {
public:
    explicit gpu_memory(const page_table &table) : table_(table) {}

    template <typename type>
    const type &at(uint64_t address) const
    {
        return *reinterpret_cast<const type *>(
            translate(address, sizeof(type), access::read).data);
    }

    template <typename type>
    type load(uint64_t address) const
    {
        return __atomic_load_n(&at<type>(address), __ATOMIC_ACQUIRE);
    }

    template <typename type>
    void store(uint64_t address, type value) const
    {
        __atomic_store_n(writable<type>(address), value, __ATOMIC_RELEASE);
    }

    void add(uint64_t address, uint64_t value) const
    {
        __atomic_fetch_add(writable<uint64_t>(address), value,
                           __ATOMIC_ACQ_REL);
    }

    /// Counts the bytes by what backs each end.
    void copy(uint64_t destination, uint64_t source, uint64_t size) const;
    void fill(uint64_t destination, const void *pattern, uint64_t pattern_size,
              uint64_t size) const;

private:
    enum class access { read, write };

    struct extent {
        char *data;
        uint64_t size;
        /// Null for host memory that the SVM API shares.
        const buffer *memory;
    };

    /// The leading part of the range that is contiguous.
    extent translate(uint64_t address, uint64_t size, access kind) const;

    template <typename type>
    type *writable(uint64_t address) const
    {
        return reinterpret_cast<type *>(
            translate(address, sizeof(type), access::write).data);
    }

    const page_table &table_;
};

/// Finds what gpu_memory::copy() needs from the dynamic loader, whose lock an
/// engine must not wait for.
void prepare_copies();

} // namespace rocm_dmabuf::sim
