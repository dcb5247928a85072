// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "support/ucp_link.h"

#include "support/job.h"

#include <poll.h>
#include <sched.h>

#include <algorithm>
#include <array>

namespace rocm_dmabuf::test {
namespace {

ucp_request_param_t with_memh(ucp_mem_h local)
{
    ucp_request_param_t params{};
    params.op_attr_mask = local != nullptr ? UCP_OP_ATTR_FIELD_MEMH : 0;
    params.memh = local;
    return params;
}

const ucp_request_param_t plain{};

ucp_request_param_t of_an_iov()
{
    ucp_request_param_t params{};
    params.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE;
    params.datatype = ucp_dt_make_iov();
    return params;
}

} // namespace

void require(ucs_status_t status, const char *what)
{
    if (status != UCS_OK) {
        give_up(std::string(what) + ": " + ucs_status_string(status));
    }
}

context::context(link_options options) : options_(options)
{
    ucp_params_t params{};
    params.field_mask =
        UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED;
    params.features = UCP_FEATURE_TAG | UCP_FEATURE_RMA | options.more_features;
    if (options.wakeup) {
        params.features |= UCP_FEATURE_WAKEUP;
    }
    params.mt_workers_shared = options.threads ? 1 : 0;
    ucp_config_t *config = nullptr;
    require(ucp_config_read(nullptr, nullptr, &config), "ucp_config_read");
    if (options.without_cache) {
        require(ucp_config_modify(config, "RCACHE_ENABLE", "n"), "a setting");
    }
    // A job may run on an older UCX, which would warn of the headers' version.
    const ucs_status_t status =
        ucp_init_version(UCP_API_MAJOR, ucx_minor(), &params, config, &handle_);
    ucp_config_release(config);
    require(status, "ucp_init");
}

mapping::mapping(const context &owner, void *address, size_t length,
                 unsigned flags, std::optional<ucs_memory_type_t> hint)
    : context_(owner.get()), address_(address)
{
    ucp_mem_map_params_t params{};
    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                        UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                        UCP_MEM_MAP_PARAM_FIELD_FLAGS;
    if (hint) {
        params.field_mask |= UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
        params.memory_type = *hint;
    }
    params.flags = flags;
    params.address = address;
    params.length = length;
    status_ = ucp_mem_map(context_, &params, &handle_);
}

mapping::~mapping()
{
    if (status_ == UCS_OK) {
        EXPECT_EQ(ucp_mem_unmap(context_, handle_), UCS_OK);
    }
}

ucp_mem_h mapping::get() const
{
    require(status_, "ucp_mem_map");
    return handle_;
}

ucs_memory_type_t mapping::type() const
{
    ucp_mem_attr_t attr{};
    attr.field_mask = UCP_MEM_ATTR_FIELD_MEM_TYPE;
    require(ucp_mem_query(get(), &attr), "ucp_mem_query");
    return attr.mem_type;
}

std::string mapping::pack() const
{
    void *key = nullptr;
    size_t size = 0;
    require(ucp_rkey_pack(context_, get(), &key, &size), "ucp_rkey_pack");
    std::string packed(reinterpret_cast<const char *>(&address_),
                       sizeof(address_));
    packed.append(static_cast<const char *>(key), size);
    ucp_rkey_buffer_release(key);
    return packed;
}

std::optional<int> gpu_of_new_memory(const context &owner)
{
    ucp_mem_map_params_t params{};
    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                        UCP_MEM_MAP_PARAM_FIELD_FLAGS |
                        UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
    params.length = 4 * MiB;
    params.flags = UCP_MEM_MAP_ALLOCATE;
    params.memory_type = UCS_MEMORY_TYPE_ROCM;
    ucp_mem_h made = nullptr;
    if (ucp_mem_map(owner.get(), &params, &made) != UCS_OK) {
        return std::nullopt;
    }
    ucp_mem_attr_t attr{};
    attr.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS;
    require(ucp_mem_query(made, &attr), "ucp_mem_query");
    hsa_amd_pointer_info_t info{};
    info.size = sizeof(info);
    hsa_amd_pointer_info(attr.address, &info, nullptr, nullptr, nullptr);
    require(ucp_mem_unmap(owner.get(), made), "ucp_mem_unmap");
    for (int gpu = 0; gpu < gpu_count(); ++gpu) {
        if (gpu_agent(gpu).handle == info.agentOwner.handle) {
            return gpu;
        }
    }
    return std::nullopt;
}

remote_region::remote_region(ucp_ep_h ep, const std::string &packed) : ep_(ep)
{
    std::memcpy(&address_, packed.data(), sizeof(address_));
    require(ucp_ep_rkey_unpack(ep, packed.data() + sizeof(address_), &key_),
            "ucp_ep_rkey_unpack");
}

void *remote_region::put(const void *from, size_t length, size_t offset,
                         ucp_mem_h local) const
{
    const ucp_request_param_t params = with_memh(local);
    return ucp_put_nbx(ep_, from, length, address_ + offset, key_, &params);
}

void *remote_region::get(void *to, size_t length, size_t offset,
                         ucp_mem_h local) const
{
    const ucp_request_param_t params = with_memh(local);
    return ucp_get_nbx(ep_, to, length, address_ + offset, key_, &params);
}

void *remote_region::atomic(ucp_atomic_op_t which, const uint64_t &operand,
                            size_t width, size_t offset, uint64_t *reply) const
{
    ucp_request_param_t params{};
    params.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE;
    params.datatype = ucp_dt_make_contig(width);
    if (reply != nullptr) {
        params.op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
        params.reply_buffer = reply;
    }
    return ucp_atomic_op_nbx(ep_, which, &operand, 1, address_ + offset, key_,
                             &params);
}

uint64_t atomic_result(ucp_atomic_op_t which, size_t width, uint64_t old,
                       uint64_t operand, uint64_t swapped_in)
{
    const std::map<ucp_atomic_op_t, uint64_t> results{
        {UCP_ATOMIC_OP_ADD, old + operand},
        {UCP_ATOMIC_OP_AND, old & operand},
        {UCP_ATOMIC_OP_OR, old | operand},
        {UCP_ATOMIC_OP_XOR, old ^ operand},
        {UCP_ATOMIC_OP_SWAP, operand},
        {UCP_ATOMIC_OP_CSWAP, old == operand ? swapped_in : old}};
    return results.at(which) & (UINT64_MAX >> (64 - 8 * width));
}

worker::worker(const context &owner, link_options options) : options_(options)
{
    ucp_worker_params_t params{};
    // A test may create a worker on one thread and use it on another.
    params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    params.thread_mode =
        options_.threads ? UCS_THREAD_MODE_SERIALIZED : UCS_THREAD_MODE_SINGLE;
    require(ucp_worker_create(owner.get(), &params, &handle_), "a worker");
}

worker::~worker()
{
    ucp_worker_destroy(handle_);
}

std::string worker::address() const
{
    ucp_address_t *address = nullptr;
    size_t size = 0;
    require(ucp_worker_get_address(handle_, &address, &size), "an address");
    std::string bytes(reinterpret_cast<const char *>(address), size);
    ucp_worker_release_address(handle_, address);
    return bytes;
}

ucp_ep_h worker::connect(const std::string &address)
{
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    params.address = reinterpret_cast<const ucp_address_t *>(address.data());
    if (options_.peer_errors) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                             UCP_EP_PARAM_FIELD_ERR_HANDLER;
        params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
        params.err_handler = {[](void *self, ucp_ep_h, ucs_status_t status) {
                                  static_cast<worker *>(self)->peer_error_ =
                                      status;
                              },
                              this};
    }
    ucp_ep_h ep = nullptr;
    require(ucp_ep_create(handle_, &params, &ep), "ucp_ep_create");
    eps_.push_back(ep);
    return ep;
}

