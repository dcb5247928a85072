// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/self_test.h"

#include "path/survey.h"
#include "tools/common/peer_process.h"
#include "tools/common/ucp_worker.h"
#include "tools/info/path_meter.h"
#include "tools/info/test_buffer.h"

#include <cstdlib>
#include <set>

namespace rocm_dmabuf::info {

namespace {

using tools::channel;
using tools::gpu_buffer;
using tools::ucp_worker;

constexpr const char *span_name = "span";

std::string name_of_pair(unsigned from, unsigned to)
{
    return std::to_string(from) + " to " + std::to_string(to);
}

/// What each process of a test has loaded.
struct libraries {
    libraries(const ucx_facts &facts, const send_result &send)
        : ucx(facts.bundle, send), rocr(facts.rocr_library), reporter(send)
    {
        ucx.bind();
    }

    /// Left to itself, UCP may stage a message of this size when the NIC is far
    /// from the GPU.
    tools::ucx_owner<ucp_context_h>
    start(ucx_library::settings replaced = {}) const
    {
        replaced.insert({{"RNDV_THRESH", "64k"}, {"RNDV_SCHEME", "get_zcopy"}});
        return ucx.start(UCP_FEATURE_TAG, replaced);
    }

    ucx_library ucx;
    const rocm::runtime rocr;
    const plugin_reporter reporter;
};

child_outcome run_test(const std::function<void(const send_result &)> &test)
{
    return run_in_child([&](const send_result &send) {
        // These transfers are not those of a job.
        ::setenv("UCX_ROCM_DMABUF_METRICS_DIR", "", 1);
        test(send);
    });
}

/// Receives what was filled with the seed `sent`, and tells the parent how that
/// went. `transfer` moves it. If that throws, the process ends.
void check_transfer(const ucx_library &ucx, const std::string &name,
                    const test_buffer &target, unsigned sent,
                    const std::function<void()> &transfer,
                    const send_result &send)
{
    const unsigned own = ~sent;
    target.fill(own);
    const path_meter meter(ucx);
    try {
        transfer();
    } catch (const std::runtime_error &problem) {
        // UCP may crash or hang as it cleans up after a failed transfer.
        send("breakdown", problem.what());
        send_plugin_report(send);
        std::_Exit(EXIT_SUCCESS);
    }
    try {
        target.verify(sent, own);
        send("path " + name, meter.path());
    } catch (const std::runtime_error &problem) {
        send("failure " + name, problem.what());
    }
}

struct round_trip {
    std::string name;
    test_buffer source;
    test_buffer target;
};

void add_span(const ucx_facts &facts, const ucx_port &port,
              const rocm::runtime &rocr, std::vector<round_trip> &trips)
{
    if (!facts.setting_against_spans().empty()) {
        throw std::runtime_error(facts.setting_against_spans());
    }
    if (facts.obstacle_at(port.nic()) != path::ucx_obstacle::none ||
        !path::survey(path::runtime_of(rocr))
             .decide(port.nic(), facts.dmabuf_mode(), facts.deciding_gpu)
             .uses_dmabuf()) {
        throw std::runtime_error("that needs dma-buf");
    }
    const rocm::gpu &gpu = rocr.gpus.front();
    trips.push_back({span_name,
                     {rocr, gpu, gpu_buffer::two_handles},
                     {rocr, gpu, gpu_buffer::two_handles}});
}

void test_port(const ucx_facts &facts, const ucx_port &port,
               const send_result &send)
{
    const libraries loaded(facts, send);
    const rocm::runtime &rocr = loaded.rocr;
    std::vector<round_trip> trips;
    trips.reserve(rocr.gpus.size());
    for (const rocm::gpu &gpu : rocr.gpus) {
        trips.push_back(
            {name_of_pair(gpu.index, gpu.index), {rocr, gpu}, {rocr, gpu}});
    }
    try {
        add_span(facts, port, rocr, trips);
    } catch (const std::runtime_error &omission) {
        send("omission", omission.what());
    }

    const auto context =
        loaded.start({{"TLS", join(port.transports, ",") + ",rocm_copy"},
                      {"NET_DEVICES", port.name}});
    ucp_worker receiver(loaded.ucx, context.get());
    ucp_worker sender(loaded.ucx, context.get());
    sender.connect(receiver.address());
    unsigned seed = 0;
    for (const round_trip &trip : trips) {
        const auto transfer = [&] {
            const auto received =
                receiver.receive(trip.target.message(), message_size);
            const auto sent = sender.send(trip.source.message(), message_size);
            // Both are checked each time: if one fails, the other may never
            // end.
            for (bool busy = true; busy;) {
                sender.progress();
                receiver.progress();
                const bool sending = sender.is_pending(sent);
                busy = receiver.is_pending(received) || sending;
            }
        };
        trip.source.fill(++seed);
        check_transfer(loaded.ucx, trip.name, trip.target, seed, transfer,
                       send);
    }
}

/// By the index of each GPU's first partition.
std::map<unsigned, test_buffer> buffer_on_each_gpu(const rocm::runtime &rocr)
{
    std::set<std::string> seen;
    std::map<unsigned, test_buffer> buffers;
    for (const rocm::gpu &gpu : rocr.gpus) {
        if (seen.insert(gpu.pci.name()).second) {
            buffers.try_emplace(gpu.index, rocr, gpu);
        }
    }
    return buffers;
}

void send_to_each_gpu(const libraries &loaded, const channel &receiver)
{
    const auto sources = buffer_on_each_gpu(loaded.rocr);
    const auto context = loaded.start();
    ucp_worker worker(loaded.ucx, context.get());
    worker.connect(receiver.receive());
    for (const auto &[from, source] : sources) {
        source.fill(from);
        for (size_t left = sources.size(); left != 0; --left) {
            worker.wait(worker.send(source.message(), message_size));
        }
    }
    while (!receiver.has_news()) {
        worker.progress();
    }
}

void receive_from_each_gpu(const libraries &loaded, const channel &sender,
                           const send_result &send)
{
    const auto targets = buffer_on_each_gpu(loaded.rocr);
    const auto context = loaded.start();
    ucp_worker worker(loaded.ucx, context.get());
    sender.send(worker.address());
    for (const auto &from : targets) {
        for (const auto &to : targets) {
            const auto transfer = [&] {
                const auto received =
                    worker.receive(to.second.message(), message_size);
                while (worker.is_pending(received)) {
                    if (sender.has_news()) {
                        throw std::runtime_error(sender.receive());
                    }
                    worker.progress();
                }
            };
            check_transfer(loaded.ucx, name_of_pair(from.first, to.first),
                           to.second, from.first, transfer, send);
        }
    }
    // The sender may still wait to hear that its last message has arrived.
    sender.send("done");
    while (!sender.has_news()) {
        worker.progress();
    }
}

} // namespace

self_test self_test::over_nic(const ucx_facts &ucx, const ucx_port &port)
{
    return self_test(
        run_test([&](const send_result &send) { test_port(ucx, port, send); }));
}

self_test self_test::between_processes(const ucx_facts &ucx)
{
    return self_test(run_test([&](const send_result &send) {
        tools::peer_process sender([&](const channel &receiver) {
            try {
                send_to_each_gpu({ucx, send}, receiver);
            } catch (const std::exception &failure) {
                receiver.send(failure.what());
            }
            return EXIT_SUCCESS;
        });
        receive_from_each_gpu({ucx, send}, sender.connection(), send);
        sender.finish();
    }));
}

transfer_result self_test::result_of(unsigned from_gpu, unsigned to_gpu,
                                     const std::string &expected_path) const
{
    transfer_result result =
        result_of(name_of_pair(from_gpu, to_gpu), expected_path);
    // A NIC's counters move only at a buffer's first transfer.
    if (expected_path == ipc_path &&
        !contains({"", ipc_path, name_of(path::route::staging)}, result.path)) {
        result.path = "another transport";
    }
    return result;
}

std::optional<transfer_result> self_test::span_result() const
{
    if (!span_omission().empty()) {
        return std::nullopt;
    }
    transfer_result result = result_of(span_name, name_of(path::route::dmabuf));
    // Where peermem is preferred, some releases of ROCr let it take VMM memory.
    if (result.path == name_of(path::route::peermem)) {
        result.expected_path = result.path;
    }
    return result;
}

std::string self_test::span_omission() const
{
    return outcome_.result("omission");
}

transfer_result self_test::result_of(const std::string &name,
                                     const std::string &expected_path) const
{
    transfer_result result = {outcome_.result("failure " + name),
                              outcome_.result("path " + name), expected_path};
    for (const std::string &cause :
         {outcome_.result("breakdown"), outcome_.failure,
          std::string("the GPU was not seen")}) {
        if (result.failure.empty() && result.path.empty()) {
            result.failure = cause;
        }
    }
    return result;
}

} // namespace rocm_dmabuf::info
