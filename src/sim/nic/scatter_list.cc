// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/nic/scatter_list.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace rocm_dmabuf::sim {

scatter_list::scatter_list(process_number owner, uint32_t protection_domain)
    : owner_(owner), protection_domain_(protection_domain), registered_(true)
{
}

scatter_list::scatter_list(void *data, size_t size)
    : owner_(this_process()), registered_(false), count_(1), size_(size)
{
    parts_[0] = {data, size};
}

bool scatter_list::add(fabric &shared, uint32_t key, uint64_t iova,
                       uint64_t size, uint32_t access)
{
    // Hardware does not check the key of an empty transfer.
    if (size == 0) {
        return true;
    }
    const memory_region *region = shared.regions.find(key);
    if (region == nullptr || region->owner != owner_ ||
        region->protection_domain != protection_domain_ ||
        (region->access & access) != access) {
        return false;
    }
    const uint64_t start = iova - region->iova;
    if (iova < region->iova || start > region->length ||
        size > region->length - start) {
        return false;
    }
    parts_[count_] = {reinterpret_cast<void *>(region->backing + start), size};
    byte_counters_[count_] = region->byte_counter;
    ++count_;
    size_ += size;
    return true;
}

bool scatter_list::add(fabric &shared, const ibv_sge *sges, int count,
                       uint64_t skip, uint64_t size, uint32_t access)
{
    for (int i = 0; i < count; ++i) {
        const uint64_t skipped = std::min<uint64_t>(skip, sges[i].length);
        const uint64_t taken = std::min(size, sges[i].length - skipped);
        if (!add(shared, sges[i].lkey, sges[i].addr + skipped, taken, access)) {
            return false;
        }
        skip -= skipped;
        size -= taken;
    }
    return true;
}

void scatter_list::count_bytes() const
{
    for (size_t i = 0; registered_ && i < count_; ++i) {
        this_machine().count(owner_, byte_counters_[i], parts_[i].iov_len);
    }
}

bool scatter_list::copy_from(const scatter_list &source) const
{
    if (source.size_ == 0) {
        return true;
    }
    const bool writing = source.owner_ == this_process();
    const scatter_list &local = writing ? source : *this;
    const scatter_list &remote = writing ? *this : source;
    const process_record &peer = this_machine().process(remote.owner_);
    const bool same_namespace =
        peer.pid_namespace ==
        this_machine().process(this_process()).pid_namespace;
    // A raw call, since sanitizers would take the NIC's access for the CPU's.
    const long moved =
        same_namespace
            ? syscall(writing ? SYS_process_vm_writev : SYS_process_vm_readv,
                      peer.pid, local.parts_.data(), local.count_,
                      remote.parts_.data(), remote.count_, 0L)
            : -1;
    if (!same_namespace || (moved < 0 && errno == EPERM)) {
        fatal("a NIC cannot reach process %d: its users must share one user, "
              "one PID namespace and the right to trace each other",
              peer.pid);
    }
    if (moved != static_cast<long>(source.size_)) {
        return false;
    }
    source.count_bytes();
    count_bytes();
    return true;
}

} // namespace rocm_dmabuf::sim
