// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/runtime/driver.h"

#include "util/error.h"
#include "util/mutex.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <array>

namespace rocm_dmabuf::rocm {
namespace {

// From the kernel's interface, whose headers come with libdrm.
struct version_args {
    uint32_t major;
    uint32_t minor;
};

struct info_args {
    void *answer;
    uint32_t size;
    uint32_t query;
    std::array<uint32_t, 4> parameters;
};

struct device_info {
    std::array<uint64_t, 17> others;
    uint64_t flags;
};

constexpr unsigned long get_version = _IOR('K', 0x01, version_args);
constexpr unsigned long get_info = _IOW('d', 0x45, info_args);
constexpr uint32_t device_query = 0x16;
constexpr uint64_t fusion_flag = 1;

} // namespace

bool has_driver()
{
    return access("/dev/kfd", F_OK) == 0;
}

void require_driver()
{
    if (access("/dev/kfd", R_OK | W_OK) != 0) {
        throw error(error_kind::no_device,
                    errno_error("no GPU: /dev/kfd").what());
    }
}

// This binds no GPU to the process, so any ROCr can still start.
bool driver_exports_dmabuf()
{
    const unique_fd kfd(open("/dev/kfd", O_RDWR | O_CLOEXEC));
    version_args version{};
    return !call_driver(kfd.get(), get_version, &version) ||
           std::pair(version.major, version.minor) >= std::pair(1U, 12U);
}

bool is_apu(const std::string &render_node)
{
    const unique_fd node(open(render_node.c_str(), O_RDWR | O_CLOEXEC));
    device_info device{};
    info_args question{&device, sizeof(device), device_query, {}};
    return call_driver(node.get(), get_info, &question) &&
           (device.flags & fusion_flag) != 0;
}

unique_fd open_device(const std::string &path)
{
    unique_fd opened(open(path.c_str(), O_RDWR | O_CLOEXEC));
    if (!opened.valid()) {
        throw errno_error("cannot open " + path);
    }
    return opened;
}

std::shared_ptr<const unique_fd> shared_kfd()
{
    static ranked_mutex mutex;
    // Never destroyed: a mapping may be made during exit.
    static auto *const in_use = new std::weak_ptr<const unique_fd>;
    const lock_guard lock(mutex);
    std::shared_ptr<const unique_fd> kfd = in_use->lock();
    if (kfd == nullptr) {
        *in_use = kfd = std::make_shared<unique_fd>(open_device("/dev/kfd"));
    }
    return kfd;
}

bool call_driver(int device, unsigned long request, void *arguments)
{
    int result = 0;
    do {
        result = ioctl(device, request, arguments);
    } while (result != 0 && (errno == EINTR || errno == EAGAIN));
    return result == 0;
}

} // namespace rocm_dmabuf::rocm
