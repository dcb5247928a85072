// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// What a NIC's key opens, and how much is registered, beside UCX without the
// plugin. That is asked about host memory, which its NICs treat as they do GPU
// memory. A UCX with its own ROCm module is asked about pool memory too.

#include "reliability/faults.h"
#include "spans/spans.h"
#include "support/device_variable.h"

#include <map>
#include <random>
#include <regex>

namespace rocm_dmabuf::test {
namespace {

constexpr size_t size = MiB;
constexpr size_t margin = 8 * KiB;

/// By kind of memory.
using outcomes = std::map<std::string, std::string>;

std::unique_ptr<memory> allocate(const std::string &kind)
{
    if (kind == "host") {
        return std::make_unique<host_memory>(size);
    }
    if (kind == "pool") {
        return std::make_unique<pool_memory>(4 * size);
    }
    if (kind == "fragment") {
        return std::make_unique<fragment_memory>(size);
    }
    if (kind == "variable") {
        return std::make_unique<device_variable>(size);
    }
    return std::make_unique<vmm_memory>(size, kind == "vmm" ? 1 : 16);
}

outcomes
outcomes_of(job settings, const strings &kinds, link_options options,
            const std::function<std::string(link &, const memory &)> &body)
{
    const auto output = settings.run([&](rank &self) {
        link both(self, options);
        for (const std::string &kind : kinds) {
            SCOPED_TRACE(kind);
            const std::string found = body(both, *allocate(kind));
            if (self.index() == 0) {
                std::printf("outcome %s %s\n", kind.c_str(), found.c_str());
            }
        }
        both.abandon();
    });
    outcomes all;
    const std::string text = output.value_or("");
    const std::regex line(R"(outcome (\w+) (\S+))");
    for (std::sregex_iterator next(text.begin(), text.end(), line), end;
         next != end; ++next) {
        all[next->str(1)] = next->str(2);
    }
    EXPECT_EQ(all.size(), output ? kinds.size() : 0);
    return all;
}

/// Rank 0 tries rank 1's keys, each time on an endpoint that may fail.
class prober {
public:
    prober(link &both, const memory &owned) : both_(both), owned_(owned)
    {
        owned.fill(0, size, 1);
    }

    /// Returns a 1 for each put or get that has worked, and a 0 for the others.
    std::string try_random_ranges(unsigned seed)
    {
        std::mt19937 random(seed);
        for (int round = 0; round < 3; ++round) {
            const size_t start = margin + random() % (size / 2);
            const size_t length = margin + random() % (size / 2 - 3 * margin);
            // UCP's cache rounds a range out to 16 bytes.
            const size_t beyond = round == 0 ? 1 : 16;
            std::optional<mapping> mapped;
            if (is_owner()) {
                mapped.emplace(both_.ucp, owned_.at(start), length);
                both_.self.send(0, mapped->pack());
            } else {
                key_ = both_.self.receive(1);
            }
            // A get that UCP stages uses no key.
            const auto which = [&] {
                return random() % 2 == 0 || both_.ucp.options().stages_gets()
                           ? operation::put
                           : operation::get;
            };
            EXPECT_TRUE(attempt(which(), start, 0, length));
            attempt(which(), start, -beyond, margin);
            attempt(which(), start, length + beyond - margin, margin);
            attempt(which(), start, -start, margin);
            mapped.reset();
            attempt(which(), start, 0, length);
        }
        return found_;
    }

private:
    bool is_owner() const { return both_.self.index() == 1; }

    bool attempt(operation which, size_t start, size_t offset, size_t length)
    {
        rank &self = both_.self;
        const size_t at = start + offset;
        if (is_owner()) {
            owned_.fill(at, length, 1);
            self.send(0, both_.local.address());
            const bool worked = self.receive_value<bool>(0);
            const bool is_written = worked && which == operation::put;
            EXPECT_TRUE(owned_.holds(at, length, is_written ? 2 : 1));
            return worked;
        }
        const host_memory mine(length);
        mine.fill(2);
        ucp_ep_h ep = both_.local.connect(self.receive(1));
        require(both_.local.flush(ep), "connect");
        bool worked = false;
        {
            const remote_region theirs(ep, key_);
            worked =
                both_.local.finish(
                    ep, which == operation::put
                            ? theirs.put(mine.at(), length, offset)
                            : theirs.get(mine.at(), length, offset)) == UCS_OK;
        }
        EXPECT_TRUE(mine.holds(worked && which == operation::get ? 1 : 2));
        both_.local.close_by_force(ep);
        self.send_value(1, worked);
        found_ += worked ? "1" : "0";
        return worked;
    }

    link &both_;
    const memory &owned_;
    std::string key_;
    std::string found_;
};

/// The flag asks for a UCX with its own ROCm module.
using parameters = std::tuple<nic_transport, bool>;

class beside_ucx : public testing::TestWithParam<parameters> {
protected:
    static bool has_module() { return std::get<1>(GetParam()); }

