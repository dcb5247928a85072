// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "clients/hip.h"

#include <dlfcn.h>

#include <array>

namespace rocm_dmabuf::test {
namespace {

// conda-forge's HIP comes without headers. These are from its stable C ABI.
constexpr int memcpy_default = 4;
constexpr unsigned attach_global = 1;

struct location {
    explicit location(int gpu) : id(gpu) {}

    int type = 1; // hipMemLocationTypeDevice
    int id;
};

struct allocation_properties {
    explicit allocation_properties(int gpu) : where(gpu) {}

    int type = 1; // hipMemAllocationTypePinned
    int handle_type = 0;
    location where;
    std::array<void *, 2> unused{};
};

struct access_rule {
    explicit access_rule(int gpu) : where(gpu) {}

    location where;
    int flags = 3; // hipMemAccessFlagsProtReadWrite
};

void *load_hip()
{
    if (std::string(HIP_LIBRARY).empty()) {
        skip_job("needs HIP: configure --with-hip=DIR");
    }
    void *library = dlopen(HIP_LIBRARY, RTLD_NOW | RTLD_GLOBAL);
    if (library == nullptr) {
        skip_job(std::string("this HIP does not load here: ") + dlerror());
    }
    return library;
}

// Each argument must have exactly the type of its parameter.
template <typename... Arguments>
void call(const char *name, Arguments... arguments)
{
    static void *const library = load_hip();
    const auto function =
        reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
    if (function == nullptr) {
        skip_job(std::string("this HIP lacks ") + name);
    }
    if (const int status = function(arguments...)) {
        give_up(std::string(name) + " returned " + std::to_string(status));
    }
}

constexpr void *default_stream = nullptr;
constexpr void *any_address = nullptr;
constexpr unsigned long long no_flags = 0;

} // namespace

int use_hip_device(int index)
{
    int count = 0;
    call("hipGetDeviceCount", &count);
    call("hipSetDevice", index % count);
    return index % count;
}

void hip_copy(void *to, const void *from, size_t length)
{
    call("hipMemcpy", to, from, length, memcpy_default);
    call("hipDeviceSynchronize");
}

hip_memory::hip_memory(size_t size, int gpu, allocator source)
    : memory(size, is_on_host(source) ? no_gpu : gpu), source_(source)
{
    switch (source_) {
    case plain:
        call("hipMalloc", &base_, size);
        break;
    case stream_ordered:
        call("hipMallocAsync", &base_, size, default_stream);
        call("hipStreamSynchronize", default_stream);
        break;
    case managed:
        call("hipMallocManaged", &base_, size, attach_global);
        break;
    case pinned:
        call("hipHostMalloc", &base_, size, 0U);
        break;
    }
}

hip_memory::~hip_memory()
{
    if (source_ == stream_ordered) {
        call("hipFreeAsync", base_, default_stream);
        call("hipStreamSynchronize", default_stream);
    } else {
        call(source_ == pinned ? "hipHostFree" : "hipFree", base_);
    }
}

hip_reservation::hip_reservation(size_t capacity, int gpu)
    : memory(0, gpu), capacity_(capacity)
{
    call("hipMemAddressReserve", &base_, capacity, size_t{0}, any_address,
         no_flags);
}

hip_reservation::~hip_reservation()
{
    while (!pieces_.empty()) {
        shrink();
    }
    call("hipMemAddressFree", base_, capacity_);
}

void hip_reservation::grow(size_t length)
{
    const allocation_properties properties(gpu_);
    const access_rule rule(gpu_);
    void *handle = nullptr;
    call("hipMemCreate", &handle, length, &properties, no_flags);
    call("hipMemMap", at(size_), length, size_t{0}, handle, no_flags);
    pieces_.emplace_back(handle, length);
    size_ += length;
    // HIP 7.2 refuses a piece alone, unless it is as long as the first ones.
    call("hipMemSetAccess", at(), size_, &rule, size_t{1});
}

void hip_reservation::shrink()
{
    const auto [handle, length] = pieces_.back();
    pieces_.pop_back();
    size_ -= length;
    call("hipMemUnmap", at(size_), length);
    call("hipMemRelease", handle);
}

} // namespace rocm_dmabuf::test
