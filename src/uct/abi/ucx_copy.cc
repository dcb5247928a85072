// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/abi/ucx_copy.h"

#include <algorithm>

namespace rocm_dmabuf::uct::abi {
namespace {

// Only libuct has it, and no program takes its address.
const void *mark_of_libuct(const shared_library &scope)
{
    return scope.find("uct_md_query_single_md_resource");
}

} // namespace

std::optional<ucx_copy> ucx_copy::in(const std::optional<shared_library> &scope)
{
    const void *mark = scope ? mark_of_libuct(*scope) : nullptr;
    std::optional<shared_library> libuct = shared_library::holding(mark);
    if (!libuct) {
        return std::nullopt;
    }
    return ucx_copy(file_holding(mark), *libuct);
}

// A wheel renames libuct.so.0 to libuct-1a2b3c4d.so.0.0.0.
std::vector<ucx_copy> ucx_copy::all()
{
    std::vector<ucx_copy> copies;
    for (const std::string &file : loaded_files("libuct")) {
        if (const auto found = in(shared_library::loaded(file))) {
            copies.push_back(*found);
        }
    }
    return copies;
}

std::optional<ucx_copy> ucx_copy::global()
{
    return in(shared_library::global());
}

bool ucx_copy::is_global() const
{
    return file_holding(mark_of_libuct(shared_library::global())) == file_;
}

std::optional<ucx_copy> ucx_copy::loaded_before(const void *code)
{
    const shared_library scope = shared_library::global();
    const void *in_libucp = scope.find("ucp_init_version");
    for (const void *mark : {mark_of_libuct(scope), in_libucp}) {
        const loaded_file file = file_holding(mark);
        if (file && file.position < file_holding(code).position) {
            // Opening libuct runs those of its constructors that are still due.
            return global();
        }
    }
    return std::nullopt;
}

// The loader binds a library to the global copy if there is one by then, even
// if it depends on another.
std::optional<ucx_copy> ucx_copy::called_from(const void *code)
{
    std::optional<ucx_copy> shared = global();
    std::optional<ucx_copy> own = in(shared_library::holding(code));
    if (shared &&
        (!own || shared->file_.position <= file_holding(code).position)) {
        return shared;
    }
    if (own) {
        return own;
    }
    // A tail call hides the caller.
    const std::vector<ucx_copy> copies = all();
    return copies.empty() ? std::nullopt : std::optional(copies.front());
}

std::optional<ucx_copy> ucx_copy::around_libucs(const void *code)
{
    for (const ucx_copy &each : all()) {
        if (file_holding(each.libuct_.find("ucs_load_modules")) ==
            file_holding(code)) {
            return each;
        }
    }
    return std::nullopt;
}

ucs_status_t ucx_copy::query_components(uct_component_h **list,
                                        unsigned *count) const
{
    constexpr const char *name = "uct_query_components";
    decltype(&::uct_query_components) query = nullptr;
    if (!is_global() || !shared_library::next().bind(name, query)) {
        libuct_.require(name, query);
    }
    return query(list, count);
}

} // namespace rocm_dmabuf::uct::abi
