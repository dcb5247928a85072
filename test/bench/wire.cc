// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Latency and bandwidth between two processes, which only hardware can rank.

#include "bench/bench.h"

namespace rocm_dmabuf::test {
namespace {

double half_round_trip(link &both, const memory &mine, size_t size)
{
    const auto send = [&] {
        require(both.local.wait(both.local.send(both.ep(), mine.at(), size)),
                "send");
    };
    const auto receive = [&] {
        require(both.local.wait(both.local.receive(mine.at(), size)),
                "receive");
    };
    return median_of(501, [&] {
        return nanoseconds_of([&] {
                   both.self.index() == 0 ? send() : receive();
                   both.self.index() == 0 ? receive() : send();
               }) /
               2;
    });
}

// The receiver's time counts, with all of a window's messages in flight.
double gigabytes_a_second(link &both, const memory &mine, size_t size)
{
    std::vector<void *> requests(mine.size() / size);
    const double time = median_of(11, [&] {
        both.self.barrier();
        return nanoseconds_of([&] {
            for (size_t i = 0; i < requests.size(); ++i) {
                char *place = mine.at(i * size);
                requests[i] = both.self.index() == 0
                                  ? both.local.receive(place, size)
                                  : both.local.send(both.ep(), place, size);
            }
            for (void *each : requests) {
                require(both.local.wait(each), "a message");
            }
        });
    });
    return static_cast<double>(mine.size()) / time;
}

} // namespace

void measure_wire(rank &self)
{
    link both(self);
    const pool_memory mine(64 * MiB, self.index() % gpu_count());
    const auto report_once = [&](const char *what, size_t size, double value) {
        if (self.index() == 0) {
            report(what + std::to_string(size), value);
        }
    };
    for (const size_t size : {size_t{8}, KiB, 8 * KiB, 64 * KiB}) {
        report_once("latency_", size, half_round_trip(both, mine, size));
    }
    for (const size_t size : {MiB, 16 * MiB}) {
        mine.fill(size + self.index());
        report_once("gigabytes_a_second_", size,
                    gigabytes_a_second(both, mine, size));
        if (!mine.holds(size + 1)) {
            give_up("wrong bytes");
        }
    }
}

} // namespace rocm_dmabuf::test
