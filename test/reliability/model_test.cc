// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Ranks and threads send random traffic between memory of every kind, which is
// freed, trimmed and remapped while registered, as calls fail and ranks stop.
// Every operation gives the right bytes or an error, and every free gives its
// VRAM back.

#include "reliability/blocks.h"
#include "reliability/faults.h"
#include "reliability/model_traffic.h"
#include "reliability/soak_settings.h"
#include "share/claims.h"
#include "support/hardship.h"
#include "support/job.h"

#include <array>
#include <atomic>
#include <deque>
#include <thread>

namespace rocm_dmabuf::test {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;

constexpr int processes = 4;
constexpr unsigned threads = 2;
constexpr unsigned rounds_per_phase = 60;

/// Copies fail in each. A message cannot survive a failed registration, so
/// there is only one-sided traffic while those fail.
enum class weather { stops, failing_registrations, calm };
constexpr unsigned weathers = 3;

struct tally {
    std::array<std::atomic<uint64_t>, traffic_kinds> verified{};
    std::atomic<uint64_t> refused{0};
    std::atomic<uint64_t> stale_uses{0};
    uint64_t frees = 0;
};

link_options features(bool peer_errors)
{
    return {peer_errors, false, true,
            UCP_FEATURE_AM | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64};
}

struct site {
    bool across_the_nic;
    bool handles_peer_errors;
    bool batches = false;

    bool has_nic_atomics() const
    {
        return across_the_nic && default_nic_transport().does_atomics();
    }
};

/// A thread, which deals with the same thread of each other rank.
class actor {
public:
    actor(const context &ucp, rank channel, site where, tally &results)
        : ucp_(ucp), channel_(std::move(channel)), where_(where),
          results_(results)
    {
        for (int each = 0; each < model_buffer::kinds; ++each) {
            const auto which = static_cast<model_buffer::kind>(each);
            buffers.emplace_back(ucp, which);
        }
        channel_.while_waiting = [this] {
            ucp_worker_progress(worker_.get());
            if (spare_) {
                ucp_worker_progress(spare_->get());
            }
        };
    }

    void connect()
    {
        for (int distance = 1; distance < processes; ++distance) {
            const int peer = channel_.index() ^ distance;
            eps_[peer] = connect(worker_, peer);
        }
        channel_.barrier();
    }

    void disconnect()
    {
        worker_.disconnect();
        channel_.barrier();
    }

    void refill(dice plan)
    {
        for (model_buffer &each : buffers) {
            if (each.is_free()) {
                each.renew(channel_, channel_.index() ^ 1, plan);
            } else if (each.registration().status() != UCS_OK) {
                each.register_again();
            }
        }
        channel_.barrier();
    }

    void run(unsigned phase, unsigned thread, weather now)
    {
        const int self = channel_.index();
        for (unsigned round = 0; round < rounds_per_phase; ++round) {
            const int peer = self ^ static_cast<int>(1 + round % 3);
            dice plan{soak_seed(), phase, thread, round,
                      static_cast<unsigned>(std::min(self, peer))};
            const bool leads = (plan.below(2) == 0) == (self < peer);
            const partner side{channel_, peer, worker_, eps_[peer], leads};
            if (plan.below(2) == 0) {
                disturb(side, plan, now);
            }
            trade(side, plan, now);
        }
        channel_.barrier();
    }

    std::deque<model_buffer> buffers;

private:
    ucp_ep_h connect(worker &local, int peer)
    {
        channel_.send(peer, local.address());
        ucp_ep_h ep = local.connect(channel_.receive(peer));
        require(local.flush(ep), "connect");
        channel_.send(peer, {});
        channel_.receive(peer);
        return ep;
    }

    void disturb(const partner &side, dice &plan, weather now)
    {
        model_buffer &chosen = buffers[plan.below(buffers.size())];
        const bool is_remappable =
            chosen.nature() == model_buffer::vmm ||
            chosen.nature() == model_buffer::several_handles;
        if (is_remappable && plan.below(5) != 0) {
            if (plan.below(3) == 0) {
                chosen.trim();
                chosen.remap(plan);
            } else if (where_.handles_peer_errors) {
                use_while_remapping(side, chosen, plan);
            } else {
                chosen.remap(plan);
            }
            chosen.register_again();
        } else if (!chosen.is_borrowed() ||
                   now != weather::failing_registrations) {
            chosen.renew(channel_, side.peer, plan);
        }
    }

    // An error ends the endpoint, so this has workers of its own. They handle
    // errors, and UCP has no atomics for those.
    void use_while_remapping(const partner &usual, model_buffer &mine,
                             dice &plan)
    {
        spare_.emplace(ucp_, features(true));
        const partner side{channel_, usual.peer, *spare_,
                           connect(*spare_, usual.peer), usual.leads};
        const bool remaps = (plan.below(2) == 0) == side.leads;
        dice place{static_cast<unsigned>(plan.any())};
        const traffic what = plan.below(2) == 0 ? traffic::put : traffic::get;
        exchange(side, what, mine, plan, [&] {
            if (remaps) {
                mine.remap(place);
                ++results_.stale_uses;
            }
        });
        side.both(true);
        spare_.reset();
    }

