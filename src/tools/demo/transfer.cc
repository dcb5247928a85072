// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/demo/transfer.h"

#include "tools/demo/gpu_buffer.h"
#include "tools/demo/inspect.h"
#include "tools/demo/worker.h"

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <random>
#include <stdexcept>

namespace rocm_dmabuf::demo {
namespace {

constexpr size_t block_bytes = 64 << 10;
constexpr size_t block_words = block_bytes / sizeof(uint64_t);
constexpr size_t cache_blocks = 1024;
constexpr size_t request_blocks = 256;

enum side : unsigned { prefill_side, decode_side };

/// No two words are alike, within a cache or between the two.
uint64_t initial_word(side owner, size_t index)
{
    return (2 * index + owner + 1) * 0x9e3779b97f4a7c15;
}

std::vector<uint64_t> initial_cache(side owner)
{
    std::vector<uint64_t> words(cache_blocks * block_words);
    for (size_t index = 0; index < words.size(); ++index) {
        words[index] = initial_word(owner, index);
    }
    return words;
}

/// Where the request's blocks lie, scattered as a paged allocator leaves them.
std::vector<size_t> block_table(side owner)
{
    std::vector<size_t> blocks(cache_blocks);
    std::iota(blocks.begin(), blocks.end(), 0);
    std::shuffle(blocks.begin(), blocks.end(), std::mt19937(owner));
    blocks.resize(request_blocks);
    return blocks;
}

void print_cache(const char *owner, const gpu_buffer &cache)
{
    std::printf("%-8s %zu MiB KV cache on %s, in blocks of %zu KiB\n", owner,
                cache.size() >> 20, cache.gpu_name().c_str(),
                block_bytes >> 10);
    std::fflush(stdout);
}

const char *path_taken()
{
    if (read_counter("ipc_bytes") > 0) {
        return "rocm_ipc, from GPU to GPU through a shared dma-buf";
    }
    if (read_counter("staged_bytes") > 0) {
        return "staged through host memory (rocm-dmabuf-info says why)";
    }
    if (read_counter("registrations_dmabuf") > 0) {
        return "NIC, zero-copy through dma-buf (ibv_reg_dmabuf_mr)";
    }
    if (read_counter("registrations_peermem") > 0) {
        return "NIC, zero-copy through peermem (ibv_reg_mr)";
    }
    return "unknown: the plugin counted no registration and no copy";
}

void verify(const gpu_buffer &cache, const std::vector<size_t> &sources,
            const std::vector<size_t> &destinations)
{
    std::vector<uint64_t> expected = initial_cache(decode_side);
    for (size_t block = 0; block < request_blocks; ++block) {
        for (size_t word = 0; word < block_words; ++word) {
            expected[destinations[block] * block_words + word] =
                initial_word(prefill_side, sources[block] * block_words + word);
        }
    }
    const std::vector<uint64_t> found = cache.contents();
    const auto wrong =
        std::mismatch(found.begin(), found.end(), expected.begin()).first;
    if (wrong != found.end()) {
        throw std::runtime_error(
            "wrong bytes in block " +
            std::to_string((wrong - found.begin()) / block_words));
    }
    std::printf("Verified: %zu blocks (%zu MiB) arrived intact, and the other "
                "%zu are untouched\n",
                request_blocks, request_blocks * block_bytes >> 20,
                cache_blocks - request_blocks);
}

} // namespace

void run_prefill(const channel &decode)
{
    const gpu_buffer cache(prefill_side, initial_cache(prefill_side));
    require_plugin();
    worker ucp(cache);
    print_cache("Prefill:", cache);

    decode.send(ucp.address());
    decode.send(ucp.remote_key());
    decode.send(std::to_string(reinterpret_cast<uintptr_t>(cache.data())));
    decode.receive([&] { ucp.progress(); });
}

void run_decode(const channel &prefill)
{
    const auto idle = [] {};
    const std::string address = prefill.receive(idle);
    const std::string remote_key = prefill.receive(idle);
    const uint64_t remote_cache = std::stoull(prefill.receive(idle));

    const gpu_buffer cache(decode_side, initial_cache(decode_side));
    worker ucp(cache);
    print_cache("Decode:", cache);

    const std::vector<size_t> sources = block_table(prefill_side);
    const std::vector<size_t> destinations = block_table(decode_side);
    print_mem_query(cache.data() + destinations[0] * block_bytes, block_bytes);

    ucp.connect(address, remote_key);
    for (size_t block = 0; block < request_blocks; ++block) {
        ucp.get(cache.data() + destinations[block] * block_bytes,
                remote_cache + sources[block] * block_bytes, block_bytes);
    }
    ucp.flush();
    std::printf("Transports: %s\nPath: %s\n", ucp.transports().c_str(),
                path_taken());
    ucp.disconnect();
    prefill.send("done");

    verify(cache, sources, destinations);
}

} // namespace rocm_dmabuf::demo
