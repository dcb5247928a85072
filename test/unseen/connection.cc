// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "unseen/connection.h"

#include <dlfcn.h>
#include <poll.h>
#include <sched.h>

namespace rocm_dmabuf::test::unseen {
namespace {

const ucp_request_param_t plain{};

uint64_t own_rank = 0;

void require(ucs_status_t status, const char *what)
{
    if (status != UCS_OK) {
        give_up(std::string(what) + ": " + ucs_status_string(status));
    }
}

} // namespace

// UCP orders equal lanes by which end has the larger of these random numbers.
// Here that is always rank 1, so that runs can be compared.
extern "C" [[gnu::visibility("default")]] uint64_t
ucs_generate_uuid(uint64_t seed)
{
    const auto original = reinterpret_cast<decltype(&ucs_generate_uuid)>(
        dlsym(RTLD_NEXT, "ucs_generate_uuid"));
    return (own_rank << 63) | (original(seed) & (UINT64_MAX >> 1));
}

connection::connection(rank &self, const connection_options &options)
    : self_(self), options_(options)
{
    own_rank = self.index();
    ucp_params_t params{};
    params.field_mask = UCP_PARAM_FIELD_FEATURES;
    params.features = options.features;
    // A UCX that is older than the version that is asked for warns.
    require(ucp_init_version(1, 16, &params, nullptr, &context_), "ucp_init");
    const ucp_worker_params_t defaults{};
    require(ucp_worker_create(context_, &defaults, &worker_), "a worker");
    self.while_waiting = [this] { ucp_worker_progress(worker_); };

    ucp_address_t *address = nullptr;
    size_t size = 0;
    require(ucp_worker_get_address(worker_, &address, &size), "an address");
    address_.assign(reinterpret_cast<const char *>(address), size);
    ucp_worker_release_address(worker_, address);
    self.send(self.other(), address_);
    const std::string peers_address = self.receive(self.other());

    // In turn, so that no race decides whose choice of lanes comes first.
    for (const int turn : {0, 1}) {
        if (turn == self.index() && (turn == 0 || !options.one_sided)) {
            to_peer_ = connect(peers_address, options.peer_errors);
        }
        self.barrier();
    }
}

connection::~connection()
{
    flush();
    self_.barrier();
    if (peers_key_ != nullptr) {
        ucp_rkey_destroy(peers_key_);
    }
    for (const int turn : {0, 1}) {
        for (ucp_ep_h ep : {to_itself_, to_peer_}) {
            if (turn == self_.index() && ep != nullptr) {
                wait(ucp_ep_close_nbx(ep, &plain));
            }
        }
        self_.barrier();
    }
    self_.while_waiting = nullptr;
    self_.barrier();
    ucp_worker_destroy(worker_);
    if (exposed_ != nullptr) {
        require(ucp_mem_unmap(context_, exposed_), "ucp_mem_unmap");
    }
    ucp_cleanup(context_);
}

ucp_ep_h connection::connect(const std::string &address, bool peer_errors)
{
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    params.address = reinterpret_cast<const ucp_address_t *>(address.data());
    if (peer_errors) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                             UCP_EP_PARAM_FIELD_ERR_HANDLER;
        params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
        // The requests tell of a failure.
        params.err_handler.cb = [](void *, ucp_ep_h, ucs_status_t) {};
    }
    ucp_ep_h ep = nullptr;
    require(ucp_ep_create(worker_, &params, &ep), "ucp_ep_create");
    wait(ucp_ep_flush_nbx(ep, &plain));
    return ep;
}

ucp_ep_h connection::to_itself()
{
    if (to_itself_ == nullptr) {
        to_itself_ = connect(address_, false);
    }
    return to_itself_;
}

size_t connection::expose(const buffer &memory)
{
    ucp_mem_map_params_t params{};
    params.field_mask =
        UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH;
    params.address = memory.data();
    params.length = memory.size();
    require(ucp_mem_map(context_, &params, &exposed_), "ucp_mem_map");
    void *key = nullptr;
    size_t size = 0;
    require(ucp_rkey_pack(context_, exposed_, &key, &size), "ucp_rkey_pack");
    self_.send(self_.other(), {static_cast<const char *>(key), size});
    ucp_rkey_buffer_release(key);
    self_.send_value(self_.other(), reinterpret_cast<uint64_t>(memory.data()));

    const std::string packed = self_.receive(self_.other());
    peers_buffer_ = self_.receive_value<uint64_t>(self_.other());
    if (to_peer_ != nullptr) {
        require(ucp_ep_rkey_unpack(to_peer_, packed.data(), &peers_key_),
                "ucp_ep_rkey_unpack");
    }
    return size;
}

void *connection::send(ucp_ep_h ep, const buffer &from, size_t length)
{
    return ucp_tag_send_nbx(ep, from.data(), length, 0, &plain);
}

void *connection::receive(const buffer &to, size_t length)
{
    return ucp_tag_recv_nbx(worker_, to.data(), length, 0, ~ucp_tag_t{0},
                            &plain);
}

void *connection::put(const buffer &from, size_t length)
{
    return ucp_put_nbx(to_peer_, from.data(), length, peers_buffer_, peers_key_,
                       &plain);
}

void *connection::get(const buffer &to, size_t length)
{
    return ucp_get_nbx(to_peer_, to.data(), length, peers_buffer_, peers_key_,
                       &plain);
}

void connection::idle()
{
    if ((options_.features & UCP_FEATURE_WAKEUP) == 0) {
        sched_yield();
    } else if (ucp_worker_arm(worker_) == UCS_OK) {
        pollfd event{-1, POLLIN, 0};
        require(ucp_worker_get_efd(worker_, &event.fd), "ucp_worker_get_efd");
        // Not every transport has an event for the end of a send.
        poll(&event, 1, 5);
    }
}

void connection::wait(void *request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        require(UCS_PTR_STATUS(request), "starting an operation");
        return;
    }
    while (ucp_request_check_status(request) == UCS_INPROGRESS) {
        if (ucp_worker_progress(worker_) == 0 &&
            ucp_request_check_status(request) == UCS_INPROGRESS) {
            idle();
        }
    }
    require(ucp_request_check_status(request), "an operation");
    ucp_request_free(request);
}

void connection::flush()
{
    wait(ucp_worker_flush_nbx(worker_, &plain));
}

} // namespace rocm_dmabuf::test::unseen
