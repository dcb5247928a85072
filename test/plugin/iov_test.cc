// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// An iov whose elements are of different kinds of memory.

#include "support/job.h"
#include "support/ucp_link.h"

namespace rocm_dmabuf::test {
namespace {

/// Each letter is an element: host, pool or VMM memory, or an empty one.
class mixed_iov {
public:
    mixed_iov(const std::string &kinds, size_t size)
    {
        for (const char kind : kinds) {
            if (kind == '0') {
                elements.push_back({this, 0});
                continue;
            }
            if (kind == 'h') {
                parts.push_back(std::make_unique<host_memory>(size));
            } else if (kind == 'p') {
                parts.push_back(std::make_unique<pool_memory>(size));
            } else {
                parts.push_back(std::make_unique<vmm_memory>(size));
            }
            elements.push_back({parts.back()->at(), size});
        }
    }

    std::vector<std::unique_ptr<memory>> parts;
    std::vector<ucp_dt_iov_t> elements;
};

/// The other end has pool memory alone.
void send_each_way(link &both, const std::string &kinds)
{
    for (const size_t size : {4 * KiB, MiB}) {
        mixed_iov mine(both.self.index() == 0 ? kinds : "pp", size);
        for (const int sender : {0, 1}) {
            SCOPED_TRACE(kinds + " from rank " + std::to_string(sender));
            const bool sends = both.self.index() == sender;
            for (size_t i = 0; i < mine.parts.size(); ++i) {
                mine.parts[i]->fill(sends ? 1 + i : 0);
            }
            require(both.local.wait(
                        sends ? both.local.send(both.ep(), mine.elements)
                              : both.local.receive(mine.elements)),
                    "move an iov");
            for (size_t i = 0; i < mine.parts.size(); ++i) {
                EXPECT_TRUE(mine.parts[i]->holds(1 + i));
            }
        }
    }
}

job pair()
{
    // A UCX that checks its parameters refuses these, and says why.
    const auto build =
        job().without_plugin().output_of({ucx_program("ucx_info"), "-v"});
    job ranks = job().ranks(2).quick_start().timeout(30);
    if (build && build->find("--disable-params-check") == std::string::npos) {
        ranks.skip("this UCX refuses an iov of several kinds");
    }
    return ranks;
}

void send_every_mix(rank &self)
{
    link both(self);
    for (const char *kinds : {"hv", "vh", "hp", "ph", "pv", "0pv"}) {
        send_each_way(both, kinds);
    }
}

TEST(mixed_iov, arrives_inside_a_node)
{
    pair().prefer({"--bar=small", "--nics=0"}).run(send_every_mix);
}

TEST(mixed_iov, arrives_across_a_nic)
{
    pair().over_nic().prefer({"--bar=small"}).run([](rank &self) {
        send_every_mix(self);
        EXPECT_GT(machine_counter("nic.bytes.dmabuf"), 0U);
    });
}

TEST(mixed_iov, is_staged_whole_if_a_later_element_must_be)
{
    if (ucx_minor() < 22) {
        GTEST_SKIP() << "this UCX cannot stage one range";
    }
    pair()
        .over_nic()
        .machine({"--machine=ubuntu-22.04"})
        .logs("WARN .*VMM memory reaches a NIC only through dma-buf", 1)
        .run([](rank &self) {
            link both(self);
            send_each_way(both, "pv");
            EXPECT_TRUE(self.index() == 1 ||
                        plugin_counter("staged_bytes") >= 4 * MiB);
        });
}

} // namespace
} // namespace rocm_dmabuf::test
