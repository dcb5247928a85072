// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Usage: exchange RANK host|gpu|count [WORD...]
//
// One of the two ranks that two_ranks starts.
//
//   host          moves host memory with every operation, and checks the bytes
//   gpu           does so with memory of the GPU that EXCHANGE_GPU names
//   count         counts the instructions of messages to itself
//
//   rma, atomics, active_messages, wakeup   UCP's features beside tags
//   peer_errors   the endpoints handle the peer's failure
//   one_sided     only rank 0 makes an endpoint
//   no_driver     this rank's node has no /dev/kfd
//   rocr_first    starts ROCr before UCX
//   posting_only  counts only the calls that start a message

#include "support/no_driver.h"
#include "support/steps.h"
#include "unseen/facts.h"

#include <unistd.h>

#include <algorithm>
#include <limits>
#include <set>

namespace rocm_dmabuf::test::unseen {
namespace {

constexpr size_t largest = size_t{2} << 20;

class transfers {
public:
    transfers(rank &self, connection &link, std::optional<int> gpu)
        : self_(self), link_(link), own_(largest, gpu), exposed_(largest, gpu)
    {
        tell("key_size", link.expose(exposed_));
    }

    void tag(int origin, size_t length)
    {
        step("tag", origin, length, origin, [&] {
            link_.wait(is(origin)
                           ? connection::send(link_.to_peer(), own_, length)
                           : link_.receive(exposed_, length));
        });
    }

    void put(int origin, size_t length)
    {
        step("put", origin, length, origin, [&] {
            if (is(origin)) {
                link_.wait(link_.put(own_, length));
            }
        });
    }

    void get(int origin, size_t length)
    {
        step("get", origin, length, 1 - origin, [&] {
            if (is(origin)) {
                link_.wait(link_.get(own_, length));
            }
        });
    }

    void tag_to_itself(int origin, size_t length)
    {
        own_.fill(length, ++seed_);
        if (is(origin)) {
            link_.to_itself();
        }
        metered("self", origin, length, [&] {
            if (is(origin)) {
                void *received = link_.receive(exposed_, length);
                link_.wait(connection::send(link_.to_itself(), own_, length));
                link_.wait(received);
                exposed_.check(length, seed_);
            }
        });
    }

private:
    bool is(int rank) const { return self_.index() == rank; }

    /// The origin uses its own buffer, and the other rank its exposed one.
    void step(const char *operation, int origin, size_t length, int source,
              const std::function<void()> &move)
    {
        const buffer &mine = is(origin) ? own_ : exposed_;
        ++seed_;
        mine.fill(length, is(source) ? seed_ : 0);
        metered(operation, origin, length, move);
        mine.check(length, seed_);
    }

    void metered(const char *operation, int origin, size_t length,
                 const std::function<void()> &move)
    {
        self_.barrier();
        const nic_meter meter;
        self_.barrier();
        move();
        link_.flush();
        self_.barrier();
        if (is(0)) {
            meter.tell_of(std::string(operation) + "_of_" +
                          std::to_string(length) + "_by_" +
                          std::to_string(origin));
        }
        self_.barrier();
    }

    rank &self_;
    connection &link_;
    const buffer own_;
    const buffer exposed_;
    unsigned seed_ = 0;
};

void move_memory(rank &self, connection &link,
                 const connection_options &options, std::optional<int> gpu)
{
    transfers both(self, link, gpu);
    const std::vector<size_t> lengths =
        gpu ? std::vector{largest}
            : std::vector<size_t>{8, 3000, 100000, largest};
    for (const int origin : {0, 1}) {
        for (const size_t length : lengths) {
            if (origin == 0 || !options.one_sided) {
                both.tag(origin, length);
                if ((options.features & UCP_FEATURE_RMA) != 0) {
                    both.put(origin, length);
                    both.get(origin, length);
                }
            }
            if (!gpu) {
                both.tag_to_itself(origin, length);
            }
        }
    }
}

// The least of several rounds leaves out first uses, and UCX's periodic work.
void count_instructions(connection &link, size_t length, bool posting_only)
{
    const buffer from(length, std::nullopt);
    const buffer to(length, std::nullopt);
    ucp_ep_h ep = link.to_itself();
    double least = std::numeric_limits<double>::max();
    for (unsigned round = 1; round <= 12; ++round) {
        from.fill(length, round);
        void *received = nullptr;
        void *sent = nullptr;
        const auto post = [&] {
            received = link.receive(to, length);
            sent = connection::send(ep, from, length);
        };
        const auto finish = [&] {
            link.wait(sent);
            link.wait(received);
        };
        if (round <= 4) {
            post();
            finish();
        } else if (posting_only) {
            least = std::min(least, steps_of(post).instructions);
            finish();
        } else {
            least = std::min(least, steps_of([&] {
                                        post();
                                        finish();
                                    }).instructions);
        }
        to.check(length, round);
        link.flush();
    }
    tell("instructions_for_" + std::to_string(length),
         static_cast<uint64_t>(least));
}

connection_options options_from(const std::set<std::string> &words)
{
    connection_options options;
    for (const auto &[word, feature] : {std::pair{"rma", UCP_FEATURE_RMA},
                                        {"atomics", UCP_FEATURE_AMO64},
                                        {"active_messages", UCP_FEATURE_AM},
                                        {"wakeup", UCP_FEATURE_WAKEUP}}) {
        options.features |= words.count(word) != 0 ? feature : 0;
    }
    options.peer_errors = words.count("peer_errors") != 0;
    options.one_sided = words.count("one_sided") != 0;
    return options;
}

void run(rank &self, const std::set<std::string> &words)
{
    if (words.count("no_driver") != 0) {
        hide_gpu_driver();
    }
    if (words.count("rocr_first") != 0) {
        start_rocr();
    }
    const connection_options options = options_from(words);
    connection link(self, options);
    if (words.count("count") == 0) {
        const char *gpu = std::getenv("EXCHANGE_GPU");
        move_memory(self, link, options,
                    words.count("gpu") != 0
                        ? std::optional(gpu != nullptr ? std::atoi(gpu) : 0)
                        : std::nullopt);
    } else if (self.index() == 0) {
        for (const size_t length : {8, 2048}) {
            count_instructions(link, length, words.count("posting_only") != 0);
        }
    }
    tell_of_lanes(self, link);
    tell_of_process();
}

} // namespace
} // namespace rocm_dmabuf::test::unseen

int main(int argc, char **argv)
{
    using namespace rocm_dmabuf;
    if (argc < 3) {
        test::give_up("usage: exchange RANK host|gpu|count [WORD...]");
    }
    test::rank self =
        test::rank::of_pair(std::atoi(argv[1]), unique_fd(STDIN_FILENO));
    test::unseen::run(self, {argv + 2, argv + argc});
}
