// SPDX-License-Identifier: BSD-3-Clause
// libmlx5: DEVX event channels, of the kind that delivers only a cookie.
#include "config.h"

#include "sim/mlx5/devx.h"
#include "sim/process/faults.h"

#include <fcntl.h>

using namespace rocm_dmabuf;
using namespace rocm_dmabuf::sim;

namespace {

/// A pipe, because a peer can open one through /proc.
struct devx_channel : mlx5dv_devx_event_channel {
    unique_fd read_end;
    unique_fd write_end;
};

/// Objects outlive their channel, whose descriptor may then be reused.
void unsubscribe_all(int fd)
{
    const locked_fabric shared;
    const auto unsubscribe = [fd](const shared_slot &object,
                                  event_target &target) {
        if (object.owner == this_process() && target.fd == fd) {
            target = {};
        }
    };
    for (completion_queue &queue : shared->completion_queues) {
        unsubscribe(queue, queue.events);
    }
    for (queue_pair &pair : shared->queue_pairs) {
        unsubscribe(pair, pair.drained);
    }
}

} // namespace

extern "C" {

int mlx5dv_devx_query_eqn(ibv_context *context, uint32_t vector,
                          uint32_t *number)
{
    if (const int error = enter_devx(__func__, context); error != 0) {
        return fail_with_code(error);
    }
    if (vector != 0) {
        return fail_with_code(EINVAL);
    }
    *number = 0;
    return 0;
}

mlx5dv_devx_event_channel *
mlx5dv_devx_create_event_channel(ibv_context *context,
                                 mlx5dv_devx_create_event_channel_flags flags)
{
    if (const int error = enter_devx(__func__, context); error != 0) {
        return fail_with_null(error);
    }
    if (flags != MLX5DV_DEVX_CREATE_EVENT_CHANNEL_FLAGS_OMIT_EV_DATA) {
        return fail_with_null(EOPNOTSUPP);
    }
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
        return nullptr;
    }
    return new devx_channel{{ends[0]}, unique_fd(ends[0]), unique_fd(ends[1])};
}

void mlx5dv_devx_destroy_event_channel(mlx5dv_devx_event_channel *handle)
{
    enter_function(__func__);
    auto *channel = static_cast<devx_channel *>(handle);
    unsubscribe_all(channel->write_end.get());
    delete channel;
}

int mlx5dv_devx_subscribe_devx_event(mlx5dv_devx_event_channel *handle,
                                     mlx5dv_devx_obj *object,
                                     uint16_t list_bytes, uint16_t events[],
                                     uint64_t cookie)
{
    if (const int error = enter_function(__func__); error != 0) {
        return fail_with_code(error);
    }
    const locked_fabric shared;
    event_target *target = object != nullptr && list_bytes == sizeof(events[0])
                               ? object->target_of(events[0])
                               : nullptr;
    if (target == nullptr || target->fd >= 0) {
        return fail_with_code(EOPNOTSUPP);
    }
    *target = {static_cast<devx_channel *>(handle)->write_end.get(), cookie};
    return 0;
}

ssize_t mlx5dv_devx_get_event(mlx5dv_devx_event_channel *channel,
                              mlx5dv_devx_async_event_hdr *event, size_t size)
{
    if (const int error = enter_function(__func__); error != 0) {
        return fail_with_minus_one(error);
    }
    if (size < sizeof(event->cookie)) {
        return fail_with_minus_one(EINVAL);
    }
    return read(channel->fd, &event->cookie, sizeof(event->cookie));
}

} // extern "C"
