// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "clients/mpi/application.h"

namespace rocm_dmabuf::test {
namespace {

/// One block from each rank in turn, each starting at that rank's word `first`.
pattern gathered(size_t block, size_t first = 0)
{
    return [=](size_t i) { return words_of(i / block)(first + i % block); };
}

int pairs_of_ranks()
{
    return world().ranks * (world().ranks - 1);
}

using collectives = application;
ON_EACH_ALLOCATOR(collectives);

TEST_P(collectives, allgather)
{
    for (const int count : counts) {
        const words out = allocate(count, words_of(world().self));
        const words in = allocate(count * world().ranks, constant(0));
        const traffic before;
        MPI_Allgather(out.at(), count, MPI_INT64_T, in.at(), count, MPI_INT64_T,
                      MPI_COMM_WORLD);
        expect_no_copy(before, count, pairs_of_ranks());
        EXPECT_TRUE(in.holds(gathered(count)));
    }
}

TEST_P(collectives, alltoall)
{
    const auto [self, ranks, next, previous, gpu] = world();
    for (const int count : counts) {
        const words out = allocate(count * ranks, words_of(self));
        const words in = allocate(count * ranks, constant(0));
        const traffic before;
        MPI_Alltoall(out.at(), count, MPI_INT64_T, in.at(), count, MPI_INT64_T,
                     MPI_COMM_WORLD);
        expect_no_copy(before, count, pairs_of_ranks());
        EXPECT_TRUE(in.holds(gathered(count, count * self)));
    }
}

TEST_P(collectives, gather_and_scatter)
{
    const auto [self, ranks, next, previous, gpu] = world();
    for (const int count : counts) {
        const words own = allocate(count, words_of(self));
        const words all = allocate(count * ranks, constant(0));
        const words back = allocate(count, constant(0));
        const traffic before;
        MPI_Gather(own.at(), count, MPI_INT64_T, all.at(), count, MPI_INT64_T,
                   0, MPI_COMM_WORLD);
        MPI_Scatter(all.at(), count, MPI_INT64_T, back.at(), count, MPI_INT64_T,
                    0, MPI_COMM_WORLD);
#ifdef OPEN_MPI // MPICH passes some blocks through a host buffer of its own.
        expect_no_copy(before, count, 2 * (ranks - 1));
#endif
        EXPECT_TRUE(all.holds(self == 0 ? gathered(count) : constant(0)));
        EXPECT_TRUE(back.holds(words_of(self)));
    }
}

using reductions = application;
ON_EACH_ALLOCATOR(reductions);

TEST_P(reductions, allreduce)
{
    const pattern sum = [](size_t i) {
        int64_t total = 0;
        for (int rank = 0; rank < world().ranks; ++rank) {
            total += words_of(rank)(i);
        }
        return total;
    };
    for (const int count : counts) {
        const words out = allocate(count, words_of(world().self));
        const words in = allocate(count, constant(0));
        MPI_Allreduce(out.at(), in.at(), count, MPI_INT64_T, MPI_SUM,
                      MPI_COMM_WORLD);
        EXPECT_TRUE(in.holds(sum));
    }
}

} // namespace
} // namespace rocm_dmabuf::test
