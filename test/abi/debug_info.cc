// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "debug_info.h"

#include "util/error.h"

#include <dwarf.h>
#include <fcntl.h>

namespace rocm_dmabuf::test {

std::string entry::name() const
{
    const char *text = dwarf_diename(&die_);
    return text == nullptr ? "" : text;
}

bool entry::has(unsigned attribute) const
{
    return dwarf_hasattr(&die_, attribute) != 0;
}

std::optional<uint64_t> entry::number(unsigned attribute) const
{
    Dwarf_Attribute found;
    Dwarf_Word value = 0;
    if (dwarf_formudata(dwarf_attr(&die_, attribute, &found), &value) != 0) {
        return std::nullopt;
    }
    return value;
}

uint64_t entry::size() const
{
    Dwarf_Word bytes = 0;
    return dwarf_aggregate_size(&die_, &bytes) == 0 ? bytes : 0;
}

std::optional<entry> entry::type() const
{
    Dwarf_Attribute found;
    Dwarf_Die target;
    if (dwarf_formref_die(dwarf_attr_integrate(&die_, DW_AT_type, &found),
                          &target) == nullptr) {
        return std::nullopt;
    }
    return entry(target);
}

std::vector<entry> entry::children() const
{
    std::vector<entry> list;
    Dwarf_Die child;
    for (int status = dwarf_child(&die_, &child); status == 0;
         status = dwarf_siblingof(&child, &child)) {
        list.emplace_back(child);
    }
    return list;
}

std::vector<entry> entry::children(int wanted_tag) const
{
    std::vector<entry> list;
    for (const entry &child : children()) {
        if (child.tag() == wanted_tag) {
            list.push_back(child);
        }
    }
    return list;
}

uint64_t entry::offset() const
{
    return number(DW_AT_data_member_location).value_or(0);
}

entry entry::member(const std::string &wanted) const
{
    for (const entry &each : children(DW_TAG_member)) {
        if (each.name() == wanted) {
            return each;
        }
    }
    throw std::out_of_range(name() + " has no member " + wanted);
}

plain_type unwrap(std::optional<entry> type)
{
    std::string name;
    for (; type.has_value(); type = type->type()) {
        if (!type->name().empty()) {
            name = type->name();
        }
        const int tag = type->tag();
        if (tag != DW_TAG_typedef && tag != DW_TAG_const_type &&
            tag != DW_TAG_volatile_type && tag != DW_TAG_restrict_type) {
            break;
        }
    }
    return {type, name};
}

debug_info::debug_info(const std::vector<std::string> &files,
                       const std::string &scope, const std::string &unit)
{
    for (const std::string &path : files) {
        unique_fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
        if (!fd.valid()) {
            throw errno_error(path);
        }
        Dwarf *dwarf = dwarf_begin(fd.get(), DWARF_C_READ);
        if (dwarf == nullptr) {
            continue;
        }
        opened_.push_back({std::move(fd), {dwarf, dwarf_end}});

        Dwarf_CU *next = nullptr;
        Dwarf_Die root;
        while (dwarf_get_units(dwarf, next, &next, nullptr, nullptr, &root,
                               nullptr) == 0) {
            if (entry(root).name().find(unit) != std::string::npos) {
                search(entry(root), scope);
            }
        }
    }
}

void debug_info::search(const entry &parent, const std::string &scope)
{
    for (const entry &child : parent.children()) {
        if (scope.empty()) {
            add(child);
        } else if (child.tag() == DW_TAG_namespace) {
            search(child, child.name() == scope ? "" : scope);
        }
    }
}

void debug_info::add(const entry &found)
{
    switch (found.tag()) {
    case DW_TAG_typedef:
    case DW_TAG_structure_type:
        if (const auto [type, name] = unwrap(found);
            type.has_value() &&
            (type->tag() == DW_TAG_structure_type ||
             type->tag() == DW_TAG_union_type) &&
            !type->has(DW_AT_declaration) && !name.empty()) {
            structs.emplace(name, *type);
        }
        break;
    case DW_TAG_subprogram:
        functions.emplace(found.name(), found);
        break;
    case DW_TAG_enumeration_type:
        for (const entry &value : found.children(DW_TAG_enumerator)) {
            const bool scoped = found.has(DW_AT_enum_class);
            constants.emplace((scoped ? found.name() + "_" : "") + value.name(),
                              value.number(DW_AT_const_value).value_or(0));
        }
        break;
    case DW_TAG_variable:
        if (const auto value = found.number(DW_AT_const_value)) {
            constants.emplace(found.name(), *value);
        }
        break;
    default:
        break;
    }
}

} // namespace rocm_dmabuf::test
