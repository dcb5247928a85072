// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "uct/abi/protection_domain.h"
#include "uct/ib/spans/span_handle.h"

#include <memory>

namespace rocm_dmabuf::uct::spans {

/// A table of keys in host memory, which peers can read but not write.
class local_table {
public:
    /// Each row starts with the invalid key.
    local_table(const abi::protection_domain &nic, const local_piece *pieces,
                size_t count);

    void set_key(size_t row, uint64_t key);
    nic::table_key key() const { return key_; }

private:
    struct unmapper {
        size_t size;
        void operator()(void *pages) const;
    };
    using region = std::unique_ptr<ibv_mr, int (*)(ibv_mr *)>;

    nic::key_row *rows() const;
    void publish(const abi::protection_domain &nic);

    const std::unique_ptr<void, unmapper> pages_;
    region region_;
    nic::table_key key_;
};

} // namespace rocm_dmabuf::uct::spans
