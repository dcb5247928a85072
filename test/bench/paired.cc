// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "bench/bench.h"

#include <malloc.h>

namespace rocm_dmabuf::test {
namespace {

uint64_t engine_commands()
{
    return process_counter("gpu.copies.sdma") +
           process_counter("gpu.copies.kernel");
}

struct batch_result {
    double time;
    double posting;
    double commands;
    double heap;
};

/// Gets blocks in runs of 8 adjacent ones, as NIXL does: no progress, one
/// flush.
batch_result read_blocks(rank &self, size_t count, size_t block, int repeats)
{
    link both(self);
    const pool_memory mine(2 * count * block, self.index());
    mine.fill(self.index());
    const mapping mapped(both.ucp, mine);
    // The exporter sleeps, which leaves a core to the simulated engines.
    auto progress = std::exchange(self.while_waiting, nullptr);
    batch_result result{};
    if (self.index() == 1) {
        self.send(0, mapped.pack());
    } else {
        const remote_region theirs(both.ep(), self.receive(1));
        const auto post = [&] {
            for (size_t i = 0; i < count; ++i) {
                const size_t offset = (i / 8 * 16 + i % 8) * block;
                void *request =
                    theirs.get(mine.at(offset), block, offset, mapped.get());
                if (UCS_PTR_IS_ERR(request)) {
                    give_up("a get failed");
                }
                if (request != nullptr) {
                    ucp_request_free(request);
                }
            }
        };
        const auto per_get = [&](double total) {
            return total / static_cast<double>(count);
        };
        const auto flush = [&] {
            require(both.local.flush(both.ep()), "flush");
        };
        const size_t heap = mallinfo2().uordblks + mallinfo2().hblkhd;
        const uint64_t commands = engine_commands();
        result.time = per_get(median_of(repeats, [&] {
            return nanoseconds_of([&] {
                post();
                flush();
            });
        }));
        result.commands =
            per_get(static_cast<double>(engine_commands() - commands)) /
            (repeats + 1);
        result.heap = per_get(static_cast<double>(mallinfo2().uordblks +
                                                  mallinfo2().hblkhd - heap));
        result.posting = per_get(median_of(repeats, [&] {
            const double posting = nanoseconds_of(post);
            flush();
            return posting;
        }));
        if (!mine.holds(16 * block, 8 * block, 1, 16 * block)) {
            give_up("wrong bytes");
        }
    }
    self.barrier();
    self.while_waiting = std::move(progress);
    self.barrier();
    return result;
}

double half_round_trip(link &both, const memory &mine, size_t size, int trips)
{
    const auto send = [&] {
        require(both.local.wait(both.local.send(both.ep(), mine.at(), size)),
                "send");
    };
    const auto receive = [&] {
        require(both.local.wait(both.local.receive(mine.at(), size)),
                "receive");
    };
    return median_of(trips, [&] {
        return nanoseconds_of([&] {
                   both.self.index() == 0 ? send() : receive();
                   both.self.index() == 0 ? receive() : send();
               }) /
               2;
    });
}

} // namespace

void measure_batch(rank &self)
{
    const batch_result result = read_blocks(self, 1000, 16 * KiB, 41);
    if (self.index() == 0) {
        report("batch_get", result.time);
        report("batch_post", result.posting);
        report("batch_commands", result.commands);
    }
}

void measure_descriptor_growth(rank &self, size_t count)
{
    const batch_result result = read_blocks(self, count, 512, 5);
    if (self.index() == 0) {
        report("get_" + std::to_string(count), result.time);
        report("heap_per_get_" + std::to_string(count), result.heap);
    }
}

void measure_messages(rank &self)
{
    link both(self);
    const pool_memory mine(16 * MiB, self.index());
    for (const size_t size : {size_t{8}, KiB, 8 * KiB, 64 * KiB, 16 * MiB}) {
        const double time =
            half_round_trip(both, mine, size, size > MiB ? 21 : 501);
        if (self.index() == 0) {
            report("tag_" + std::to_string(size), time);
        }
    }
}

} // namespace rocm_dmabuf::test
