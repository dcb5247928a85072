// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "clients/nixl_agent.h"

#include "support/job.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <future>

namespace rocm_dmabuf::test {
namespace {

constexpr unsigned notification_id = 0;

ucp_context_h create_context()
{
    std::map<std::string, const char *> settings{
        {"RNDV_THRESH", "inf"},
        {"MAX_RMA_RAILS", "2"},
        {"IB_PCI_RELAXED_ORDERING", "try"},
        {"RC_FENCE", "none"}};
    if (ucx_minor() >= 21) {
        settings["RC_GDA_NUM_CHANNELS"] = "4";
        settings["MAX_HCA_PER_GPU"] = "auto";
    }
    if (ucx_minor() >= 22) {
        settings["RNDV_PIPELINE_ERROR_HANDLING"] = "y";
    }
    ucp_config_t *config = nullptr;
    require(ucp_config_read(nullptr, nullptr, &config), "ucp_config_read");
    for (const auto &[name, value] : settings) {
        // The environment wins, and a setting that UCX refuses is left out.
        if (std::getenv(("UCX_" + name).c_str()) == nullptr) {
            ucp_config_modify(config, name.c_str(), value);
        }
    }
    ucp_params_t params{};
    params.field_mask =
        UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED;
    params.features = UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64 |
                      UCP_FEATURE_AM | UCP_FEATURE_WAKEUP;
    params.mt_workers_shared = 1;
    ucp_context_h created = nullptr;
    require(ucp_init(&params, config, &created), "ucp_init");
    ucp_config_release(config);
    return created;
}

ucp_worker_h create_worker(ucp_context_h owner)
{
    ucp_worker_params_t params{};
    params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    params.thread_mode = UCS_THREAD_MODE_MULTI;
    ucp_worker_h created = nullptr;
    require(ucp_worker_create(owner, &params, &created), "a worker");
    return created;
}

std::string address_of(ucp_worker_h worker)
{
    ucp_worker_attr_t attr{};
    attr.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
    require(ucp_worker_query(worker, &attr), "ucp_worker_query");
    std::string bytes(reinterpret_cast<const char *>(attr.address),
                      attr.address_length);
    ucp_worker_release_address(worker, attr.address);
    return bytes;
}

ucp_ep_h create_endpoint(ucp_worker_h worker, const std::string &address)
{
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                        UCP_EP_PARAM_FIELD_ERR_HANDLER |
                        UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE;
    params.address = reinterpret_cast<const ucp_address_t *>(address.data());
    params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    // A failure that matters shows in the status of a request too.
    params.err_handler.cb = [](void *, ucp_ep_h, ucs_status_t) {};
    ucp_ep_h created = nullptr;
    require(ucp_ep_create(worker, &params, &created), "ucp_ep_create");
    return created;
}

ucs_status_t complete(ucp_worker_h worker, void *request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }
    ucs_status_t status = UCS_INPROGRESS;
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        if (ucp_worker_progress(worker) == 0) {
            std::this_thread::yield();
        }
    }
    ucp_request_free(request);
    return status;
}

const ucp_request_param_t plain{};

} // namespace

nixl_agent::nixl_agent()
    : lanes_(1 + pool_threads), stop_(eventfd(0, EFD_CLOEXEC))
{
    ucp_lib_attr_t library{};
    library.field_mask = UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL;
    require(ucp_lib_query(&library), "ucp_lib_query");
    if (library.max_thread_level != UCS_THREAD_MODE_MULTI) {
        skip_job("needs a UCX that was built with --enable-mt");
    }
    context_ = create_context();
    for (lane &each : lanes_) {
        each.worker = create_worker(context_);
    }
    listen_for_notifications();
    progress_thread_ = std::thread([this] { progress_until_stopped(); });
}

nixl_agent::~nixl_agent()
{
    eventfd_write(stop_.get(), 1);
    progress_thread_.join();
    for (const region &each : regions_) {
        EXPECT_EQ(ucp_mem_unmap(context_, each.memh), UCS_OK);
    }
    for (const lane &each : lanes_) {
        ucp_worker_destroy(each.worker);
    }
    ucp_cleanup(context_);
}

void nixl_agent::listen_for_notifications()
{
    ucp_am_handler_param_t params{};
    params.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                        UCP_AM_HANDLER_PARAM_FIELD_CB |
                        UCP_AM_HANDLER_PARAM_FIELD_ARG;
    params.id = notification_id;
    params.arg = this;
    params.cb = [](void *agent, const void *, size_t, void *data, size_t length,
                   const ucp_am_recv_param_t *) {
        auto &self = *static_cast<nixl_agent *>(agent);
        const std::lock_guard lock(self.mutex_);
        self.notification_.emplace(static_cast<const char *>(data), length);
        self.notified_.notify_one();
        return UCS_OK;
    };
    require(ucp_worker_set_am_recv_handler(lanes_.front().worker, &params),
            "an active message handler");
}

