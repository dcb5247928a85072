// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "support/ucp_link.h"

#include <random>

namespace rocm_dmabuf::test {

/// Two partners draw the same numbers, and so agree on what to do.
class dice {
public:
    dice(std::initializer_list<unsigned> seeds);

    uint64_t any() { return engine_(); }
    size_t below(size_t limit) { return engine_() % limit; }

private:
    std::mt19937_64 engine_;
};

/// Memory of one kind, which stays registered whatever happens to it.
class model_buffer {
public:
    enum kind {
        pool,
        vmm,
        variable,
        fragment,
        ordinary_host,
        pinned_host,
        managed,
        several_handles,
        imported,
        attached,
        interop,
        kinds
    };

    model_buffer(const context &ucp, kind which) : ucp_(ucp), kind_(which) {}

    kind nature() const { return kind_; }
    bool is_borrowed() const { return kind_ == attached; }
    bool returns_vram() const;

    /// Frees the memory and keeps the registration.
    void free() { bytes_.reset(); }
    bool is_free() const { return bytes_ == nullptr; }
    /// Frees and allocates. For a borrowed kind, `peer` does the same.
    void renew(rank &channel, int peer, dice &plan);
    /// Each of these is for VMM memory, and keeps the old registration.
    void remap(dice &plan) const;
    void trim();
    void register_again();

    const memory &bytes() const { return *bytes_; }
    size_t usable() const { return usable_; }
    const mapping &registration() const { return *registration_; }

private:
    std::unique_ptr<memory> allocate(rank &channel, int peer, dice &plan) const;

    const context &ucp_;
    const kind kind_;
    std::unique_ptr<memory> bytes_;
    size_t usable_ = 0;
    std::unique_ptr<mapping> registration_;
};

} // namespace rocm_dmabuf::test
