// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Host memory that the application calls ROCm's, as MPI does with what HIP has
// allocated.

#include "support/job.h"
#include "support/ucp_link.h"

namespace rocm_dmabuf::test {
namespace {

constexpr size_t size = 2 * MiB;

/// Rank 0 gets from and puts to rank 1.
void get_and_put(link &both, const memory &mine, ucs_memory_type_t hint)
{
    const mapping mapped(both.ucp, mine.at(), size, 0, hint);
    EXPECT_EQ(mapped.type(), hint);
    rank &self = both.self;
    self.send(self.other(), mapped.pack());
    const remote_region theirs(both.ep(), self.receive(self.other()));
    for (const size_t length : {size_t{8}, 20 * KiB, size}) {
        for (const operation which : {operation::get, operation::put}) {
            const bool is_source =
                (self.index() == 0) == (which == operation::put);
            mine.fill(is_source ? length : 0);
            self.barrier();
            if (self.index() == 0) {
                void *request =
                    which == operation::get
                        ? theirs.get(mine.at(), length, 0, mapped.get())
                        : theirs.put(mine.at(), length, 0, mapped.get());
                EXPECT_EQ(both.local.finish(both.ep(), request), UCS_OK);
            }
            self.barrier();
            EXPECT_TRUE(mine.holds(0, length, length));
        }
    }
}

/// Whether the ranks are on two nodes, and the hint.
using hinted = testing::TestWithParam<std::tuple<bool, ucs_memory_type_t>>;

INSTANTIATE_TEST_SUITE_P(
    on, hinted,
    testing::Combine(testing::Bool(),
                     testing::Values(UCS_MEMORY_TYPE_ROCM,
                                     UCS_MEMORY_TYPE_ROCM_MANAGED)),
    [](const auto &info) {
        return std::string(std::get<bool>(info.param) ? "two_nodes_"
                                                      : "one_node_") +
               (std::get<1>(info.param) == UCS_MEMORY_TYPE_ROCM ? "rocm"
                                                                : "managed");
    });

TEST_P(hinted, host_memory_moves_to_its_like_and_to_gpu_memory)
{
    const auto [over_nic, hint] = GetParam();
    if (!over_nic && ucx_minor() >= 23) {
        GTEST_SKIP() << "this UCP asserts that a peer's hint is the true type";
    }
    if (over_nic && hint == UCS_MEMORY_TYPE_ROCM_MANAGED &&
        has_in_tree_module() && ucx_minor() == 18) {
        GTEST_SKIP()
            << "Debian 13's UCP fails an assertion when it rates that get";
    }
    job ranks = job().ranks(2).quick_start().prefer({"--svm"});
    (over_nic ? ranks.over_nic() : ranks.prefer({"--nics=0"}))
        .run([hint = hint](rank &self) {
            link both(self);
            for (const auto kind :
                 {host_memory::pinned, host_memory::managed}) {
                const host_memory host(size, kind);
                get_and_put(both, host, hint);
                for (const int rank_on_gpu : {0, 1}) {
                    if (self.index() == rank_on_gpu) {
                        get_and_put(both, pool_memory(size),
                                    UCS_MEMORY_TYPE_ROCM);
                    } else {
                        get_and_put(both, host, hint);
                    }
                }
            }
        });
}

} // namespace
} // namespace rocm_dmabuf::test
