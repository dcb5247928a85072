// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Four processes of four threads allocate, register, transfer, verify and free
// while exports, registrations and copies fail and one process is killed.

#include "reliability/blocks.h"
#include "reliability/faults.h"
#include "reliability/soak_settings.h"
#include "support/job.h"
#include "support/ucp_link.h"

#include <malloc.h>

#include <array>
#include <atomic>
#include <csignal>
#include <list>
#include <random>
#include <thread>

namespace rocm_dmabuf::test {
namespace {

constexpr int processes = 4;
constexpr int threads = 4;
constexpr int victim = 3;
constexpr int rounds_per_phase = 12;
constexpr size_t message_size = 2048;

struct tally {
    std::atomic<uint64_t> verified{0};
    std::atomic<uint64_t> failed{0};
};

/// One thread's worker, and its endpoints to the same thread of each process.
/// Offers and verdicts are tagged host messages.
class trader {
public:
    trader(const context &ucp, unsigned seed) : ucp_(ucp), random_(seed) {}

    std::string address() const { return worker_->address(); }

    void connect(int peer, const std::string &address)
    {
        eps_[peer] = worker_->connect(address);
    }

    void progress() const { ucp_worker_progress(worker_->get()); }

    /// Both sides lend a buffer, and read or write the other's.
    void trade(int self, int peer, bool only_lends, tally &results)
    {
        const std::unique_ptr<memory> lent = allocate();
        const uint64_t seed = random_();
        lent->fill(seed);
        const mapping mapped(ucp_, *lent);
        offer mine{lent->size(), seed, random_() % 2 == 0, 0, {}};
        if (mapped.status() == UCS_OK) {
            mine.key_size =
                mapped.pack().copy(mine.key.data(), mine.key.size());
        }
        offer theirs{};
        if (!swap(self, peer, mine, theirs)) {
            return;
        }
        const bool worked =
            !only_lends && theirs.key_size != 0 && use(peer, theirs);
        bool they_wrote = false;
        if (swap(self, peer, worked && theirs.wants_put, they_wrote)) {
            // A put that failed may have written anything.
            EXPECT_TRUE(they_wrote       ? lent->holds(seed + 1)
                        : mine.wants_put ? testing::AssertionSuccess()
                                         : lent->holds(seed));
        }
        ++(worked ? results.verified : results.failed);
    }

    bool lost_a_peer() const { return worker_->peer_error() != UCS_OK; }

private:
    struct offer {
        size_t size;
        uint64_t seed;
        bool wants_put;
        size_t key_size;
        std::array<char, message_size> key;
    };

    std::unique_ptr<memory> allocate()
    {
        const int gpu = static_cast<int>(random_() % gpu_count());
        switch (random_() % 3) {
        case 0:
            return std::make_unique<pool_memory>(100 + random_() % (64 * KiB),
                                                 gpu);
        case 1:
            return std::make_unique<pool_memory>(2 * MiB + random_() % MiB,
                                                 gpu);
        default:
            return std::make_unique<vmm_memory>(4 * KiB * (1 + random_() % 64),
                                                1, gpu);
        }
    }

    template <typename T>
    bool swap(int self, int peer, const T &mine, T &theirs)
    {
        void *received = worker_->receive(&theirs, sizeof(T), peer);
        bool alive = worker_->wait(worker_->send(eps_[peer], &mine, sizeof(T),
                                                 self)) == UCS_OK;
        while (alive && UCS_PTR_IS_PTR(received) &&
               ucp_request_check_status(received) == UCS_INPROGRESS) {
            progress();
            std::this_thread::yield();
            alive = peer != victim || !lost_a_peer();
        }
        if (!alive && UCS_PTR_IS_PTR(received)) {
            ucp_request_cancel(worker_->get(), received);
        }
        return worker_->wait(received) == UCS_OK && alive;
    }

    bool use(int peer, const offer &theirs)
    {
        const pool_memory local(theirs.size,
                                static_cast<int>(random_() % gpu_count()));
        local.fill(theirs.seed + 1);
        const mapping mapped(ucp_, local);
        if (mapped.status() != UCS_OK || (peer == victim && lost_a_peer())) {
            return false;
        }
        const remote_region region(eps_[peer],
                                   {theirs.key.data(), theirs.key_size});
        const auto start = [&](size_t from, size_t size) {
            return theirs.wants_put
                       ? region.put(local.at(from), size, from, mapped.get())
                       : region.get(local.at(from), size, from, mapped.get());
        };
        if (move_in_blocks(*worker_, eps_[peer], theirs.size, random_(),
                           start) != UCS_OK) {
            return false;
        }
        EXPECT_TRUE(local.holds(theirs.seed + (theirs.wants_put ? 1 : 0)));
        return true;
    }

    const context &ucp_;
    std::mt19937_64 random_;
    std::unique_ptr<worker> worker_ = std::make_unique<worker>(ucp_);
    std::array<ucp_ep_h, processes> eps_{};
};

struct footprint {
    size_t descriptors = open_descriptors();
    size_t heap = mallinfo2().uordblks;
    size_t resident = resident_bytes();
    uint64_t vram = vram_in_use();
};

class soak {
public:
    soak(rank &self, bool over_tcp) : self_(self), over_tcp_(over_tcp)
    {
        const unsigned seed = soak_seed();
        for (int thread = 0; thread < threads; ++thread) {
            traders_.emplace_back(ucp_,
                                  100 * seed + threads * self.index() + thread);
            for_each_peer(
                [&](int peer) { self_.send(peer, traders_.back().address()); });
            for_each_peer([&](int peer) {
                traders_.back().connect(peer, self_.receive(peer));
            });
        }
        self_.while_waiting = [this] {
            for (const trader &each : traders_) {
                each.progress();
            }
        };
    }

