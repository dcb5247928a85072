// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Ranks and threads send random traffic between memory of every kind, which is
// freed, trimmed and remapped while registered. Meanwhile calls fail, ranks
// stop, peers close, receives are cancelled and a profiler restores its tables.
// Every operation gives the right bytes or an error, and every free gives its
// VRAM back.

#include "reliability/blocks.h"
#include "reliability/faults.h"
#include "reliability/model_actor.h"
#include "reliability/model_frees.h"
#include "reliability/soak_settings.h"
#include "support/hardship.h"
#include "support/job.h"
#include "support/patches.h"

#include <deque>
#include <thread>

namespace rocm_dmabuf::test {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;

constexpr unsigned threads = 2;

std::vector<pid_t> processes_of_all(rank &self)
{
    std::vector<pid_t> all(processes, getpid());
    for (int distance = 1; distance < processes; ++distance) {
        const int peer = self.index() ^ distance;
        self.send_value(peer, getpid());
        all[peer] = self.receive_value<pid_t>(peer);
    }
    return all;
}

/// One rank's part.
class model {
public:
    model(rank &self, std::vector<std::vector<rank>> &channels, site where)
        : self_(self), where_(where)
    {
        for (std::vector<rank> &ends : channels) {
            actors_.emplace_back(ucp_, tool_, std::move(ends[self.index()]),
                                 where, results_);
        }
        channels.clear();
    }

    void run()
    {
        const auto end = steady_clock::now() + soak_duration();
        unsigned phase = 0;
        do {
            for (unsigned each = 0; each < weathers; ++each) {
                run_phase(phase++, static_cast<weather>(each));
            }
        } while (all_go_on(steady_clock::now() < end));
        report();
    }

private:
    void in_threads(const std::function<void(actor &, unsigned)> &work,
                    const std::function<void()> &meanwhile = nullptr)
    {
        std::vector<std::thread> running;
        running.reserve(threads);
        for (unsigned thread = 0; thread < threads; ++thread) {
            running.emplace_back(work, std::ref(actors_[thread]), thread);
        }
        if (meanwhile) {
            meanwhile();
        }
        for (std::thread &each : running) {
            each.join();
        }
        self_.barrier();
    }

    bool all_go_on(bool opinion)
    {
        for (int other = 1; self_.index() == 0 && other < processes; ++other) {
            self_.send_value(other, opinion && !testing::Test::HasFailure());
        }
        return self_.index() == 0 ? opinion && !testing::Test::HasFailure()
                                  : self_.receive_value<bool>(0);
    }

    void run_phase(unsigned phase, weather now)
    {
        dice plan{soak_seed(), phase};
        in_threads([&](actor &each, unsigned thread) {
            each.connect();
            each.refill({soak_seed(), phase, thread});
        });
        const std::string seed =
            ":seed=" + std::to_string(plan.below(1000) + self_.index() + 1);
        inject_fault("copy:rate=0.02" + seed);
        if (now == weather::failing_registrations) {
            for (const char *call : calls_that_register) {
                inject_fault(call + (":rate=0.1" + seed));
            }
        }
        in_threads(
            [&](actor &each, unsigned thread) { each.run(phase, thread, now); },
            [&] {
                if (now == weather::stops && self_.index() == 0) {
                    stop_others(plan);
                }
            });
        clear_faults();
        // A rank that was stopped may still be catching up.
        if (now != weather::stops) {
            free_in_turns(plan);
        }
        // The other buffers outlive the peers that have imported them.
        in_threads([](actor &each, unsigned) { each.disconnect(); });
        // As a library does that is loaded late.
        require(hsa_init(), "start ROCr again");
    }

    // The times lie on both sides of the plugin's two timeouts.
    void stop_others(dice &plan) const
    {
        for (const int length : {20, 700, 20, 2200}) {
            std::this_thread::sleep_for(milliseconds(plan.below(100)));
            const stopped_process standing(
                ranks_[1 + plan.below(processes - 1)]);
            std::this_thread::sleep_for(milliseconds(length));
        }
    }

    // The ranks take turns, since the figure is the whole machine's.
    void free_in_turns(dice &plan)
    {
        actor &chosen = actors_[plan.below(threads)];
        for (int turn = 0; turn < processes; ++turn) {
            for (model_buffer &each : chosen.buffers) {
                if (turn == self_.index() && each.returns_vram()) {
                    judge_.free_and_check(each);
                }
            }
            self_.barrier();
        }
    }

