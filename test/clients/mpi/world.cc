// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// The MPI program's argument is the route that large messages must take:
// "dmabuf", "peermem", "ipc" or "staging".

#include "clients/mpi/world.h"

#include "support/probes.h"

namespace rocm_dmabuf::test {
namespace {

place own_place;
std::string route_name;

bool over_nic()
{
    return route_name == "dmabuf" || route_name == "peermem";
}

std::string nic_route()
{
    return over_nic() ? route_name : "dmabuf";
}

uint64_t total_of(const std::string &counter)
{
    const uint64_t mine = plugin_counter(counter);
    uint64_t sum = 0;
    MPI_Allreduce(&mine, &sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

std::optional<uint64_t> simulated(const std::string &counter)
{
    return on_hardware() ? std::nullopt
                         : std::optional(machine_counter(counter));
}

void find_place()
{
    auto &[self, ranks, next, previous, gpu] = own_place;
    MPI_Comm_rank(MPI_COMM_WORLD, &self);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    next = (self + 1) % ranks;
    previous = (self + ranks - 1) % ranks;
    gpu = use_hip_device(self);
}

// One rank reports, since a launcher mixes the lines of several.
void report_passes()
{
    const int passed =
        testing::UnitTest::GetInstance()->successful_test_count();
    int fewest = 0;
    MPI_Reduce(&passed, &fewest, 1, MPI_INT, MPI_MIN, 0, MPI_COMM_WORLD);
    if (own_place.self == 0) {
        const std::string line =
            "every rank passed " + std::to_string(fewest) + " tests\n";
        std::fputs(line.c_str(), stderr);
    }
}

} // namespace

const place &world()
{
    return own_place;
}

traffic::traffic()
{
    // A window's target may still be serving a slower rank.
    MPI_Barrier(MPI_COMM_WORLD);
    staged_ = total_of("staged_bytes");
    ipc_ = total_of("ipc_bytes");
    registrations_ = total_of("registrations_" + nic_route());
    direct_ = simulated("nic.bytes." + nic_route());
    rdma_ = simulated("nic.rdma_bytes");
    host_ = simulated("nic.bytes.host");
    MPI_Barrier(MPI_COMM_WORLD);
}

void traffic::expect_route(size_t bytes) const
{
    const traffic now;
    if (route_name == "staging") {
        EXPECT_GE(now.staged_ - staged_, bytes);
        EXPECT_EQ(now.ipc_, ipc_);
        return;
    }
    EXPECT_EQ(now.staged_, staged_);
    if (over_nic()) {
        EXPECT_EQ(now.ipc_, ipc_);
        EXPECT_GT(now.registrations_, 0U);
    } else {
        EXPECT_GE(now.ipc_ - ipc_, bytes);
    }
    if (over_nic() && rdma_) {
        EXPECT_GE(*now.rdma_ - *rdma_, bytes);
    }
    if (direct_) {
        const uint64_t crossed = *now.direct_ - *direct_;
        EXPECT_TRUE(over_nic() ? crossed >= 2 * bytes : crossed == 0)
            << crossed << " for " << bytes;
    }
}

void traffic::expect_host_memory(size_t bytes) const
{
    const traffic now;
    EXPECT_EQ(now.ipc_, ipc_);
    EXPECT_EQ(now.direct_, direct_);
    if (over_nic() && host_) {
        EXPECT_GE(*now.host_ - *host_, bytes);
    }
}

void traffic::expect_no_staging() const
{
    EXPECT_EQ(traffic().staged_, staged_);
}

} // namespace rocm_dmabuf::test

int main(int argc, char **argv)
{
    using namespace rocm_dmabuf::test;
    testing::InitGoogleTest(&argc, argv);
    // Without a route, it only shows that its libraries load.
    use_hip_device(0);
    if (argc < 2) {
        return 0;
    }
    route_name = argv[1];
    MPI_Init(&argc, &argv);
    find_place();
    const int result = RUN_ALL_TESTS();
    report_passes();
    MPI_Finalize();
    return result;
}
