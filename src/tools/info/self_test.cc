// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/self_test.h"

#include "path/decision.h"
#include "rocm/handles.h"
#include "rocm/submitter.h"
#include "tools/info/ucx_library.h"

#include <algorithm>
#include <cstdlib>
#include <random>
#include <stdexcept>

namespace rocm_dmabuf::info {

namespace {

// The message lies inside its allocation, so a wrong dma-buf offset shows.
constexpr size_t margin = 4096 + 72;
constexpr size_t buffer_size = margin + self_test::transfer_size + margin;

using bytes = std::vector<unsigned char>;

bytes noise(unsigned seed)
{
    std::mt19937 next(seed);
    bytes data(buffer_size);
    std::generate(data.begin(), data.end(), [&] { return next(); });
    return data;
}

/// VRAM that is filled and read by ROCr alone, independently of the plugin.
class gpu_buffer {
public:
    gpu_buffer(const rocm::runtime &rocr, const rocm::gpu &gpu)
        : rocr_(rocr), gpu_(gpu),
          vram_(rocm::allocate(rocr.hsa, gpu.pool, buffer_size))
    {
    }

    void *message() const { return static_cast<char *>(vram_.get()) + margin; }

    void write(const bytes &data) const
    {
        const rocm::pool_buffer host = pinned_buffer();
        std::copy(data.begin(), data.end(),
                  static_cast<unsigned char *>(host.get()));
        copy(vram_.get(), gpu_.agent, host.get(), rocr_.cpu);
    }

    bytes read() const
    {
        const rocm::pool_buffer host = pinned_buffer();
        copy(host.get(), rocr_.cpu, vram_.get(), gpu_.agent);
        const auto *first = static_cast<const unsigned char *>(host.get());
        return {first, first + buffer_size};
    }

private:
    rocm::pool_buffer pinned_buffer() const
    {
        const rocm::api &hsa = rocr_.hsa;
        auto host = rocm::allocate(hsa, rocr_.host_pool, buffer_size);
        hsa.check(hsa.hsa_amd_agents_allow_access(1, &gpu_.agent, nullptr,
                                                  host.get()),
                  "cannot open host memory to the GPU");
        return host;
    }

    void copy(void *to, hsa_agent_t to_agent, const void *from,
              hsa_agent_t from_agent) const
    {
        const rocm::api &hsa = rocr_.hsa;
        const rocm::unique_signal done = rocm::create_signal(hsa);
        hsa.hsa_signal_silent_store_screlease(done.get(), 1);
        hsa.check(hsa.hsa_amd_memory_async_copy(to, to_agent, from, from_agent,
                                                buffer_size, 0, nullptr,
                                                done.get()),
                  "cannot start a GPU copy");
        if (!rocm::wait_for_copy(hsa, done.get())) {
            throw std::runtime_error("a GPU copy failed");
        }
    }

    const rocm::runtime &rocr_;
    const rocm::gpu &gpu_;
    rocm::pool_buffer vram_;
};

/// Left to itself, UCP may choose to stage when the NIC is far from the GPU.
std::map<std::string, std::string> settings_for(const std::string &port)
{
    return {{"TLS", "ib,rocm_copy"},
            {"NET_DEVICES", port},
            {"RNDV_THRESH", "64k"},
            {"RNDV_SCHEME", "get_zcopy"}};
}

/// Two UCP workers that can reach each other only through one NIC port.
class loopback {
public:
    loopback(const ucx_library &ucx, const std::string &port)
        : ucx_(ucx),
          context_(ucx.start(ucx.read_config(settings_for(port)).get())),
          receiver_(create_worker()), sender_(create_worker())
    {
        ucp_address_t *address = nullptr;
        size_t length = 0;
        ucx.check(
            ucx.ucp_worker_get_address(receiver_.get(), &address, &length),
            "ucp_worker_get_address");
        ucp_ep_params_t params{};
        params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
        params.address = address;
        const ucs_status_t status =
            ucx.ucp_ep_create(sender_.get(), &params, &endpoint_);
        ucx.ucp_worker_release_address(receiver_.get(), address);
        ucx.check(status, "ucp_ep_create");
    }

    void transfer(const void *from, void *to, size_t size)
    {
        const ucp_request_param_t defaults{};
        const ucp_tag_t tag = next_tag_++;
        const request received = adopt(ucx_.ucp_tag_recv_nbx(
            receiver_.get(), to, size, tag, ~ucp_tag_t{0}, &defaults));
        const request sent =
            adopt(ucx_.ucp_tag_send_nbx(endpoint_, from, size, tag, &defaults));
        // Both are checked each time: if one fails, the other may never end.
        for (bool busy = true; busy;) {
            ucx_.ucp_worker_progress(sender_.get());
            ucx_.ucp_worker_progress(receiver_.get());
            const bool sending = in_progress(sent, "the send failed");
            busy = in_progress(received, "the receive failed") || sending;
        }
    }

private:
    using request = ucx_owner<void *>;

    ucx_owner<ucp_worker_h> create_worker() const
    {
        const ucp_worker_params_t defaults{};
        ucp_worker_h worker = nullptr;
        ucx_.check(ucx_.ucp_worker_create(context_.get(), &defaults, &worker),
                   "ucp_worker_create");
        return {worker, ucx_.ucp_worker_destroy};
    }