    void trade(const partner &side, dice &plan, weather now)
    {
        const bool may_fail = now == weather::failing_registrations;
        const std::array slots{plan.below(buffers.size()),
                               plan.below(buffers.size())};
        const size_t what =
            plan.below(may_fail ? one_sided_kinds : traffic_kinds);
        if (exchange(side, static_cast<traffic>(what),
                     buffers[slots[side.leads ? 0 : 1]], plan)) {
            ++results_.verified[what];
        } else {
            EXPECT_TRUE(may_fail)
                << "traffic " << what << " failed between kinds "
                << buffers[slots[0]].nature() << " and "
                << buffers[slots[1]].nature();
            ++results_.refused;
        }
    }

    const context &ucp_;
    rank channel_;
    const site where_;
    tally &results_;
    worker worker_{ucp_};
    std::optional<worker> spare_;
    std::array<ucp_ep_h, processes> eps_{};
};

/// One rank's part.
class model {
public:
    model(rank &self, std::vector<std::vector<rank>> &channels, site where)
        : self_(self), where_(where)
    {
        for (std::vector<rank> &ends : channels) {
            actors_.emplace_back(ucp_, std::move(ends[self.index()]), where,
                                 results_);
        }
        channels.clear();
        if (self.index() != 0) {
            self.send_value(0, getpid());
        }
        for (int other = 1; self.index() == 0 && other < processes; ++other) {
            others_.push_back(self.receive_value<pid_t>(other));
        }
    }

    void run()
    {
        const auto end = steady_clock::now() + soak_duration();
        in_threads([](actor &each, unsigned) { each.connect(); });
        unsigned phase = 0;
        do {
            for (unsigned each = 0; each < weathers; ++each) {
                run_phase(phase++, static_cast<weather>(each));
            }
        } while (all_go_on(steady_clock::now() < end));
        report();
        in_threads([](actor &each, unsigned) { each.disconnect(); });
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
    }

    // The times lie on both sides of the plugin's two timeouts.
    void stop_others(dice &plan) const
    {
        for (const int length : {20, 700, 20, 2200}) {
            std::this_thread::sleep_for(milliseconds(plan.below(100)));
            const stopped_process standing(others_[plan.below(others_.size())]);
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
                    expect_vram_back(each);
                }
            }
            self_.barrier();
        }
    }

    void expect_vram_back(model_buffer &buffer)
    {
        const uint64_t most = vram_in_use() - buffer.usable();
        const auto is_back = [most] { return vram_in_use() <= most; };
        const auto start = steady_clock::now();
        buffer.free();
        // On a busy machine an importer can miss its time.
        machine_was_slow_ |=
            steady_clock::now() - start >= share::release_timeout;
        EXPECT_TRUE(machine_was_slow_ ? eventually(is_back) : is_back())
            << "memory of kind " << buffer.nature();
        ++results_.frees;
    }

    void report() const
    {
        uint64_t verified = 0;
        for (const std::atomic<uint64_t> &count : results_.verified) {
            EXPECT_GT(count, 0U);
            verified += count;
        }
        std::printf("rank %d: %lu verified, %lu failed cleanly, %lu uses of "
                    "remapped memory, %lu frees measured, %lu faults\n",
                    self_.index(), verified, results_.refused.load(),
                    results_.stale_uses.load(), results_.frees,
                    process_counter("faults.injected"));
        EXPECT_GT(process_counter("faults.injected"), 0U);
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
    const context ucp_{features(false)};
    tally results_;
    std::deque<actor> actors_;
    std::vector<pid_t> others_;
    bool machine_was_slow_ = false;
};

void run_model(job settings, site where)
{
    std::vector<std::vector<rank>> channels;
    while (channels.size() < threads) {
        channels.push_back(rank::connect_all(processes));
    }
    settings.ranks(processes)
        .machine({"--trace-calls", "--bar=small", "--driver=dkms", "--svm",
                  "--peermem=yes"})
        .may_log(messages_of_injected_faults)
        .may_log(messages_of_a_lost_peer)
        .may_log(messages_of_a_dead_key)
        // UCP repeats the status of a transfer whose export was made to fail.
        .may_log("error during flush: Input/output error")
        .may_log("freed while registered|has not let go|falls back")
        .timeout(static_cast<int>(soak_duration().count()) + 300)
        .run([&](rank &self) { model(self, channels, where).run(); });
}

TEST(model, of_a_node_with_shared_memory)
{
    run_model(job().machine({"--nics=0"}), {false, false});
}

TEST(model, of_a_node_with_late_batches)
{
    run_model(with_late_batches().over_tcp(), {false, true, true});
}

TEST(model, of_a_node_with_tcp)
{
    run_model(job().over_tcp().machine({"--nics=0"}), {false, true});
}

TEST(model, of_nodes_with_a_nic)
{
    run_model(job().over_nic().machine({"--nics=1"}), {true, true});
}

} // namespace
} // namespace rocm_dmabuf::test
