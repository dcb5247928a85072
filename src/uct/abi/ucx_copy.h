// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/shared_library.h"

#include <uct/api/uct.h>

namespace rocm_dmabuf::uct::abi {

/// One of the copies of UCX that a process may have. It stays loaded for as
/// long as this object lives.
class ucx_copy {
public:
    /// The copy that ordinary linking finds, if any of it was loaded before
    /// the code at that address.
    static std::optional<ucx_copy> loaded_before(const void *code);
    /// The copy that the code at that address would call without us.
    static std::optional<ucx_copy> called_from(const void *code);
    /// The copy whose libucs holds that code.
    static std::optional<ucx_copy> around_libucs(const void *code);

    std::string path() const { return file_.path; }
    bool operator==(const ucx_copy &other) const
    {
        return file_ == other.file_;
    }

    /// Finds what the copy's own code does. A program that names a variable
    /// of UCX holds the live one itself.
    shared_library symbols() const
    {
        return is_global() ? shared_library::global() : libuct_;
    }

    /// UCX's own uct_query_components, or that of a later interposer.
    ucs_status_t query_components(uct_component_h **list,
                                  unsigned *count) const;

private:
    ucx_copy(const loaded_file &file, shared_library libuct)
        : file_(file), libuct_(std::move(libuct))
    {
    }

    static std::optional<ucx_copy>
    in(const std::optional<shared_library> &scope);
    static std::vector<ucx_copy> all();
    static std::optional<ucx_copy> global();
    bool is_global() const;

    loaded_file file_;
    shared_library libuct_;
};

} // namespace rocm_dmabuf::uct::abi
