// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "debug_info.h"

namespace rocm_dmabuf::test {

/// How much of UCX's struct one of ours covers.
enum class extent {
    whole,
    /// Only UCX allocates it, and we read its first members.
    head,
    /// Our last member is room for the rest.
    head_and_room,
    /// Our last member may be absent.
    head_and_option,
    /// Some members, wherever they lie.
    scattered,
};

struct counterpart {
    std::string name;
    extent covered = extent::whole;
    size_t start = 0; ///< where in it ours begins
};

/// UCX's struct for each of ours.
using counterparts = std::map<std::string, counterpart>;

/// Compares our types with UCX's, and collects the differences in words.
class comparison {
public:
    /// `other_forms` has types to take for the members of those names.
    comparison(const counterparts &names, entries other_forms)
        : names_(names), other_forms_(std::move(other_forms))
    {
    }

    void structs(const std::string &where, const entry &ours,
                 const entry &theirs, extent covered, size_t start = 0);
    void signatures(const std::string &where, const entry &ours,
                    const entry &theirs);

    /// A line for each.
    const std::string &differences() const { return differences_; }

private:
    void types(const std::string &where, const std::optional<entry> &ours,
               const std::optional<entry> &theirs);
    void targets(const std::string &where, const entry &ours,
                 const entry &theirs);
    bool same(const std::string &what, const std::string &ours,
              const std::string &theirs);
    bool same(const std::string &what, uint64_t ours, uint64_t theirs);

    const counterparts &names_;
    const entries other_forms_;
    std::string differences_;
};

} // namespace rocm_dmabuf::test
