// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "reliability/model_actor.h"

#include "reliability/soak_settings.h"
#include "support/job.h"

namespace rocm_dmabuf::test {
namespace {

constexpr unsigned rounds_per_phase = 60;

} // namespace

link_options features(bool peer_errors)
{
    return {peer_errors, false, true,
            UCP_FEATURE_AM | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64};
}

actor::actor(const context &ucp, const profiler &tool, rank channel, site where,
             tally &results)
    : ucp_(ucp), tool_(tool), channel_(std::move(channel)), where_(where),
      results_(results)
{
    for (int each = 0; each < model_buffer::kinds; ++each) {
        buffers.emplace_back(ucp, static_cast<model_buffer::kind>(each));
    }
    channel_.while_waiting = [this] {
        for (std::optional<worker> *each : {&worker_, &spare_}) {
            if (*each) {
                ucp_worker_progress((*each)->get());
            }
        }
    };
}

void actor::connect()
{
    worker &local = worker_.emplace(ucp_);
    for (int distance = 1; distance < processes; ++distance) {
        const int peer = channel_.index() ^ distance;
        eps_[peer] = connect(local, peer);
    }
    channel_.barrier();
}

void actor::disconnect()
{
    worker_.value().disconnect();
    channel_.barrier();
    worker_.reset();
}

void actor::refill(dice plan)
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

void actor::run(unsigned phase, unsigned thread, weather now)
{
    const int self = channel_.index();
    for (unsigned round = 0; round < rounds_per_phase; ++round) {
        const int peer = self ^ static_cast<int>(1 + round % 3);
        dice plan{soak_seed(), phase, thread, round,
                  static_cast<unsigned>(std::min(self, peer))};
        const bool leads = (plan.below(2) == 0) == (self < peer);
        const partner side{channel_, peer, worker_.value(), eps_[peer], leads};
        if (plan.below(8) == 0) {
            tool_.restore_tables();
            ++results_.hooks_wiped;
        }
        if (plan.below(2) == 0) {
            change_memory(side, plan, now);
        }
        if (plan.below(10) == 0 && where_.handles_peer_errors &&
            now != weather::failing_registrations) {
            with_spare_workers(side, [&](const partner &spare) {
                results_.cancelled += cancel_a_receive(spare, plan) ? 1 : 0;
            });
        }
        trade(side, plan, now);
    }
    channel_.barrier();
}

ucp_ep_h actor::connect(worker &local, int peer)
{
    channel_.send(peer, local.address());
    ucp_ep_h ep = local.connect(channel_.receive(peer));
    require(local.flush(ep), "connect");
    channel_.send(peer, {});
    channel_.receive(peer);
    return ep;
}

// An error ends the endpoint, so what may fail has workers of its own. They
// handle errors, and UCP has no atomics for those.
void actor::with_spare_workers(const partner &usual,
                               const std::function<void(const partner &)> &work)
{
    worker &local = spare_.emplace(ucp_, features(true));
    const partner side{channel_, usual.peer, local, connect(local, usual.peer),
                       usual.leads};
    work(side);
    side.both(true);
    spare_.reset();
}

void actor::change_memory(const partner &side, dice &plan, weather now)
{
    model_buffer &chosen = buffers[plan.below(buffers.size())];
    const bool is_remappable = chosen.nature() == model_buffer::vmm ||
                               chosen.nature() == model_buffer::several_handles;
    if (is_remappable && plan.below(5) != 0) {
        if (plan.below(3) == 0) {
            chosen.trim();
            chosen.remap(plan);
        } else if (where_.handles_peer_errors) {
            with_spare_workers(side, [&](const partner &spare) {
                use_while_remapping(spare, chosen, plan);
            });
        } else {
            chosen.remap(plan);
        }
        chosen.register_again();
    } else if (!chosen.is_borrowed() || now != weather::failing_registrations) {
        chosen.renew(channel_, side.peer, plan);
    }
}

void actor::use_while_remapping(const partner &side, model_buffer &mine,
                                dice &plan)
{
    const bool remaps = (plan.below(2) == 0) == side.leads;
    dice place{static_cast<unsigned>(plan.any())};
    const traffic what = plan.below(2) == 0 ? traffic::put : traffic::get;
    exchange(side, what, mine, plan, [&] {
        if (remaps) {
            mine.remap(place);
            ++results_.stale_uses;
        }
    });
}

void actor::trade(const partner &side, dice &plan, weather now)
{
    const bool may_fail = now == weather::failing_registrations;
    const std::array slots{plan.below(buffers.size()),
                           plan.below(buffers.size())};
    size_t what = plan.below(may_fail ? one_sided_kinds : traffic_kinds);
    const auto has_handles = [&](size_t slot) {
        return buffers[slot].nature() == model_buffer::several_handles;
    };
    if (what == size_t(traffic::iov) && !where_.mixes_iovs &&
        (has_handles(slots[0]) || has_handles(slots[1]))) {
        what = size_t(traffic::tag);
    }
    // Before 1.19, UCP aborts if a transport refuses a get.
    if (what == size_t(traffic::get) && may_fail && !where_.across_the_nic &&
        ucx_minor() < 19) {
        what = size_t(traffic::put);
    }
    if (exchange(side, static_cast<traffic>(what),
                 buffers[slots[side.leads ? 0 : 1]], plan)) {
        ++results_.verified[what];
    } else {
        EXPECT_TRUE(may_fail) << "traffic " << what << " failed between kinds "
                              << buffers[slots[0]].nature() << " and "
                              << buffers[slots[1]].nature();
        ++results_.refused;
    }
}

} // namespace rocm_dmabuf::test
