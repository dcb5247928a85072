// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Gives "-m rocm" to a ucx_perftest that was built without ROCm. Its UCP tests
// get their buffers from the plugin, through ucp_mem_map, so all that they need
// from here is a way to read and write them.

#include "rocm/runtime/api.h"
#include "tools/perftest/allocator.h"
#include "uct/abi/version.h"
#include "util/error.h"

#include <cstdio>
#include <cstdlib>

namespace rocm_dmabuf::perftest {
namespace {

void complain(const std::string &problem)
{
    std::fprintf(stderr, "rocm_dmabuf perftest module: %s\n", problem.c_str());
}

// The plugin has loaded and started ROCr by the time that there is a buffer.
void copy_bytes(void *to, const void *from, size_t length)
{
    static const rocm::api hsa = rocm::api::load({});
    hsa.check(hsa.hsa_memory_copy(to, from, length), "cannot copy GPU memory");
}

// The caller takes no status, and would wait for ever for the missing bytes.
template <typename Body>
void or_exit(Body body) noexcept
{
    try {
        body();
    } catch (const std::exception &failure) {
        complain(failure.what());
        std::exit(EXIT_FAILURE);
    }
}

void copy(void *to, ucs_memory_type_t /*to_type*/, const void *from,
          ucs_memory_type_t /*from_type*/, size_t length) noexcept
{
    or_exit([&] { copy_bytes(to, from, length); });
}

void *fill(void *to, int value, size_t length) noexcept
{
    or_exit([&] {
        const std::string bytes(length, static_cast<char>(value));
        copy_bytes(to, bytes.data(), length);
    });
    return to;
}

// They would need the memory domain, from deep inside the context.
ucs_status_t refuse_uct_test(const context * /*test*/, size_t /*length*/,
                             unsigned /*flags*/,
                             uct_allocated_memory_t * /*memory*/) noexcept
{
    complain("only UCP tests take -m rocm: try tag_bw, ucp_put_bw or ucp_get");
    return UCS_ERR_UNSUPPORTED;
}

const allocator rocm_allocator{UCS_MEMORY_TYPE_ROCM,
                               [](context *) { return UCS_OK; },
                               refuse_uct_test,
                               [](const context *, uct_allocated_memory_t *) {},
                               copy,
                               fill};

// A preloaded module is in other programs too. Nothing shows the allocator's
// layout, so here the version has to be trusted.
void offer_allocator()
{
    const shared_library program = shared_library::global();
    const allocator **allocators = nullptr;
    if (!program.bind("ucx_perf_mem_type_allocators", allocators) ||
        program.find("ucp_get_version") == nullptr) {
        return;
    }
    const uct::abi::version ucx = uct::abi::version_of(program);
    if (!ucx.is_known()) {
        complain(std::string("disabled: it was built for UCX ") +
                 uct::abi::known_releases + " but loaded into UCX " +
                 ucx.text());
        return;
    }
    // UCX's own module wins: if it comes later, it takes the slot from us.
    const allocator *&slot = allocators[UCS_MEMORY_TYPE_ROCM];
    if (slot == nullptr) {
        slot = &rocm_allocator;
    }
}

[[gnu::constructor]] void on_load() noexcept
{
    try {
        offer_allocator();
    } catch (const std::exception &failure) {
        complain(failure.what());
    }
}

} // namespace
} // namespace rocm_dmabuf::perftest
