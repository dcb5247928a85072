// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Sends libucp's calls of a function to the plugin, through its relocations.

#include <vector>

namespace rocm_dmabuf::uct::ucp {

struct redirection {
    template <typename Function>
    redirection(const char *function, Function *replacement,
                const char *neighbour = nullptr)
        : function(function),
          replacement(reinterpret_cast<void *>(replacement)),
          neighbour(neighbour)
    {
    }

    const char *function;
    void *replacement;
    /// An exported caller in the function's own source file, if it has one. A
    /// compiler may bind that call directly, and leave the import to the rest.
    const char *neighbour;
};

using redirections = std::vector<redirection>;

/// Throws unless libucp makes each of those calls through an import that can
/// be changed. It changes nothing.
void check_imports(const redirections &calls);

/// For calls that have passed the check. It redirects all of them, or throws
/// and redirects none.
void redirect(const redirections &calls);

} // namespace rocm_dmabuf::uct::ucp
