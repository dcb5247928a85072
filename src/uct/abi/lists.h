// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "uct/abi/declarations.h"

#include <cstddef>
#include <cstring>

namespace rocm_dmabuf::uct::abi {

/// In a build with AddressSanitizer, ucs_list_is_empty() calls into libucs.
inline bool is_empty(const ucs_list_link_t &head)
{
    return head.next == &head;
}

/// Visits the members of one of UCX's lists, which link through `list`.
/// The visitor may unlink the member that it is given.
template <typename Member, typename Visitor>
void for_each_in(ucs_list_link_t &head, Visitor visit)
{
    for (ucs_list_link_t *link = head.next; link != &head;) {
        auto *member = reinterpret_cast<Member *>(
            reinterpret_cast<char *>(link) - offsetof(Member, list));
        link = link->next;
        visit(*member);
    }
}

inline component *find_component(ucs_list_link_t &components, const char *name)
{
    component *found = nullptr;
    for_each_in<component>(components, [&](component &candidate) {
        if (std::strcmp(candidate.name, name) == 0) {
            found = &candidate;
        }
    });
    return found;
}

} // namespace rocm_dmabuf::uct::abi
