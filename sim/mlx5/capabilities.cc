// SPDX-License-Identifier: BSD-3-Clause
// The pages in which the firmware says what it can do. They promise only what
// is simulated.
#include "config.h"

#include "sim/mlx5/devx.h"

namespace rocm_dmabuf::sim {
namespace {

struct capability {
    field place;
    uint64_t value;
};

constexpr capability general[] = {
    {{0x80, 8}, log_max_entries},      // log_max_srq_sz
    {{0x88, 8}, log_max_entries},      // log_max_qp_sz
    {{0x9b, 5}, 12},                   // log_max_qp
    {{0xc8, 8}, log_max_completions},  // log_max_cq_sz
    {{0x108, 1}, 1},                   // fixed_buffer_size, which means KSM
    {{0x118, 1}, 1},                   // umr_extended_translation_offset
    {{0x11a, 6}, log_max_key_entries}, // log_max_klm_list_size
    {{0x12a, 6}, 4},                   // log_max_ra_req_dc
    {{0x1b8, 8}, 1},                   // num_ports
    {{0x1c3, 5}, 30},                  // log_max_msg
    {{0x1fc, 4}, 1},                   // cqe_version
    {{0x200, 1}, 1},                   // compact_address_vector
    {{0x215, 1}, 1},                   // sctr_data_cqe
    {{0x21a, 1}, 1},                   // dct
    {{0x21e, 1}, 1},                   // atomic
    {{0x220, 1}, 1},                   // cq_oi
    {{0x227, 1}, 1},                   // pg, which means on-demand paging
    {{0x23d, 1}, 1},                   // ud
    {{0x23f, 1}, 1},                   // rc
    {{0x383, 5}, 10},                  // log_max_rmp
};

// The scheme of memory faults, the only one that UCX uses with DEVX queues.
constexpr capability paging[] = {
    {{0x280, 6}, 0x3f}, // RC: every operation
    {{0x2c0, 1}, 1},    // UD: send
    {{0x300, 6}, 0x3f}, // DC: every operation
    {{0x600, 1}, 1},    // mem_page_fault
};

constexpr capability atomics[] = {
    {{0x40, 2}, 1},      // responses of 8 bytes come in the host's order
    {{0x46, 1}, 1},      // and that mode exists
    {{0x90, 16}, 0xf},   // swap and add, plain and masked
    {{0xb0, 16}, 4 | 8}, // the sizes on RC
    {{0xd0, 16}, 4 | 8}, // and on DC
};

template <size_t count>
int answer_with(command &request, const capability (&page)[count])
{
    for (const capability &each : page) {
        request.answer(command::header_bits + each.place, each.value);
    }
    return 0;
}

} // namespace

int query_capabilities(command &request)
{
    // The bit after it chooses between current and greatest values.
    constexpr field page{0x30, 15};
    enum { general_page = 0, paging_page = 2, atomics_page = 3 };
    switch (request.get(page)) {
    case general_page:
        return answer_with(request, general);
    case paging_page:
        return answer_with(request, paging);
    case atomics_page:
        return answer_with(request, atomics);
    default:
        return request.refuse();
    }
}

} // namespace rocm_dmabuf::sim