void worker::disconnect()
{
    ucp_request_param_t params{};
    params.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    params.flags = peer_error_ != UCS_OK ? UCP_EP_CLOSE_FLAG_FORCE : 0;
    for (ucp_ep_h ep : std::exchange(eps_, {})) {
        wait(ucp_ep_close_nbx(ep, &params));
    }
}

void worker::close_by_force(ucp_ep_h ep)
{
    ucp_request_param_t params{};
    params.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    params.flags = UCP_EP_CLOSE_FLAG_FORCE;
    eps_.erase(std::find(eps_.begin(), eps_.end(), ep));
    wait(ucp_ep_close_nbx(ep, &params));
}

ucs_status_t worker::wait(void *request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }
    ucs_status_t status = UCS_INPROGRESS;
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        if (ucp_worker_progress(handle_) != 0 ||
            ucp_request_check_status(request) != UCS_INPROGRESS) {
            continue;
        }
        if (!options_.wakeup) {
            sched_yield();
        } else if (ucp_worker_arm(handle_) == UCS_OK) {
            pollfd event{-1, POLLIN, 0};
            require(ucp_worker_get_efd(handle_, &event.fd), "an event fd");
            poll(&event, 1, -1);
        }
    }
    ucp_request_free(request);
    return status;
}

ucs_status_t worker::flush(ucp_ep_h ep)
{
    return wait(ucp_ep_flush_nbx(ep, &plain));
}

ucs_status_t worker::finish(ucp_ep_h ep, void *request)
{
    const ucs_status_t status = wait(request);
    const ucs_status_t flushed = flush(ep);
    return status != UCS_OK ? status : flushed;
}