    void run(std::chrono::seconds duration)
    {
        const auto start = std::chrono::steady_clock::now();
        const auto past = [&](auto time) {
            return agree(std::chrono::steady_clock::now() - start >= time);
        };
        do {
            phase(false);
        } while (!past(duration / 4));
        phase(true);
        phase(false);
        const footprint early;
        do {
            phase(false);
        } while (!past(duration));
        report(early, {});
    }

private:
    template <typename Visit>
    void for_each_peer(Visit visit)
    {
        for (int peer = 0; peer < living_; ++peer) {
            if (peer != self_.index()) {
                visit(peer);
            }
        }
    }

    // Rank 0 decides, once every living rank has got here.
    bool agree(bool opinion)
    {
        if (self_.index() != 0) {
            self_.send(0, {});
            return self_.receive_value<bool>(0);
        }
        for_each_peer([&](int peer) { self_.receive(peer); });
        for_each_peer([&](int peer) { self_.send_value(peer, opinion); });
        return opinion;
    }

    // UCP may crash if it has to answer a dead peer's put or get, as it does
    // for staged memory. So nothing fails to register while the victim dies.
    void choose_faults(bool fatal)
    {
        const std::string seed =
            ":rate=0.02:seed=" +
            std::to_string(processes * phases_++ + self_.index() + 1);
        clear_faults();
        inject_fault("copy" + seed);
        if (!fatal) {
            for (const char *call : calls_that_register) {
                inject_fault(call + seed);
            }
        }
    }

    void phase(bool fatal)
    {
        choose_faults(fatal);
        std::atomic<int> busy{threads};
        std::atomic<bool> all_done{false};
        std::vector<std::thread> running;
        for (trader &each : traders_) {
            running.emplace_back([&] {
                trade_rounds(each, fatal);
                // Peers may still need this worker to answer.
                for (--busy; !all_done; std::this_thread::yield()) {
                    each.progress();
                }
            });
        }
        while (busy != 0) {
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
        living_ -= fatal ? 1 : 0;
        auto progress_all = std::exchange(self_.while_waiting, nullptr);
        agree(true);
        self_.while_waiting = std::move(progress_all);
        all_done = true;
        for (std::thread &each : running) {
            each.join();
        }
    }

    void trade_rounds(trader &each, bool fatal)
    {
        const bool doomed = fatal && self_.index() == victim;
        // UCP has to answer puts and gets over TCP, and all gets before 1.19.
        const bool only_lends = doomed && (over_tcp_ || ucx_minor() < 19);
        for (int round = 0; round < rounds_per_phase; ++round) {
            const int peer = self_.index() ^ (1 + round % 3);
            if (doomed && round == rounds_per_phase / 2) {
                std::fflush(nullptr);
                raise(testing::Test::HasFailure() ? SIGTERM : SIGKILL);
            }
            if (peer < living_ && (peer != victim || !each.lost_a_peer())) {
                each.trade(self_.index(), peer, only_lends, results_);
            }
        }
    }

    void report(const footprint &early, const footprint &late)
    {
        std::printf("rank %d: %lu verified, %lu failed cleanly, %lu faults; "
                    "descriptors %zu to %zu, heap %zu to %zu KiB, "
                    "resident %zu to %zu MiB, VRAM %lu to %lu MiB\n",
                    self_.index(), results_.verified.load(),
                    results_.failed.load(), process_counter("faults.injected"),
                    early.descriptors, late.descriptors, early.heap / KiB,
                    late.heap / KiB, early.resident / MiB, late.resident / MiB,
                    early.vram / MiB, late.vram / MiB);
        EXPECT_GT(results_.verified, 4 * results_.failed);
        EXPECT_GT(process_counter("faults.injected"), 0U);
        EXPECT_GT(plugin_counter("ipc_bytes") +
                      machine_counter("nic.bytes.dmabuf"),
                  0U);
        // The slack is for caches, whose contents depend on the last moves.
        EXPECT_LE(late.descriptors, early.descriptors + 2);
        EXPECT_LE(late.heap, early.heap + 8 * MiB);
        if (!sanitized) { // a sanitizer holds freed memory back
            EXPECT_LE(late.resident, early.resident + 128 * MiB);
        }
        EXPECT_LE(late.vram, early.vram + 512 * MiB);
        agree(true);
        self_.while_waiting = nullptr;
    }

    rank &self_;
    const bool over_tcp_;
    const context ucp_{{true, false, true}};
    std::list<trader> traders_;
    int living_ = processes;
    int phases_ = 0;
    tally results_;
};

void run_soak(
    job settings, bool over_tcp, void (*check)() = [] {})
{
    settings.ranks(processes)
        .machine({"--trace-calls"})
        .kills(victim)
        .env("UCX_KEEPALIVE_INTERVAL", "100ms")
        .may_log(messages_of_injected_faults)
        .may_log(messages_of_a_lost_peer)
        // What UCP had in hand for the victim.
        .may_log("descriptor .* was not matched|not returned to mpool|"
                 "pending operations were not flushed")
        .timeout(static_cast<int>(soak_duration().count()) + 600)
        .run([&](rank &self) {
            soak all(self, over_tcp);
            all.run(soak_duration());
            check();
        });
}

TEST(soak, of_threads_inside_a_node)
{
    run_soak(job().over_tcp().machine({"--nics=0"}), true);
}

TEST(soak, of_threads_with_late_batches)
{
    run_soak(with_late_batches().over_tcp(), true, expect_batches_were_made);
}

TEST(soak, of_threads_across_the_nic)
{
    run_soak(job().over_nic().machine({"--nics=1"}), false);
}

} // namespace
} // namespace rocm_dmabuf::test
