// SPDX-License-Identifier: BSD-3-Clause
// libmlx5: DEVX, through which a program sends commands to the firmware.
#include "config.h"

#include "sim/mlx5/devx.h"

#include "sim/gpu/proc_maps.h"
#include "sim/process/faults.h"

using namespace rocm_dmabuf;
using namespace rocm_dmabuf::sim;

namespace {

/// Nothing reads the registers: see doorbells.h.
struct register_page : mlx5dv_devx_uar {
    queue_page registers;
};

devx_object new_object(opcode code)
{
    switch (code) {
    case opcode::create_key:
        return new_indirect_key();
    case opcode::create_completion_queue:
        return new_completion_queue();
    case opcode::create_shared_receives:
        return new_shared_receives();
    case opcode::create_queue_pair:
        return new_queue_pair();
    case opcode::create_dc_target:
        return new_dc_target();
    default:
        return nullptr;
    }
}

template <typename handler>
int run(const char *function, ibv_context *context, command request,
        const handler &handle)
{
    int error = enter_devx(function, context);
    if (error == 0) {
        error = request.holds(command::header_bits) ? handle(request) : EINVAL;
    }
    return error != 0 ? fail_with_code(error) : 0;
}

} // namespace

int sim::enter_devx(const char *function, ibv_context *context)
{
    return context_of(context).devx ? enter_function(function) : EOPNOTSUPP;
}

mlx5dv_devx_obj::~mlx5dv_devx_obj()
{
    for (std::atomic<int> *users : used_) {
        --*users;
    }
}

bool mlx5dv_devx_obj::use_domain(uint32_t number)
{
    simulated_context &owner = context_of(context);
    const std::lock_guard lock(owner.mutex);
    const auto found = owner.domains.find(number);
    if (found == owner.domains.end()) {
        return false;
    }
    ++*used_.emplace_back(&found->second->users);
    return true;
}

uint64_t mlx5dv_devx_obj::use_memory(const command &request,
                                     memory_fields place, uint64_t size,
                                     bool written)
{
    simulated_context &owner = context_of(context);
    const std::lock_guard lock(owner.mutex);
    const auto found = owner.memories.find(request.get(place.id));
    if (found == owner.memories.end()) {
        return 0;
    }
    user_memory &memory = *found->second;
    const uint64_t offset = request.get(place.offset);
    if (offset > memory.size || size > memory.size - offset ||
        (memory.address + offset) % sizeof(uint32_t) != 0 ||
        (written && !memory.writable)) {
        return 0;
    }
    ++*used_.emplace_back(&memory.users);
    return memory.address + offset;
}

extern "C" {

int mlx5dv_devx_general_cmd(ibv_context *context, const void *in,
                            size_t in_bytes, void *out, size_t out_bytes)
{
    return run(__func__, context, {in, in_bytes, out, out_bytes},
               [](command &request) {
                   if (request.code() == opcode::query_capabilities) {
                       return query_capabilities(request);
                   }
                   // An answer of zeros says that no ports are bonded.
                   return request.code() == opcode::query_link_aggregation
                              ? 0
                              : EINVAL;
               });
}

mlx5dv_devx_obj *mlx5dv_devx_obj_create(ibv_context *context, const void *in,
                                        size_t in_bytes, void *out,
                                        size_t out_bytes)
{
    devx_object object;
    const int error = run(__func__, context, {in, in_bytes, out, out_bytes},
                          [&](command &request) {
                              object = new_object(request.code());
                              if (object == nullptr) {
                                  return EINVAL;
                              }
                              object->context = context;
                              return object->create(request);
                          });
    if (error != 0) {
        object.reset();
        return fail_with_null(error);
    }
    return object.release();
}

int mlx5dv_devx_obj_modify(mlx5dv_devx_obj *object, const void *in,
                           size_t in_bytes, void *out, size_t out_bytes)
{
    return run(__func__, object->context, {in, in_bytes, out, out_bytes},
               [&](command &request) { return object->modify(request); });
}

int mlx5dv_devx_obj_query(mlx5dv_devx_obj *object, const void *in,
                          size_t in_bytes, void *out, size_t out_bytes)
{
    return run(__func__, object->context, {in, in_bytes, out, out_bytes},
               [&](command &request) { return object->query(request); });
}

int mlx5dv_devx_obj_destroy(mlx5dv_devx_obj *object)
{
    if (const int error = enter_function(__func__); error != 0) {
        return fail_with_code(error);
    }
    delete object;
    return 0;
}

int mlx5dv_devx_qp_modify(ibv_qp *qp, const void *in, size_t in_bytes,
                          void *out, size_t out_bytes)
{
    return run(__func__, qp->context, {in, in_bytes, out, out_bytes},
               [&](command &request) {
                   const int error = modify_queue_pair(qp->qp_num, request);
                   if (error == 0) {
                       const ibv_qp_state state =
                           locked_fabric()->queue_pairs.find(qp->qp_num)->state;
                       note_state(*static_cast<simulated_qp *>(qp), state);
                   }
                   return error;
               });
}

int mlx5dv_devx_qp_query(ibv_qp *qp, const void *in, size_t in_bytes, void *out,
                         size_t out_bytes)
{
    return run(__func__, qp->context, {in, in_bytes, out, out_bytes},
               [&](command &request) {
                   return query_queue_pair(qp->qp_num, request);
               });
}

mlx5dv_devx_umem *mlx5dv_devx_umem_reg(ibv_context *context, void *start,
                                       size_t size, uint32_t access)
{
    if (const int error = enter_devx(__func__, context); error != 0) {
        return fail_with_null(error);
    }
    const auto address = reinterpret_cast<uint64_t>(start);
    const bool writable = (access & IBV_ACCESS_LOCAL_WRITE) != 0;
    if (size == 0) {
        return fail_with_null(EINVAL);
    }
    if (!has_host_pages(getpid(), address, size, writable)) {
        return fail_with_null(EFAULT);
    }
    simulated_context &owner = context_of(context);
    const std::lock_guard lock(owner.mutex);
    const uint32_t id = ++owner.last_memory;
    return owner.memories[id] =
               new user_memory{{id}, context, address, size, writable, 0};
}

int mlx5dv_devx_umem_dereg(mlx5dv_devx_umem *handle)
{
    if (const int error = enter_function(__func__); error != 0) {
        return fail_with_code(error);
    }
    auto *memory = static_cast<user_memory *>(handle);
    simulated_context &owner = context_of(memory->context);
    const std::lock_guard lock(owner.mutex);
    if (memory->users != 0) {
        return fail_with_code(EBUSY);
    }
    owner.memories.erase(memory->umem_id);
    delete memory;
    return 0;
}

mlx5dv_devx_uar *mlx5dv_devx_alloc_uar(ibv_context *context, uint32_t)
{
    constexpr size_t first_blueflame_register = 0x800;
    if (const int error = enter_devx(__func__, context); error != 0) {
        return fail_with_null(error);
    }
    auto *page = new register_page{};
    page->base_addr = page->registers.bytes.data();
    page->reg_addr = &page->registers.bytes[first_blueflame_register];
    page->page_id = 1;
    return page;
}

void mlx5dv_devx_free_uar(mlx5dv_devx_uar *page)
{
    enter_function(__func__);
    delete static_cast<register_page *>(page);
}

} // extern "C"
