// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Point-to-point messages, as applications send them.

#include "clients/mpi/application.h"

#include <thread>

namespace rocm_dmabuf::test {
namespace {

void pass_on(const words &out, const words &in, int count, int tag = 0)
{
    MPI_Sendrecv(out.at(), count, MPI_INT64_T, world().next, tag, in.at(),
                 count, MPI_INT64_T, world().previous, tag, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

using messages = application;
ON_EACH_ALLOCATOR(messages);

TEST_P(messages, of_buffers_that_are_freed_between_steps)
{
    // The sizes repeat, so that new buffers take the addresses of old ones.
    for (int step = 0; step < 8; ++step) {
        const int count = step < 2 ? counts.at(step) : large + step % 3 * 70000;
        const words out = allocate(count, words_of(world().self, step));
        const words in = allocate(count, constant(0));
        const traffic before;
        pass_on(out, in, count);
        expect_no_copy(before, count, world().ranks);
        EXPECT_TRUE(in.holds(words_of(world().previous, step))) << step;
    }
}

// ROCm 7's hipMallocAsync makes such a buffer of two mappings.
TEST_P(messages, of_more_than_32_mib)
{
    const int count = 36 * MiB / sizeof(int64_t);
    const words out = allocate(count, words_of(world().self));
    const words in = allocate(count, constant(0));
    const traffic before;
    pass_on(out, in, count);
    expect_no_copy(before, count, world().ranks);
    EXPECT_TRUE(in.holds(words_of(world().previous)));
}

TEST_P(messages, of_persistent_requests)
{
    const words out = allocate(large, constant(0));
    const words in = allocate(large, constant(0));
    std::array<MPI_Request, 2> requests{};
    MPI_Recv_init(in.at(), large, MPI_INT64_T, world().previous, 0,
                  MPI_COMM_WORLD, &requests[0]);
    MPI_Send_init(out.at(), large, MPI_INT64_T, world().next, 0, MPI_COMM_WORLD,
                  &requests[1]);
    for (int step = 0; step < 3; ++step) {
        out.fill(words_of(world().self, step));
        const traffic before;
        MPI_Startall(2, requests.data());
        for (MPI_Request &request : requests) {
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        expect_no_copy(before, large, world().ranks);
        EXPECT_TRUE(in.holds(words_of(world().previous, step))) << step;
    }
    for (MPI_Request &request : requests) {
        MPI_Request_free(&request);
    }
}

TEST_P(messages, to_the_same_rank)
{
    const int self = world().self;
    for (const int count : counts) {
        const words out = allocate(count, words_of(self));
        const words in = allocate(count, constant(0));
        const traffic before;
        MPI_Sendrecv(out.at(), count, MPI_INT64_T, self, 0, in.at(), count,
                     MPI_INT64_T, self, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (count == large) {
            before.expect_no_staging();
        }
        EXPECT_TRUE(in.holds(words_of(self)));
    }
}

TEST_P(messages, that_the_mpi_buffers)
{
    const auto [self, ranks, next, previous, gpu] = world();
    std::vector<char> space(large * sizeof(int64_t) + MiB);
    for (const int count : counts) {
        const words out = allocate(count, words_of(self));
        const words in = allocate(count, constant(0));
        MPI_Buffer_attach(space.data(), space.size());
        MPI_Bsend(out.at(), count, MPI_INT64_T, next, 0, MPI_COMM_WORLD);
        MPI_Recv(in.at(), count, MPI_INT64_T, previous, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        void *detached = nullptr;
        int size = 0;
        MPI_Buffer_detach(&detached, &size);
        EXPECT_TRUE(in.holds(words_of(previous)));

        MPI_Sendrecv_replace(out.at(), count, MPI_INT64_T, next, 0, previous, 0,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT_TRUE(out.holds(words_of(previous)));
    }
}

using datatypes = application;
ON_EACH_ALLOCATOR(datatypes);

TEST_P(datatypes, with_gaps_are_packed_by_the_mpi)
{
    const auto [self, ranks, next, previous, gpu] = world();
    for (const int block : {1, 512, 32768}) {
        const strided_type face(8, block);
        const words out = allocate(2 * face.count(), words_of(self));
        const words in = allocate(2 * face.count(), constant(0));
        const traffic before;
        MPI_Sendrecv(out.at(), 1, face.get(), next, 0, in.at(), 1, face.get(),
                     previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        before.expect_host_memory(sizeof(int64_t) * face.count() * ranks);
        EXPECT_TRUE(in.holds(face.in_place(words_of(previous))));

        in.fill(constant(0));
        MPI_Sendrecv(out.at(), 1, face.get(), next, 0, in.at(), face.count(),
                     MPI_INT64_T, previous, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        EXPECT_TRUE(in.holds(face.packed(words_of(previous))));
    }
}

using threads = application;
ON_EACH_ALLOCATOR(threads);

TEST_P(threads, allocate_send_and_free_at_once)
{
    int level = 0;
    MPI_Query_thread(&level);
    ASSERT_EQ(level, MPI_THREAD_MULTIPLE);
    constexpr int steps = 4;
    const auto work = [](int tag) {
        use_hip_device(world().gpu);
        for (int step = tag * steps; step < (tag + 1) * steps; ++step) {
            const words out = allocate(large, words_of(world().self, step));
            const words in = allocate(large, constant(0));
            pass_on(out, in, large, tag);
            EXPECT_TRUE(in.holds(words_of(world().previous, step))) << step;
        }
    };
    const traffic before;
    std::array all{std::thread(work, 0), std::thread(work, 1),
                   std::thread(work, 2)};
    for (std::thread &thread : all) {
        thread.join();
    }
    expect_no_copy(before, large, world().ranks * steps * all.size());
}

} // namespace
} // namespace rocm_dmabuf::test
