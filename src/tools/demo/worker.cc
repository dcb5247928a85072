// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/demo/worker.h"

#include "tools/demo/status.h"

#include <sched.h>

#include <array>
#include <set>

namespace rocm_dmabuf::demo {

worker::worker(const gpu_buffer &buffer)
{
    ucp_params_t params{};
    params.field_mask = UCP_PARAM_FIELD_FEATURES;
    params.features = UCP_FEATURE_RMA;
    ucp_context_h context = nullptr;
    // Asking for the headers' version would make an older UCX warn.
    check(ucp_init_version(UCP_API_MAJOR, 16, &params, nullptr, &context),
          "ucp_init");
    context_ = {context, ucp_cleanup};

    ucp_worker_params_t worker_params{};
    ucp_worker_h created = nullptr;
    check(ucp_worker_create(context, &worker_params, &created),
          "ucp_worker_create");
    worker_ = {created, ucp_worker_destroy};

    // No memory type is given: UCX has to find it out.
    ucp_mem_map_params_t range{};
    range.field_mask =
        UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH;
    range.address = buffer.data();
    range.length = buffer.size();
    ucp_mem_h registration = nullptr;
    check(ucp_mem_map(context, &range, &registration), "ucp_mem_map");
    registration_ = {registration, [context](ucp_mem_h mapped) {
                         ucp_mem_unmap(context, mapped);
                     }};
}

std::string worker::address() const
{
    ucp_worker_attr_t attr{};
    attr.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
    check(ucp_worker_query(worker_.get(), &attr), "ucp_worker_query");
    std::string packed(reinterpret_cast<char *>(attr.address),
                       attr.address_length);
    ucp_worker_release_address(worker_.get(), attr.address);
    return packed;
}

std::string worker::remote_key() const
{
    void *key = nullptr;
    size_t length = 0;
    check(ucp_rkey_pack(context_.get(), registration_.get(), &key, &length),
          "ucp_rkey_pack");
    std::string packed(static_cast<char *>(key), length);
    ucp_rkey_buffer_release(key);
    return packed;
}

void worker::connect(const std::string &address, const std::string &remote_key)
{
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    params.address = reinterpret_cast<const ucp_address_t *>(address.data());
    check(ucp_ep_create(worker_.get(), &params, &endpoint_), "ucp_ep_create");
    flush();

    ucp_rkey_h key = nullptr;
    check(ucp_ep_rkey_unpack(endpoint_, remote_key.data(), &key),
          "ucp_ep_rkey_unpack");
    peer_key_ = {key, ucp_rkey_destroy};
}

void worker::disconnect()
{
    peer_key_.reset();
    const ucp_request_param_t params{};
    wait(ucp_ep_close_nbx(endpoint_, &params), "ucp_ep_close_nbx");
    endpoint_ = nullptr;
}

void worker::get(void *local, uint64_t remote, size_t length)
{
    ucp_request_param_t params{};
    params.op_attr_mask = UCP_OP_ATTR_FIELD_MEMH;
    params.memh = registration_.get();
    ucs_status_ptr_t request =
        ucp_get_nbx(endpoint_, local, length, remote, peer_key_.get(), &params);
    if (UCS_PTR_IS_PTR(request)) {
        ucp_request_free(request);
    } else {
        check(UCS_PTR_STATUS(request), "ucp_get_nbx");
    }
}

void worker::flush()
{
    const ucp_request_param_t params{};
    wait(ucp_ep_flush_nbx(endpoint_, &params), "ucp_ep_flush_nbx");
}

std::string worker::transports() const
{
    std::array<ucp_transport_entry_t, 64> lanes{};
    ucp_ep_attr_t attr{};
    attr.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS;
    attr.transports = {lanes.data(), lanes.size(), sizeof(lanes[0])};
    check(ucp_ep_query(endpoint_, &attr), "ucp_ep_query");

    std::set<std::string> names;
    for (unsigned lane = 0; lane < attr.transports.num_entries; ++lane) {
        names.insert(std::string(lanes[lane].transport_name) + "/" +
                     lanes[lane].device_name);
    }
    std::string list;
    for (const std::string &name : names) {
        list += (list.empty() ? "" : ", ") + name;
    }
    return list;
}

void worker::wait(ucs_status_ptr_t request, const std::string &call)
{
    if (!UCS_PTR_IS_PTR(request)) {
        check(UCS_PTR_STATUS(request), call);
        return;
    }
    ucs_status_t status = UCS_INPROGRESS;
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        progress();
        sched_yield();
    }
    ucp_request_free(request);
    check(status, call);
}

} // namespace rocm_dmabuf::demo
