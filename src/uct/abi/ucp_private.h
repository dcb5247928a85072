// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The starts of some of UCP's private structures, as they are in every release
// from 1.16 to 1.23. Their users check what they can before they rely on them.

#include <ucp/api/ucp.h>
#include <ucs/memory/memory_type.h>

#include <cstddef>
#include <cstdint>

namespace rocm_dmabuf::uct::abi {

/// ucp_ep_config_key_lane_t, which has 16 bytes, and 24 from 1.21 on.
struct lane_head {
    uint8_t resource;
    uint8_t remote_domain;
    uint8_t remote_device;
    uint8_t path;
    uint32_t types; ///< a bit for each entry of ucp_lane_type_info
};

/// ucp_ep_config_key_t
struct endpoint_key_head {
    uint8_t lane_count;
    alignas(size_t) lane_head first_lane;
};

/// ucp_rkey_config_key_t
struct rkey_key_head {
    uint64_t remote_domains;
    uint32_t indexes;
    ucs_memory_type_t memory_type;
};

/// ucp_proto_init_params_t
struct protocol_question_head {
    void *worker;
    const void *operation;
    uint64_t indexes;
    endpoint_key_head *endpoint;
    const rkey_key_head *rkey; ///< may be null
};

/// A member of ucp_proto_t, which starts with its name. It lies before `query`,
/// at an offset that varies. Only 1.16 reads the result.
using protocol_probe = uintptr_t (*)(const protocol_question_head *);

/// ucp_datatype_iter_t
struct datatype_iter_head {
    struct memory_info {
        uint8_t type;
        uint8_t device;
        uint8_t flags; ///< from 1.22 on
    };

    uint32_t datatype_class;
    memory_info memory;
    size_t length;
};

/// ucp_datatype_iov_iter_init
using start_iov_function = ucs_status_t(ucp_context_h, const ucp_dt_iov_t *,
                                        size_t count, size_t length,
                                        datatype_iter_head *,
                                        const ucp_request_param_t *);

} // namespace rocm_dmabuf::uct::abi