// NIXL polls with a time-out, which would hide a lost wake-up.
void nixl_agent::progress_until_stopped() const
{
    ucp_worker_h shared = lanes_.front().worker;
    std::array<pollfd, 2> events{{{stop_.get(), POLLIN, 0}, {-1, POLLIN, 0}}};
    require(ucp_worker_get_efd(shared, &events[1].fd), "an event fd");
    while (events[0].revents == 0) {
        do {
            while (ucp_worker_progress(shared) != 0) {
            }
        } while (ucp_worker_arm(shared) == UCS_ERR_BUSY);
        poll(events.data(), events.size(), -1);
    }
}

bool nixl_agent::register_vram(const memory &buffer)
{
    ucp_mem_map_params_t params{};
    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_FLAGS |
                        UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                        UCP_MEM_MAP_PARAM_FIELD_LENGTH;
    params.address = buffer.at();
    params.length = buffer.size();
    ucp_mem_h memh = nullptr;
    require(ucp_mem_map(context_, &params, &memh), "ucp_mem_map");

    ucp_mem_attr_t attr{};
    attr.field_mask = UCP_MEM_ATTR_FIELD_MEM_TYPE;
    require(ucp_mem_query(memh, &attr), "ucp_mem_query");
    if (attr.mem_type == UCS_MEMORY_TYPE_HOST) {
        ucp_mem_unmap(context_, memh);
        return false;
    }
    void *key = nullptr;
    size_t size = 0;
    require(ucp_rkey_pack(context_, memh, &key, &size), "ucp_rkey_pack");
    regions_.push_back(
        {buffer.at(), memh, {static_cast<const char *>(key), size}, 0});
    ucp_rkey_buffer_release(key);
    return true;
}

void nixl_agent::connect(rank &self)
{
    self.send(self.other(), address_of(lanes_.front().worker));
    const std::string address = self.receive(self.other());
    for (lane &each : lanes_) {
        each.ep = create_endpoint(each.worker, address);
    }
    for (region &mine : regions_) {
        self.send_value(self.other(), mine.base);
        self.send(self.other(), mine.key);
        mine.remote_base = self.receive_value<uint64_t>(self.other());
        const std::string key = self.receive(self.other());
        for (lane &each : lanes_) {
            require(ucp_ep_rkey_unpack(each.ep, key.data(),
                                       &each.keys.emplace_back()),
                    "ucp_ep_rkey_unpack");
        }
    }
}

void nixl_agent::disconnect()
{
    for (lane &each : lanes_) {
        for (ucp_rkey_h key : std::exchange(each.keys, {})) {
            ucp_rkey_destroy(key);
        }
        complete(each.worker, ucp_ep_close_nbx(each.ep, &plain));
    }
}

ucs_status_t nixl_agent::post(const lane &own, operation which,
                              const descriptor *first,
                              const descriptor *last) const
{
    void *newest = nullptr;
    for (const descriptor *each = first;
         each != last && !UCS_PTR_IS_ERR(newest); ++each) {
        const region &within = regions_[each->region];
        char *local = within.base + each->local_offset;
        const uint64_t remote = within.remote_base + each->remote_offset;
        ucp_rkey_h key = own.keys[each->region];
        ucp_request_param_t params{};
        params.op_attr_mask =
            UCP_OP_ATTR_FIELD_MEMH | UCP_OP_ATTR_FLAG_MULTI_SEND;
        params.memh = within.memh;
        void *request =
            which == operation::get
                ? ucp_get_nbx(own.ep, local, each->length, remote, key, &params)
                : ucp_put_nbx(own.ep, local, each->length, remote, key,
                              &params);
        if (request != nullptr) {
            if (newest != nullptr) {
                ucp_request_free(newest);
            }
            newest = request;
        }
    }
    void *flush = ucp_ep_flush_nbx(own.ep, &plain);
    const ucs_status_t status = complete(own.worker, newest);
    const ucs_status_t flushed = complete(own.worker, flush);
    return status != UCS_OK ? status : flushed;
}

ucs_status_t nixl_agent::transfer(operation which,
                                  const std::vector<descriptor> &batch)
{
    const auto start_of = [&](size_t chunk) {
        return batch.data() + batch.size() * chunk / pool_threads;
    };
    std::array<std::future<ucs_status_t>, pool_threads> chunks;
    for (size_t i = 0; i < pool_threads; ++i) {
        chunks[i] = std::async(std::launch::async, [&, i] {
            return post(lanes_[1 + i], which, start_of(i), start_of(i + 1));
        });
    }
    ucs_status_t result = UCS_OK;
    for (std::future<ucs_status_t> &chunk : chunks) {
        const ucs_status_t status = chunk.get();
        result = result != UCS_OK ? result : status;
    }
    return result;
}

ucs_status_t nixl_agent::notify(const std::string &message)
{
    ucp_request_param_t params{};
    params.op_attr_mask =
        UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    params.flags = UCP_AM_SEND_FLAG_EAGER;
    params.memory_type = UCS_MEMORY_TYPE_HOST;
    const lane &shared = lanes_.front();
    return complete(shared.worker,
                    ucp_am_send_nbx(shared.ep, notification_id, nullptr, 0,
                                    message.data(), message.size(), &params));
}

std::string nixl_agent::await_notification()
{
    std::unique_lock lock(mutex_);
    notified_.wait(lock, [this] { return notification_.has_value(); });
    return std::exchange(notification_, std::nullopt).value_or("");
}

} // namespace rocm_dmabuf::test
