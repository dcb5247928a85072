// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/memory/current_gpu.h"

#include "util/shared_library.h"

namespace rocm_dmabuf::rocm {
namespace {

// HIP says 0 for a thread that has chosen nothing, so that counts only in a
// thread that has been seen to choose.
std::optional<unsigned> chosen_in_hip()
{
    thread_local bool chooses = false;
    for (const std::string &file : loaded_files("libamdhip64")) {
        const std::optional<shared_library> hip = shared_library::loaded(file);
        int (*get_device)(int *) = nullptr;
        int number = 0;
        if (hip && hip->bind("hipGetDevice", get_device) &&
            get_device(&number) == 0 && (chooses || number != 0)) {
            chooses = true;
            return number;
        }
    }
    return std::nullopt;
}

} // namespace

const gpu &current_gpu::get() const
{
    const runtime &rocm = memory_.rocm();
    if (rocm.has_one_gpu()) {
        return rocm.default_gpu();
    }
    if (const auto number = chosen_in_hip()) {
        return rocm.hip_gpu(*number);
    }
    const gpu *used = last_used_;
    if (used == nullptr) {
        used = memory_.gpu_in_use();
    }
    return used != nullptr ? *used : rocm.default_gpu();
}

} // namespace rocm_dmabuf::rocm