void *worker::send(ucp_ep_h ep, const void *from, size_t length, ucp_tag_t tag)
{
    ucp_request_param_t params{};
    params.op_attr_mask =
        options_.blocking_sends ? UCP_OP_ATTR_FLAG_FAST_CMPL : 0;
    return ucp_tag_send_nbx(ep, from, length, tag, &params);
}

void *worker::receive(void *to, size_t length, ucp_tag_t tag)
{
    return ucp_tag_recv_nbx(handle_, to, length, tag, ~ucp_tag_t{0}, &plain);
}

void *worker::send(ucp_ep_h ep, const std::vector<ucp_dt_iov_t> &from)
{
    const ucp_request_param_t params = of_an_iov();
    return ucp_tag_send_nbx(ep, from.data(), from.size(), 0, &params);
}

void *worker::receive(std::vector<ucp_dt_iov_t> &to)
{
    const ucp_request_param_t params = of_an_iov();
    return ucp_tag_recv_nbx(handle_, to.data(), to.size(), 0, ~ucp_tag_t{0},
                            &params);
}

void PrintTo(operation value, std::ostream *stream)
{
    constexpr std::array names{"tag", "put", "get"};
    *stream << names[static_cast<size_t>(value)];
}

bool link_options::stages_gets() const
{
    return peer_errors && ucx_minor() < 19;
}

link::link(rank &self, link_options options)
    : self(self), ucp(options), local(ucp), eps(self.size()),
      stages_gets_(options.stages_gets())
{
    self.while_waiting = [this] { ucp_worker_progress(local.get()); };
    for (int each = 0; each < self.size(); ++each) {
        if (each != self.index()) {
            self.send(each, local.address());
        }
    }
    for (int each = 0; each < self.size(); ++each) {
        if (each != self.index()) {
            eps[each] = local.connect(self.receive(each));
            require(local.flush(eps[each]), "connect");
        }
    }
    self.barrier();
}

link::~link()
{
    if (!abandoned_) {
        self.barrier();
        local.disconnect();
        self.barrier();
    } else if (local.peer_error() != UCS_OK) {
        local.disconnect();
    }
    self.while_waiting = nullptr;
}

void link::move(operation which, char *address, size_t length)
{
    const bool starts = self.index() == 0;
    if (which == operation::tag) {
        EXPECT_EQ(local.wait(starts ? local.send(ep(), address, length)
                                    : local.receive(address, length)),
                  UCS_OK);
        self.barrier();
        return;
    }
    const mapping mapped(ucp, address, length);
    if (starts) {
        const remote_region region(ep(), self.receive(1));
        void *request = which == operation::put
                            ? region.put(address, length, 0, mapped.get())
                            : region.get(address, length, 0, mapped.get());
        EXPECT_EQ(local.finish(ep(), request), UCS_OK);
    } else {
        self.send(0, mapped.pack());
    }
    self.barrier();
}

void link::transfer(operation which, const memory &mine, size_t offset,
                    size_t length, std::optional<route> expected)
{
    SCOPED_TRACE(testing::PrintToString(which) + " of " +
                 std::to_string(length) + " at " + std::to_string(offset));
    const uint64_t payload = 2 * ++transfers_;
    const uint64_t background = payload + 1;
    const size_t before = std::min<size_t>(offset, 8 * KiB);
    const size_t after = std::min(mine.size() - offset - length, 8 * KiB);
    const bool receives = (self.index() == 0) == (which == operation::get);
    if (receives) {
        mine.fill(offset - before, before + length + after, background);
    } else {
        mine.fill(offset, length, payload);
    }
    self.barrier();
    // A meter needs the plugin.
    const auto meter = expected ? std::optional(route_meter()) : std::nullopt;
    self.barrier();
    move(which, mine.at(offset), length);
    if (expected && meter) {
        if (which == operation::get && stages_gets_) {
            expected = route::staging;
        }
        EXPECT_TRUE(meter->shows(*expected, length,
                                 which == operation::put ? 0 : copied_ends));
        self.send_value(self.other(), meter->ipc_bytes());
        EXPECT_EQ(meter->ipc_bytes() +
                      self.receive_value<uint64_t>(self.other()),
                  expected == route::ipc ? length : 0);
    }
    EXPECT_TRUE(mine.holds(offset, length, payload));
    if (receives) {
        EXPECT_TRUE(mine.holds(offset - before, before, background));
        EXPECT_TRUE(
            mine.holds(offset + length, after, background, before + length));
    }
}

void link::transfer_all(const memory &mine, size_t offset, size_t length,
                        std::optional<route> expected)
{
    for (const operation which : all_operations) {
        transfer(which, mine, offset, length, expected);
    }
}

} // namespace rocm_dmabuf::test
