// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/gpu/svm.h"

#include "sim/gpu/engines.h"
#include "sim/gpu/kfd_memory.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <bitset>
#include <cerrno>

namespace rocm_dmabuf::sim::kfd {
namespace {

using agent_set = std::bitset<max_gpu_agents>;

/// svm_range_set_default_attributes(), with XNACK off.
struct attributes {
    bool were_set = false;
    agent_set access;
    agent_set in_place;
    uint32_t flags =
        KFD_IOCTL_SVM_FLAG_HOST_ACCESS | KFD_IOCTL_SVM_FLAG_COHERENT;
};

struct svm_ranges {
    using map = std::map<uint64_t, attributes>;

    /// Makes a range start at the address.
    map::iterator cut_at(uint64_t address)
    {
        return by_start
            .emplace(address, std::prev(by_start.upper_bound(address))->second)
            .first;
    }

    std::mutex mutex;
    map by_start{{0, {}}};
};

/// Calls `visit` with the attributes of each part of the range.
template <typename visitor>
void for_each_part(uint64_t address, uint64_t size, const visitor &visit)
{
    auto &ranges = per_process<svm_ranges>();
    const std::lock_guard lock(ranges.mutex);
    const auto end = ranges.cut_at(address + size);
    for (auto next = ranges.cut_at(address); next != end; ++next) {
        visit(next->second);
    }
}

bool names_gpu(const kfd_ioctl_svm_attribute &attribute)
{
    return attribute.type == KFD_IOCTL_SVM_ATTR_ACCESS ||
           attribute.type == KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE ||
           attribute.type == KFD_IOCTL_SVM_ATTR_NO_ACCESS;
}

// svm_range_apply_attrs()
void apply(const kfd_ioctl_svm_attribute &attribute, attributes &part)
{
    part.were_set = true;
    if (names_gpu(attribute)) {
        const int agent = agent_of(attribute.value).value();
        part.access[agent] = attribute.type == KFD_IOCTL_SVM_ATTR_ACCESS;
        part.in_place[agent] =
            attribute.type == KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE;
    } else if (attribute.type == KFD_IOCTL_SVM_ATTR_SET_FLAGS) {
        part.flags |= attribute.value;
    } else if (attribute.type == KFD_IOCTL_SVM_ATTR_CLR_FLAGS) {
        part.flags &= ~attribute.value;
    }
}

void set(uint64_t address, uint64_t size,
         const kfd_ioctl_svm_attribute &attribute)
{
    for_each_part(address, size,
                  [&](attributes &part) { apply(attribute, part); });
    if (names_gpu(attribute) &&
        attribute.type != KFD_IOCTL_SVM_ATTR_NO_ACCESS) {
        engines::pause()
            .table(agent_of(attribute.value).value())
            .share(address, address + size);
    }
}

// svm_range_get_attr() tells what holds for the whole range.
void get(uint64_t address, uint64_t size, kfd_ioctl_svm_attribute &attribute)
{
    attributes all{true, ~agent_set(), ~agent_set(), UINT32_MAX};
    uint32_t any_flags = 0;
    for_each_part(address, size, [&](const attributes &part) {
        all.access &= part.access;
        all.in_place &= part.in_place;
        all.flags &= part.flags;
        any_flags |= part.flags;
    });
    if (names_gpu(attribute)) {
        const int agent = agent_of(attribute.value).value();
        attribute.type = all.in_place[agent]
                             ? KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE
                             : KFD_IOCTL_SVM_ATTR_NO_ACCESS;
        if (all.access[agent]) {
            attribute.type = KFD_IOCTL_SVM_ATTR_ACCESS;
        }
    } else if (attribute.type == KFD_IOCTL_SVM_ATTR_SET_FLAGS) {
        attribute.value = all.flags;
    } else if (attribute.type == KFD_IOCTL_SVM_ATTR_CLR_FLAGS) {
        attribute.value = ~any_flags;
    }
}

} // namespace

bool pages_exist(uint64_t address, uint64_t size)
{
    return syscall(SYS_msync, address, size, MS_ASYNC) == 0;
}

bool has_svm_range(uint64_t address, uint64_t size)
{
    bool found = false;
    if (hardware().svm) {
        for_each_part(address, size,
                      [&](const attributes &part) { found |= part.were_set; });
    }
    return found;
}

int svm(kfd_ioctl_svm_args &args)
{
    if (!hardware().svm || args.op > KFD_IOCTL_SVM_OP_GET_ATTR ||
        args.size == 0 || (args.start_addr | args.size) % page_size != 0) {
        return EINVAL;
    }
    if (!pages_exist(args.start_addr, args.size)) {
        return EFAULT;
    }
    for (uint32_t i = 0; i < args.nattr; ++i) {
        kfd_ioctl_svm_attribute &attribute = args.attrs[i];
        if (names_gpu(attribute) && !agent_of(attribute.value).has_value()) {
            return EINVAL;
        }
        if (args.op == KFD_IOCTL_SVM_OP_SET_ATTR) {
            set(args.start_addr, args.size, attribute);
        } else {
            get(args.start_addr, args.size, attribute);
        }
    }
    return 0;
}

} // namespace rocm_dmabuf::sim::kfd
