// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What UCX's libraries export without declaring it in an installed header.

#include "uct/abi/declarations.h"

#include <cstddef>
#include <cstring>
#include <type_traits>

// A symbol that some supported UCX lacks is weak: the module must load into
// any of them to be able to say that it was built for another.
#if UCX_MINOR >= 17
#pragma weak ucs_config_doc_nop
#endif

namespace rocm_dmabuf::uct::abi {

#pragma GCC visibility push(default)
extern "C" {
extern ucs_list_link_t uct_components_list;
extern ucs_list_link_t ucm_event_installer_list;
extern ucs_class_t uct_base_iface_t_class;
extern ucs_config_field_t uct_iface_config_table[];

ucs_status_t uct_md_query_single_md_resource(component *,
                                             uct_md_resource_desc_t **,
                                             unsigned *);
ucs_status_t uct_single_device_resource(md *, const char *, uct_device_type_t,
                                        ucs_sys_device_t, tl_device **,
                                        unsigned *);
ucs_status_t uct_base_rkey_compare(component *, uct_rkey_t, uct_rkey_t,
                                   const void *, int *);
int uct_base_iface_is_reachable(uct_iface_h, const uct_device_addr_t *,
                                const uct_iface_addr_t *);
[[gnu::weak]] ucs_status_t uct_iface_base_query_v2(uct_iface_h, void *);
ucs_status_t ucm_reloc_modify(reloc_patch *);
void ucm_event_dispatch(ucm_event_type_t, ucm_event_t *);
void ucm_event_enter();
void ucm_event_leave();
}
#pragma GCC visibility pop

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

inline component *find_component(const char *name)
{
    component *found = nullptr;
    for_each_in<component>(uct_components_list, [&](component &candidate) {
        if (std::strcmp(candidate.name, name) == 0) {
            found = &candidate;
        }
    });
    return found;
}

inline ucs_status_t refuse()
{
    return UCS_ERR_UNSUPPORTED;
}

/// Makes an operation refuse, in the way that its return type does.
template <typename Result, typename... Args>
void refuse_in(Result (*&slot)(Args...))
{
    slot = [](Args... /*unused*/) noexcept -> Result {
        if constexpr (std::is_same_v<Result, ucs_status_ptr_t>) {
            return UCS_STATUS_PTR(UCS_ERR_UNSUPPORTED);
        } else if constexpr (!std::is_void_v<Result>) {
            return UCS_ERR_UNSUPPORTED;
        }
    };
}

/// A table of operations that all return UCS_ERR_UNSUPPORTED, to start from.
/// The caller replaces each that returns anything but a status.
template <typename Table>
Table refusing_table()
{
    Table table{};
    const refused_op op = refuse;
    for (size_t offset = 0; offset < sizeof(table); offset += sizeof(op)) {
        std::memcpy(reinterpret_cast<char *>(&table) + offset, &op, sizeof(op));
    }
    return table;
}

inline md_ops refusing_md_ops()
{
    auto ops = refusing_table<md_ops>();
#if UCX_MINOR >= 23
    refuse_in(ops.mem_elem_release);
#endif
    return ops;
}

} // namespace rocm_dmabuf::uct::abi