    void report() const
    {
        uint64_t verified = 0;
        for (const std::atomic<uint64_t> &count : results_.verified) {
            EXPECT_GT(count, 0U);
            verified += count;
        }
        std::printf("rank %d: %lu verified, %lu failed cleanly, %lu uses of "
                    "remapped memory, %lu receives cancelled, %lu frees "
                    "measured, %lu of them slow, %lu faults\n",
                    self_.index(), verified, results_.refused.load(),
                    results_.stale_uses.load(), results_.cancelled.load(),
                    judge_.frees(), judge_.slow_frees(),
                    process_counter("faults.injected"));
        EXPECT_GT(process_counter("faults.injected"), 0U);
        EXPECT_GT(judge_.frees(), 0U);
        EXPECT_GT(results_.hooks_wiped, 0U);
        EXPECT_GT(where_.has_nic_atomics() ? machine_counter("nic.mlx5.atomics")
                                           : plugin_counter("gpu_atomics"),
                  0U);
        if (where_.across_the_nic) {
            EXPECT_GT(machine_counter("nic.bytes.dmabuf"), 0U);
            EXPECT_GT(plugin_counter("registrations_revoked"), 0U);
        } else {
            EXPECT_GT(plugin_counter("ipc_bytes"), 0U);
        }
        if (where_.batches) {
            expect_batches_were_made();
        }
    }

    rank &self_;
    const site where_;
    const profiler tool_;
    const context ucp_{features(false)};
    tally results_;
    std::deque<actor> actors_;
    const std::vector<pid_t> ranks_ = processes_of_all(self_);
    free_judge judge_{ranks_};
};

void run_model(job settings, site where)
{
    std::vector<std::vector<rank>> channels;
    while (channels.size() < threads) {
        channels.push_back(rank::connect_all(processes));
    }
    // This UCX sends a cancelled receive's message eagerly, and never frees its
    // later fragments.
    if (ucx_minor() == 18) {
        settings.may_log("was not returned to mpool ucp_am_bufs");
    }
    settings.ranks(processes)
        .machine({"--trace-calls", "--bar=small", "--driver=dkms", "--svm",
                  "--peermem=yes"})
        // On ROCm 7 the test's own attachments would take KFD's import, and now
        // and then make the kernel confuse two buffers.
        .env("HSA_ENABLE_IPC_MODE_LEGACY", "1")
        .may_log(messages_of_injected_faults)
        .may_log(messages_of_a_lost_peer)
        .may_log(messages_of_a_dead_key)
        // UCP repeats the status of a transfer whose export was made to fail.
        .may_log("error during flush: Input/output error")
        .may_log("freed while registered|has not let go|falls back")
        .may_log("is still writing|descriptor .* was not matched")
        // TCP may try to connect again to a spare worker that has gone.
        .may_log("failed: Connection refused")
        .timeout(static_cast<int>(soak_duration().count()) + 300)
        .run([&](rank &self) { model(self, channels, where).run(); });
}

/// They hold fewer buffers than one range may span.
job with_small_caches()
{
    return job().env("UCX_ROCM_IPC_CACHE_MAX_REGIONS", "6");
}

TEST(model, of_a_node_with_shared_memory)
{
    run_model(with_small_caches().machine({"--nics=0"}), {false, false});
}

TEST(model, of_a_node_with_late_batches)
{
    run_model(with_late_batches().over_tcp(), {false, true, true});
}

TEST(model, of_a_node_with_tcp)
{
    run_model(with_small_caches().over_tcp().machine({"--nics=0"}),
              {false, true});
}

TEST(model, of_nodes_with_a_nic)
{
    run_model(job().over_nic().machine({"--nics=1"}), {true, true});
}

job with_patches(const std::string &setting)
{
    return job()
        .over_nic()
        .machine({"--nics=1"})
        .env("UCX_ROCM_DMABUF_PATCHES", setting)
        .may_log("staging through host memory: the range spans several");
}

TEST(model, of_nodes_with_only_the_core_patches)
{
    if (ucx_minor() < 22) {
        GTEST_SKIP() << "this UCX cannot stage a range of several buffers";
    }
    run_model(with_patches("core"), {true, true, false, false});
}

class model_without : public testing::TestWithParam<const char *> {};

INSTANTIATE_TEST_SUITE_P(the, model_without,
                         testing::ValuesIn(optional_patches),
                         [](const auto &info) { return info.param; });

TEST_P(model_without, patch)
{
    if (std::getenv("ROCM_DMABUF_TEST_EXHAUSTIVE") == nullptr ||
        ucx_minor() < 22) {
        GTEST_SKIP() << "it needs ROCM_DMABUF_TEST_EXHAUSTIVE and UCX 1.22";
    }
    run_model(with_patches(std::string("^") + GetParam()), {true, true});
}

} // namespace
} // namespace rocm_dmabuf::test
