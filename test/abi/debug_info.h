// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/unique_fd.h"

#include <elfutils/libdw.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace rocm_dmabuf::test {

/// One entry of DWARF: a type, a member, a function, a constant.
class entry {
public:
    explicit entry(Dwarf_Die die) : die_(die) {}

    int tag() const { return dwarf_tag(&die_); }
    std::string name() const;
    bool has(unsigned attribute) const;
    std::optional<uint64_t> number(unsigned attribute) const;
    uint64_t size() const;
    uint64_t offset() const;
    /// Throws if the struct has none of that name.
    entry member(const std::string &wanted) const;

    /// Nothing stands for void.
    std::optional<entry> type() const;
    std::vector<entry> children() const;
    std::vector<entry> children(int wanted_tag) const;

private:
    /// libdw caches in it.
    mutable Dwarf_Die die_;
};

/// A type without its typedefs and qualifiers.
struct plain_type {
    std::optional<entry> type;
    /// Its own name or, lacking one, that of the nearest typedef.
    std::string name;
};
plain_type unwrap(std::optional<entry> type);

using entries = std::map<std::string, entry>;

/// The definitions in some ELF files, by name.
class debug_info {
public:
    /// Takes those inside the namespace called `scope`, or else at file scope.
    /// With a `unit`, only from the source file whose path holds that.
    explicit debug_info(const std::vector<std::string> &files,
                        const std::string &scope = "",
                        const std::string &unit = "");

    bool empty() const { return opened_.empty(); }

    entries structs; ///< and unions
    entries functions;
    /// Constant variables and enumerators; a scoped one as "type_name".
    std::map<std::string, uint64_t> constants;

private:
    struct opened_file {
        unique_fd fd;
        std::unique_ptr<Dwarf, int (*)(Dwarf *)> dwarf;
    };

    void search(const entry &parent, const std::string &scope);
    void add(const entry &found);

    std::vector<opened_file> opened_;
};

} // namespace rocm_dmabuf::test
