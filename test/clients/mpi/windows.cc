// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// One-sided communication, with the window and the origin in HIP's memory.

#include "clients/mpi/application.h"

namespace rocm_dmabuf::test {
namespace {

class mpi_window {
public:
    mpi_window(const words &exposed, int count)
    {
        MPI_Win_create(exposed.at(), count * sizeof(int64_t), sizeof(int64_t),
                       MPI_INFO_NULL, MPI_COMM_WORLD, &handle_);
    }
    ~mpi_window() { MPI_Win_free(&handle_); }
    mpi_window(const mpi_window &) = delete;
    mpi_window &operator=(const mpi_window &) = delete;

    /// When it returns, every rank's operations are complete.
    void locked(const std::function<void(MPI_Win)> &operations) const
    {
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_lock_all(0, handle_);
        operations(handle_);
        MPI_Win_unlock_all(handle_);
        MPI_Barrier(MPI_COMM_WORLD);
    }

    void fenced(const std::function<void(MPI_Win)> &operations) const
    {
        MPI_Win_fence(0, handle_);
        operations(handle_);
        MPI_Win_fence(0, handle_);
    }

private:
    MPI_Win handle_ = MPI_WIN_NULL;
};

using windows = application;
ON_EACH_ALLOCATOR(windows);

TEST_P(windows, get_and_put)
{
    const int next = world().next;
    for (const int count : counts) {
        const words exposed = allocate(count, words_of(world().self, 1));
        const words out = allocate(count, words_of(world().self));
        const words in = allocate(count, constant(0));
        const mpi_window window(exposed, count);
        const traffic before;
        window.locked([&](MPI_Win win) {
            MPI_Get(in.at(), count, MPI_INT64_T, next, 0, count, MPI_INT64_T,
                    win);
        });
        window.fenced([&](MPI_Win win) {
            MPI_Put(out.at(), count, MPI_INT64_T, next, 0, count, MPI_INT64_T,
                    win);
        });
        expect_no_copy(before, count, 2 * world().ranks);
        EXPECT_TRUE(in.holds(words_of(next, 1)));
        EXPECT_TRUE(exposed.holds(words_of(world().previous)));
    }
}

using window_counters = application;
ON_EACH_ALLOCATOR(window_counters);

TEST_P(window_counters, give_each_value_once)
{
    constexpr int draws = 50;
    const words counter = allocate(1, constant(0));
    int64_t drawn = 0;
    mpi_window(counter, 1).locked([&](MPI_Win win) {
        for (int i = 0; i < draws; ++i) {
            const int64_t one = 1;
            int64_t old = -1;
            MPI_Fetch_and_op(&one, &old, MPI_INT64_T, 0, 0, MPI_SUM, win);
            MPI_Win_flush(0, win);
            drawn += old;
        }
    });
    const int64_t all = draws * world().ranks;
    EXPECT_TRUE(counter.holds(constant(world().self == 0 ? all : 0)));
    MPI_Allreduce(MPI_IN_PLACE, &drawn, 1, MPI_INT64_T, MPI_SUM,
                  MPI_COMM_WORLD);
    EXPECT_EQ(drawn, all * (all - 1) / 2);
}

using window_swaps = application;
ON_EACH_ALLOCATOR(window_swaps);

TEST_P(window_swaps, have_one_winner)
{
    const words word = allocate(1, constant(0));
    const int64_t mine = world().self + 1;
    int64_t old = -1;
    mpi_window(word, 1).locked([&](MPI_Win win) {
        const int64_t unclaimed = 0;
        MPI_Compare_and_swap(&mine, &unclaimed, &old, MPI_INT64_T, 0, 0, win);
        MPI_Win_flush(0, win);
    });
    const int64_t winner = old == 0 ? mine : old;
    std::vector<int64_t> seen(world().ranks);
    MPI_Allgather(&winner, 1, MPI_INT64_T, seen.data(), 1, MPI_INT64_T,
                  MPI_COMM_WORLD);
    EXPECT_EQ(seen, std::vector(seen.size(), winner));
    EXPECT_TRUE(word.holds(constant(world().self == 0 ? winner : 0)));
}

using window_datatypes = application;
ON_EACH_ALLOCATOR(window_datatypes);

TEST_P(window_datatypes, with_gaps)
{
    const strided_type face(64, 32);
    const words exposed = allocate(2 * face.count(), constant(0));
    const words out = allocate(2 * face.count(), words_of(world().self));
    mpi_window(exposed, 2 * face.count()).fenced([&](MPI_Win win) {
        MPI_Put(out.at(), 1, face.get(), world().next, 0, 1, face.get(), win);
    });
    EXPECT_TRUE(exposed.holds(face.in_place(words_of(world().previous))));
}

using window_reductions = application;
ON_EACH_ALLOCATOR(window_reductions);

TEST_P(window_reductions, accumulate)
{
    const pattern initial = words_of(world().self, 1);
    const pattern added = words_of(world().previous);
    for (const int count : counts) {
        const words exposed = allocate(count, initial);
        const words out = allocate(count, words_of(world().self));
        mpi_window(exposed, count).locked([&](MPI_Win win) {
            MPI_Accumulate(out.at(), count, MPI_INT64_T, world().next, 0, count,
                           MPI_INT64_T, MPI_SUM, win);
        });
        EXPECT_TRUE(
            exposed.holds([&](size_t i) { return initial(i) + added(i); }));
    }
}

} // namespace
} // namespace rocm_dmabuf::test
