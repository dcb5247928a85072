#pragma once

#include "path/survey.h"
#include "rocm/handles.h"
#include "util/error.h"

namespace rocm_dmabuf::path {

/// What a survey needs of a running ROCr, which must outlive it.
inline gpu_runtime runtime_of(const rocm::system &rocr)
{
    return {rocr.exports_dmabuf, [&rocr](const auto &use) {
                constexpr size_t size = 4096;
                rocm::pool_buffer vram;
                try {
                    vram =
                        rocm::allocate(rocr.hsa, rocr.default_gpu().pool, size);
                } catch (const error &) {
                    return false;
                }
                use(vram.get(), size);
                return true;
            }};
}

} // namespace rocm_dmabuf::path
