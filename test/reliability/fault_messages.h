#pragma once

// What the plugin and UCX may rightly log while faults are injected.

namespace rocm_dmabuf::test {

inline constexpr const char *messages_of_injected_faults =
    "cannot export|the NIC refused ibv_reg_dmabuf_mr|failed to register "
    "address";

inline constexpr const char *messages_of_a_lost_peer =
    "the peer has exited|Connection reset|Endpoint timeout";

} // namespace rocm_dmabuf::test
