// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Preloaded, this makes any UCX pack keys as a snapshot from before 1.16 did,
// with no address and length among the arguments.

#include "uct/abi/declarations.h"

ucs_status_t uct_md_mkey_pack(uct_md_h md, uct_mem_h memh, void *rkey_buffer)
{
    namespace abi = rocm_dmabuf::uct::abi;
    using older = ucs_status_t (*)(uct_md_h, uct_mem_h, const void *, void *,
                                   void *, void *);
    const abi::pack_params params{};
    return abi::cast_op<older>(reinterpret_cast<abi::md *>(md)->ops->mkey_pack)(
        md, memh, &params, rkey_buffer, nullptr, nullptr);
}