    static strings kinds_of_ucx()
    {
        return has_module() ? strings{"host", "pool"} : strings{"host"};
    }

    static job pair_on(route path)
    {
        // UCX's own module crashes if it stages with a small BAR.
        return (has_module() ? job().on_ucx_with_module() : job())
            .ranks(2)
            .over_nic(std::get<0>(GetParam()))
            .quick_start()
            .zero_copy()
            .machine({"--nics=1", "--peermem=yes", "--bar=large"})
            .env("UCX_ROCM_COPY_DMABUF", path == route::dmabuf ? "yes" : "no")
            // UCX 1.16 would round ranges out to 64 bytes.
            .env("UCX_RCACHE_ADDR_ALIGN", "16")
            .env("UCX_WARN_UNUSED_ENV_VARS", "n")
            .may_log(nic_errors)
            .may_log(messages_of_a_dead_key)
            .may_log("remote key does not cover|'rocm_copy' is not available");
    }

    static strings kinds_on(route path)
    {
        return path == route::dmabuf
                   ? strings{"pool", "fragment", "variable", "vmm", "span"}
                   : strings{"pool", "fragment"};
    }
};

INSTANTIATE_TEST_SUITE_P(
    on, beside_ucx, testing::Combine(splitting_transports, testing::Bool()),
    [](const testing::TestParamInfo<parameters> &each) {
        return std::string(std::get<0>(each.param).name) +
               (std::get<1>(each.param) ? "_with_in_tree_module" : "");
    });

TEST_P(beside_ucx, a_key_opens_no_more_memory_and_for_no_longer)
{
    for (const bool without_cache : {false, true}) {
        link_options options = with_peer_errors();
        options.without_cache = without_cache;
        const unsigned seed =
            2 * testing::GTEST_FLAG(random_seed) + without_cache;
        const auto body = [&](link &both, const memory &owned) {
            const uint64_t before = machine_counter("nic.bytes.host");
            std::string found = prober(both, owned).try_random_ranges(seed);
            EXPECT_GT(machine_counter("nic.bytes.host"), before);
            return found;
        };
        const outcomes own =
            outcomes_of(pair_on(route::dmabuf).without_plugin(), kinds_of_ucx(),
                        options, body);
        for (const route path : {route::dmabuf, route::peermem}) {
            const auto on_path = [&](link &both, const memory &owned) {
                const std::string counter =
                    "nic.bytes." + testing::PrintToString(path);
                const uint64_t before = machine_counter(counter);
                std::string found = body(both, owned);
                EXPECT_GE(machine_counter(counter), before + margin);
                return found;
            };
            for (const auto &[kind, ours] :
                 outcomes_of(pair_on(path), kinds_on(path), options, on_path)) {
                for (auto [their_kind, theirs] : own) {
                    EXPECT_NE(theirs.find('0'), std::string::npos);
                    // UCP's cache merges ranges, but a table lists only the
                    // pieces under its own.
                    for (size_t i = 0;
                         kind == "span" && !without_cache && i < theirs.size();
                         ++i) {
                        theirs[i] = std::min(theirs[i], ours.at(i));
                    }
                    EXPECT_EQ(ours, theirs) << kind << " against " << their_kind
                                            << ", seed " << seed;
                }
            }
        }
    }
}

TEST_P(beside_ucx, messages_register_at_most_twice_as_much)
{
    const auto body = [](link &both, const memory &mine) {
        const auto registered = [&] {
            both.self.barrier();
            const uint64_t bytes = machine_counter("nic.registered_bytes");
            both.self.barrier();
            return bytes;
        };
        const auto send = [&](size_t at) {
            both.transfer(operation::tag, mine, at, 32 * KiB, std::nullopt);
        };
        // The first registers UCX's own buffers, also those that read a table.
        send(size - 80 * KiB);
        std::string found;
        // Slices that lie apart, and then some that join them up.
        for (const size_t shift : {0, 24}) {
            const uint64_t before = registered();
            for (size_t at = 48 * KiB; at < size - 64 * KiB; at += 48 * KiB) {
                send(at + shift * KiB);
            }
            found += std::to_string(registered() - before) + ",";
        }
        return found;
    };
    const outcomes own = outcomes_of(pair_on(route::dmabuf).without_plugin(),
                                     kinds_of_ucx(), with_peer_errors(), body);
    for (const auto &[kind, ours] :
         outcomes_of(pair_on(route::dmabuf), kinds_on(route::dmabuf),
                     with_peer_errors(), body)) {
        for (const auto &[their_kind, theirs] : own) {
            std::istringstream left(ours);
            std::istringstream right(theirs);
            char comma = 0;
            for (uint64_t here = 0, there = 0;
                 left >> here >> comma && right >> there >> comma;) {
                EXPECT_GT(here, 0U) << kind;
                EXPECT_LE(here, 2 * there) << kind << " against " << their_kind;
            }
        }
    }
}

} // namespace
} // namespace rocm_dmabuf::test
