// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// What a free costs beside many loans, and how much messages register.

#include "bench/bench.h"

#include <ctime>

namespace rocm_dmabuf::test {
namespace {

constexpr size_t handle = 64 * KiB;

double cpu_microseconds()
{
    timespec now{};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return static_cast<double>(now.tv_sec) * 1e6 +
           static_cast<double>(now.tv_nsec) / 1e3;
}

/// The CPU time of both processes. Rank 1 sleeps, but for its watcher.
double cost_of_unmaps(link &both, size_t count, bool backwards)
{
    rank &self = both.self;
    std::optional<vmm_memory> lent;
    // ROCr searches a list to release a handle, so that is left for afterwards.
    std::vector<hsa_amd_vmem_alloc_handle_t> kept;
    if (self.index() == 0) {
        lent.emplace(count * handle, count);
        for (size_t at = 0; at < lent->size(); at += handle) {
            require(hsa_amd_vmem_retain_alloc_handle(&kept.emplace_back(),
                                                     lent->at(at)),
                    "retain a handle");
        }
        const mapping mapped(both.ucp, *lent);
        self.send(1, mapped.pack());
        self.barrier();
    } else {
        const remote_region imported(both.ep(), self.receive(0));
        if (machine_counter("gpu.imports") < count) {
            give_up("not every handle is lent");
        }
        self.barrier();
    }
    const auto progress = std::exchange(self.while_waiting, nullptr);
    self.barrier();
    const double start = cpu_microseconds();
    for (size_t i = 0; lent && i < count; ++i) {
        lent->unmap((backwards ? count - 1 - i : i) * handle);
    }
    self.barrier();
    const double own = cpu_microseconds() - start;
    self.send_value(self.other(), own);
    const double total = own + self.receive_value<double>(self.other());
    self.while_waiting = progress;
    std::for_each(kept.begin(), kept.end(), hsa_amd_vmem_handle_release);
    return total;
}

} // namespace

void measure_frees_beside_loans(rank &self, size_t count)
{
    link both(self);
    for (const bool backwards : {false, true}) {
        const double total = cost_of_unmaps(both, count, backwards);
        if (self.index() == 0) {
            report("cpu_microseconds_a_free_of_" + std::to_string(count) +
                       (backwards ? "_lent_backwards" : "_lent"),
                   total / static_cast<double>(count));
        }
    }
}

void measure_registered_bytes(rank &self)
{
    constexpr size_t count = 200;
    constexpr size_t slice = 256 * KiB;
    link_options options;
    options.peer_errors = true;
    link both(self, options);
    for (const auto &[name, step] :
         {std::pair{"apart", 2 * slice}, {"overlapping", slice / 2}}) {
        const pool_memory all((count + 1) * step + slice);
        both.move(operation::tag, all.at(count * step + slice / 2), slice / 2);
        const uint64_t before = machine_counter("nic.registered_bytes");
        self.barrier();
        for (size_t i = 0; i < count; ++i) {
            both.move(operation::tag, all.at(i * step), slice);
        }
        if (self.index() == 0) {
            report(std::string("mib_registered_for_slices_") + name,
                   static_cast<double>(machine_counter("nic.registered_bytes") -
                                       before) /
                       MiB);
        }
        self.barrier();
    }
}

} // namespace rocm_dmabuf::test
