// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/ib/spans/host_buffer.h"

#include "util/error.h"

#include <sys/mman.h>

namespace rocm_dmabuf::uct::spans {

// Not from the heap, since libibverbs may keep registered pages from a fork.
host_buffer::host_buffer(abi::md *domain, const abi::md_ops &ops, size_t size)
    : domain_(domain), ops_(ops), size_(size),
      data_(mmap(nullptr, size, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))
{
    if (data_ == MAP_FAILED) {
        throw errno_error("mmap");
    }
    abi::reg_params params{};
    params.field_mask = abi::reg_field_flags;
    params.flags = UCT_MD_MEM_ACCESS_RMA | UCT_MD_MEM_FLAG_HIDE_ERRORS;
    errno = EIO;
    if (ops.mem_reg(domain, data_, size, &params, &memh_) != UCS_OK) {
        const int cause = errno;
        munmap(data_, size_);
        throw errno_error("the NIC refused to register " +
                              std::to_string(size) + " bytes of host memory",
                          cause);
    }
}

host_buffer::~host_buffer()
{
    const abi::dereg_params params{abi::dereg_field_memh, 0, memh_, nullptr};
    ops_.mem_dereg(domain_, &params);
    munmap(data_, size_);
}

} // namespace rocm_dmabuf::uct::spans
