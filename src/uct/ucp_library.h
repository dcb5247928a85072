#pragma once

#include <uct/api/uct.h>

#include <memory>
#include <optional>

namespace rocm_dmabuf::uct {

/// The libucp that is calling us. The plugin does not link it, and a program
/// may have loaded it locally or under another name.
class ucp_library {
public:
    /// Nothing if some other user of UCT is opening the interface.
    static std::optional<ucp_library> opening(const uct_iface_params_t &params);

    /// Null if it has no such symbol.
    void *find(const char *symbol) const;

private:
    explicit ucp_library(void *handle);

    std::shared_ptr<void> handle_;
};

} // namespace rocm_dmabuf::uct
