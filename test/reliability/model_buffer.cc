// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "reliability/model_buffer.h"

#include "rocm/memory/scratch_buffer.h"
#include "support/device_variable.h"
#include "support/loan.h"

namespace rocm_dmabuf::test {
namespace {

constexpr size_t whole = 2 * MiB;
constexpr size_t handle_size = 256 * KiB;

// The lender frees its side at once, so the borrower alone keeps the memory.
std::unique_ptr<memory> keep_borrowed(loan swapped, rank &channel, int peer)
{
    channel.send(peer, {});
    channel.receive(peer);
    return std::move(swapped.own);
}

// ROCr maps a dma-buf with KFD's import. Had KFD allocated it too, the test
// itself would now and then make the kernel confuse two buffers.
rocm::scratch_buffer graphics_buffer(int gpu, size_t size)
{
    return {"/dev/dri/renderD" + std::to_string(128 + gpu), size};
}

} // namespace

dice::dice(std::initializer_list<unsigned> seeds)
{
    std::seed_seq mixed(seeds);
    engine_.seed(mixed);
}

// ROCr keeps a fragment's block for later, and memory that it shared by IPC for
// good. An interop buffer leaves the figure when its maker closes it.
bool model_buffer::returns_vram() const
{
    return kind_ == pool || kind_ == vmm || kind_ == variable ||
           kind_ == several_handles || kind_ == imported;
}

std::unique_ptr<memory> model_buffer::allocate(rank &channel, int peer,
                                               dice &plan) const
{
    const auto gpu = static_cast<int>(plan.below(gpu_count()));
    switch (kind_) {
    case pool:
        return std::make_unique<pool_memory>(whole + plan.below(MiB), gpu);
    case vmm:
        return std::make_unique<vmm_memory>(whole, 1, gpu);
    case variable:
        return std::make_unique<device_variable>(whole, gpu);
    case fragment:
        return std::make_unique<pool_memory>(100 + plan.below(300 * KiB), gpu);
    case ordinary_host:
        return std::make_unique<host_memory>(whole, host_memory::ordinary);
    case pinned_host:
        return std::make_unique<host_memory>(whole, host_memory::pinned);
    case managed:
        return std::make_unique<host_memory>(whole, host_memory::managed);
    case several_handles:
        return std::make_unique<vmm_memory>(whole, whole / handle_size, gpu);
    case imported: {
        auto made = vmm_memory::reserve(whole);
        made->map_imported(0, whole, graphics_buffer(gpu, whole).dmabuf());
        return made;
    }
    case attached:
        // ROCr would use a block of 2 MiB again once its lender had freed it.
        return keep_borrowed(swap_ipc_handles(channel, peer, 2 * whole, gpu),
                             channel, peer);
    default:
        return std::make_unique<attached_memory>(
            graphics_buffer(gpu, 2 * whole).dmabuf(), gpu);
    }
}

// The new memory often gets the address that is still registered.
void model_buffer::renew(rank &channel, int peer, dice &plan)
{
    free();
    bytes_ = allocate(channel, peer, plan);
    usable_ = bytes_->size();
    register_again();
}

void model_buffer::remap(dice &plan) const
{
    const size_t drawn = plan.any() % (usable_ / handle_size) * handle_size;
    dynamic_cast<vmm_memory &>(*bytes_).remap(kind_ == vmm ? 0 : drawn);
}

void model_buffer::trim()
{
    if (kind_ == several_handles && usable_ > handle_size) {
        usable_ -= handle_size;
        dynamic_cast<vmm_memory &>(*bytes_).unmap(usable_);
    }
}

void model_buffer::register_again()
{
    registration_ = std::make_unique<mapping>(ucp_, bytes_->at(), usable_);
}

} // namespace rocm_dmabuf::test