    request adopt(ucs_status_ptr_t started) const
    {
        if (UCS_PTR_IS_ERR(started)) {
            ucx_.check(UCS_PTR_STATUS(started), "the transfer did not start");
        }
        return {started, ucx_.ucp_request_free};
    }

    bool in_progress(const request &operation, const char *what) const
    {
        const ucs_status_t status =
            operation == nullptr
                ? UCS_OK
                : ucx_.ucp_request_check_status(operation.get());
        if (status != UCS_INPROGRESS) {
            ucx_.check(status, what);
        }
        return status == UCS_INPROGRESS;
    }

    const ucx_library &ucx_;
    ucx_owner<ucp_context_h> context_;
    ucx_owner<ucp_worker_h> receiver_;
    ucx_owner<ucp_worker_h> sender_;
    ucp_ep_h endpoint_ = nullptr; ///< Closed with its worker.
    ucp_tag_t next_tag_ = 0;
};

uint64_t read_counter(const ucx_library &ucx, const std::string &name)
{
    const std::string file =
        "/uct/component/rocm_dmabuf/memory_domain/rocm_dmabuf/counters/" + name;
    ucs_string_buffer_t text;
    ucx.ucs_string_buffer_init(&text);
    const ucx_owner<ucs_string_buffer_t *> owner(&text,
                                                 ucx.ucs_string_buffer_cleanup);
    ucx.check(ucx.ucs_vfs_path_read_file(file.c_str(), &text),
              "cannot read the plugin's counter " + name);
    return std::strtoull(ucx.ucs_string_buffer_cstr(&text), nullptr, 10);
}

struct counters {
    explicit counters(const ucx_library &ucx)
        : staged(read_counter(ucx, "staged_bytes")),
          peermem(read_counter(ucx, "registrations_peermem")),
          dmabuf(read_counter(ucx, "registrations_dmabuf"))
    {
    }

    uint64_t staged;
    uint64_t peermem;
    uint64_t dmabuf;
};

/// The worst path that any of the bytes took.
path::route route_between(const counters &before, const counters &after)
{
    if (after.staged != before.staged) {
        return path::route::staging;
    }
    if (after.peermem != before.peermem) {
        return path::route::peermem;
    }
    if (after.dmabuf != before.dmabuf) {
        return path::route::dmabuf;
    }
    throw std::runtime_error("the plugin saw nothing of the transfer");
}

path::route test_gpu(const ucx_library &ucx, loopback &link, unsigned seed,
                     const gpu_buffer &source, const gpu_buffer &target)
{
    const bytes sent = noise(2 * seed);
    bytes expected = noise(2 * seed + 1);
    source.write(sent);
    target.write(expected);
    std::copy_n(sent.begin() + margin, self_test::transfer_size,
                expected.begin() + margin);

    const counters before(ucx);
    link.transfer(source.message(), target.message(), self_test::transfer_size);
    const counters after(ucx);

    const bytes arrived = target.read();
    const auto wrong =
        std::mismatch(arrived.begin(), arrived.end(), expected.begin()).first;
    if (wrong != arrived.end()) {
        const ptrdiff_t offset = wrong - arrived.begin() - ptrdiff_t{margin};
        throw std::runtime_error("wrong data at offset " +
                                 std::to_string(offset));
    }
    return route_between(before, after);
}

void test_port(const std::string &port, const std::string &rocr_library,
               const send_result &send)
{
    ucx_library ucx;
    ucx.bind();
    const rocm::runtime rocr(rocr_library);
    // Calls through dlsym() escape UCX's allocation hooks, so the buffers come
    // first and outlive UCP.
    std::vector<std::pair<gpu_buffer, gpu_buffer>> buffers;
    buffers.reserve(rocr.gpus.size());
    for (const rocm::gpu &gpu : rocr.gpus) {
        buffers.emplace_back(gpu_buffer(rocr, gpu), gpu_buffer(rocr, gpu));
    }

    loopback link(ucx, port);
    for (const rocm::gpu &gpu : rocr.gpus) {
        const std::string index = std::to_string(gpu.index);
        const auto &[source, target] = buffers[gpu.index];
        try {
            send("path" + index,
                 name_of(test_gpu(ucx, link, gpu.index, source, target)));
        } catch (const std::runtime_error &problem) {
            send("failure" + index, problem.what());
        }
    }
}

} // namespace

self_test::self_test(const std::string &port, const std::string &rocr_library)
    : outcome_(run_in_child([&](const send_result &send) {
          test_port(port, rocr_library, send);
      }))
{
}

transfer_result self_test::result_of(unsigned gpu_index) const
{
    const std::string index = std::to_string(gpu_index);
    transfer_result result = {outcome_.result("failure" + index),
                              outcome_.result("path" + index)};
    if (result.failure.empty() && result.path.empty()) {
        result.failure = outcome_.failure.empty() ? "the GPU was not seen"
                                                  : outcome_.failure;
    }
    return result;
}

} // namespace rocm_dmabuf::info
