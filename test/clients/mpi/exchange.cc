// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// What an MPI passes to UCX as it is, even if it knows nothing of ROCm.

#include "clients/mpi/world.h"

#include <array>

namespace rocm_dmabuf::test {
namespace {

constexpr size_t large = 2 * MiB + 24;
constexpr size_t offset = 104;
constexpr std::array<size_t, 3> sizes{8, 5000, large};

// Small messages go eagerly, through host memory, as UCX and MPI see fit.
void check_route(const traffic &before, size_t size, int deliveries)
{
    if (size == large) {
        before.expect_route(deliveries * size);
    }
}

using ring_step = void (*)(const char *out, char *in, int size, int next,
                           int previous);

void pass_round_the_ring(ring_step step)
{
    const auto [self, ranks, next, previous, gpu] = world();
    for (const size_t size : sizes) {
        const hip_memory out(offset + size, gpu);
        const hip_memory in(offset + size, gpu);
        out.fill(offset, size, size + self);
        in.fill(0);
        const traffic before;
        step(out.at(offset), in.at(offset), size, next, previous);
        check_route(before, size, ranks);
        EXPECT_TRUE(in.holds(offset, size, size + previous)) << size;
        EXPECT_TRUE(in.holds(0, offset, 0)) << size;
    }
}

void broadcast(void (*step)(char *buffer, int size, int root))
{
    const int root = world().ranks - 1;
    for (const size_t size : sizes) {
        const hip_memory buffer(size, world().gpu);
        buffer.fill(world().self == root ? size : 0);
        const traffic before;
        step(buffer.at(), size, root);
        check_route(before, size, world().ranks - 1);
        EXPECT_TRUE(buffer.holds(size)) << size;
    }
}

TEST(exchange, send_and_recv)
{
    pass_round_the_ring(
        [](const char *out, char *in, int size, int next, int previous) {
            for (const int turn : {0, 1}) {
                if (world().self % 2 == turn) {
                    MPI_Send(out, size, MPI_BYTE, next, 0, MPI_COMM_WORLD);
                } else {
                    MPI_Recv(in, size, MPI_BYTE, previous, 0, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
                }
            }
        });
}

TEST(exchange, isend_and_irecv)
{
    pass_round_the_ring([](const char *out, char *in, int size, int next,
                           int previous) {
        MPI_Request sent;
        MPI_Request received;
        MPI_Isend(out, size, MPI_BYTE, next, 0, MPI_COMM_WORLD, &sent);
        MPI_Irecv(in, size, MPI_BYTE, previous, 0, MPI_COMM_WORLD, &received);
        MPI_Wait(&sent, MPI_STATUS_IGNORE);
        MPI_Wait(&received, MPI_STATUS_IGNORE);
    });
}

TEST(several_handles, sendrecv)
{
    const auto [self, ranks, next, previous, gpu] = world();
    constexpr size_t handle = 2 * MiB;
    hip_reservation out(2 * handle, gpu);
    hip_reservation in(2 * handle, gpu);
    for (hip_reservation *each : {&out, &out, &in, &in}) {
        each->grow(handle);
    }
    out.fill(self + 1);
    in.fill(0);
    const traffic before;
    MPI_Sendrecv(out.at(), out.size(), MPI_BYTE, next, 0, in.at(), in.size(),
                 MPI_BYTE, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    before.expect_route(ranks * out.size());
    EXPECT_TRUE(in.holds(previous + 1));
}

TEST(exchange, bcast)
{
    broadcast([](char *buffer, int size, int root) {
        MPI_Bcast(buffer, size, MPI_BYTE, root, MPI_COMM_WORLD);
    });
}

TEST(exchange, ibcast)
{
    broadcast([](char *buffer, int size, int root) {
        MPI_Request request;
        MPI_Ibcast(buffer, size, MPI_BYTE, root, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    });
}

} // namespace
} // namespace rocm_dmabuf::test
