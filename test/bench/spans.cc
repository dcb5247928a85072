// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// What a range of several pieces costs, beside a plain buffer.

#include "bench/bench.h"

#include <random>
#include <thread>

namespace rocm_dmabuf::test {
namespace {

double instructions_of(const std::function<void()> &work)
{
    return steps_of(work).instructions;
}

/// Moves blocks of a cache one by one. The wait for the NIC is not counted.
void move_blocks(link &both, const memory &cache)
{
    constexpr size_t block = 64 * KiB;
    const mapping mapped(both.ucp, cache);
    both.self.send(both.self.other(), mapped.pack());
    const remote_region theirs(both.ep(), both.self.receive(both.self.other()));
    std::mt19937 random(1);
    for (const operation which : {operation::put, operation::get}) {
        const auto sample = [&](bool to_the_end) {
            const size_t here = random() % (cache.size() / block) * block;
            const size_t there = random() % (cache.size() / block) * block;
            void *request = nullptr;
            const double posting = instructions_of([&] {
                request =
                    which == operation::put
                        ? theirs.put(cache.at(here), block, there, mapped.get())
                        : theirs.get(cache.at(here), block, there,
                                     mapped.get());
            });
            std::this_thread::sleep_for(std::chrono::milliseconds(5));
            const double completing = instructions_of(
                [&] { require(both.local.wait(request), "a transfer"); });
            return to_the_end ? posting + completing : posting;
        };
        if (both.self.index() == 0) {
            const std::string name = testing::PrintToString(which);
            report("instructions_for_a_" + name,
                   median_of(21, [&] { return sample(true); }));
            report("of_those_to_post_a_" + name,
                   median_of(21, [&] { return sample(false); }));
        }
    }
    both.self.barrier();
}

} // namespace

void measure_operations(rank &self, size_t handles)
{
    link both(self);
    move_blocks(both, vmm_memory(256 * MiB, handles));
}

void measure_registration(size_t handles)
{
    const context ucp;
    const auto time_for = [&](size_t count) {
        const vmm_memory cache(count * 64 * KiB, count);
        std::optional<mapping> mapped;
        return nanoseconds_of([&] {
            mapped.emplace(ucp, cache);
            mapped->pack();
        });
    };
    report("microseconds_to_register",
           median_of(3, [&] { return time_for(handles); }) / 1000);
}

} // namespace rocm_dmabuf::test
