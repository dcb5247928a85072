// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Prints how many locks and system calls a warm transfer takes in the thread
// that makes it. This is a program of its own, since counting slows every lock.

#include "bench/bench.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <array>
#include <atomic>

using namespace rocm_dmabuf::test;

namespace {

thread_local uint64_t locks = 0;
/// The tracer counts the entry into a system call, and the exit.
std::atomic<uint64_t> *tracer_stops = nullptr;

void trace(pid_t child)
{
    int status = 0;
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
        const int signal = WSTOPSIG(status);
        const bool is_ours = signal == SIGTRAP || signal == SIGSTOP;
        ++*tracer_stops;
        ptrace(PTRACE_SYSCALL, child, nullptr, is_ours ? 0L : long{signal});
    }
    if (status != 0) {
        give_up("the traced process failed");
    }
}

class meter {
public:
    explicit meter(worker &local) : local_(local) {}

    /// The pause lets engines and the peer finish, so few polls are in vain.
    template <typename Post>
    void complete(Post post)
    {
        void *request = nullptr;
        count([&] { request = post(); });
        while (UCS_PTR_IS_PTR(request) &&
               ucp_request_check_status(request) == UCS_INPROGRESS) {
            usleep(2000);
            count([&] { ucp_worker_progress(local_.get()); });
        }
        count([&] { require(local_.wait(request), "a transfer"); });
    }

    template <typename Transfer>
    void measure(const std::string &name, bool reports, Transfer transfer)
    {
        const auto median = [&](const uint64_t &total) {
            return median_of(21, [&] {
                const uint64_t before = total;
                transfer();
                return static_cast<double>(total - before);
            });
        };
        const double taken = median(locks_);
        const double stops = median(stops_);
        if (reports) {
            report("locks_" + name, taken);
            report("system_calls_" + name, stops / 2);
        }
    }

private:
    template <typename Work>
    void count(Work work)
    {
        const uint64_t locks_before = locks;
        const uint64_t stops_before = *tracer_stops;
        work();
        locks_ += locks - locks_before;
        stops_ += *tracer_stops - stops_before;
    }

    worker &local_;
    uint64_t locks_ = 0;
    uint64_t stops_ = 0;
};

void measure_size(class link &both, const std::string &place, size_t size)
{
    const bool is_traced = both.self.index() == 0;
    const std::string suffix = "_" + place + "_" + std::to_string(size);
    const pool_memory mine(4 * MiB, both.self.index());
    meter calls(both.local);
    const auto send = [&] {
        return both.local.send(both.ep(), mine.at(), size);
    };
    const auto receive = [&] { return both.local.receive(mine.at(), size); };
    calls.measure("tag" + suffix, is_traced, [&] {
        if (is_traced) {
            calls.complete(send);
            calls.complete(receive);
        } else {
            require(both.local.wait(receive()), "receive");
            require(both.local.wait(send()), "send");
        }
    });

    const mapping mapped(both.ucp, mine);
    if (is_traced) {
        const remote_region theirs(both.ep(), both.self.receive(1));
        calls.measure("put_and_get" + suffix, true, [&] {
            calls.complete(
                [&] { return theirs.put(mine.at(), size, 0, mapped.get()); });
            calls.complete(
                [&] { return theirs.get(mine.at(), size, 0, mapped.get()); });
        });
    } else {
        both.self.send(0, mapped.pack());
    }
    both.self.barrier();
}

void run(std::vector<rank> &ends, int index, const std::string &place)
{
    rank self = std::move(ends[index]);
    ends.clear();
    class link both(self);
    for (const size_t size : {size_t{8}, 64 * KiB, 4 * MiB}) {
        measure_size(both, place, size);
    }
}

} // namespace

#define COUNT_LOCK(name, type)                                                 \
    extern "C" int name(std::add_pointer_t<type> lock) noexcept                \
    {                                                                          \
        static const auto real =                                               \
            reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name));      \
        ++locks;                                                               \
        return real(lock);                                                     \
    }

COUNT_LOCK(pthread_mutex_lock, pthread_mutex_t)
COUNT_LOCK(pthread_mutex_trylock, pthread_mutex_t)
COUNT_LOCK(pthread_rwlock_rdlock, pthread_rwlock_t)
COUNT_LOCK(pthread_rwlock_wrlock, pthread_rwlock_t)
COUNT_LOCK(pthread_spin_lock, pthread_spinlock_t)
COUNT_LOCK(pthread_spin_trylock, pthread_spinlock_t)

int main(int argc, char **argv)
{
    if (argc != 2) {
        std::fputs("usage: calls LABEL; see contrib/bench\n", stderr);
        return 2;
    }
    tracer_stops =
        new (mmap(nullptr, sizeof(*tracer_stops), PROT_READ | PROT_WRITE,
                  MAP_SHARED | MAP_ANONYMOUS, -1, 0)) std::atomic<uint64_t>(0);
    std::vector<rank> ends = rank::connect_all(2);
    std::array<pid_t, 2> children{};
    for (const int index : {0, 1}) {
        children[index] = fork();
        if (children[index] != 0) {
            continue;
        }
        if (index == 0 && (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0 ||
                           raise(SIGSTOP) != 0)) {
            give_up("this system does not allow ptrace");
        }
        run(ends, index, argv[1]);
        return status_of_this_rank();
    }
    ends.clear();
    trace(children[0]);
    int status = 0;
    return waitpid(children[1], &status, 0) > 0 && status == 0 ? 0 : 1;
}
