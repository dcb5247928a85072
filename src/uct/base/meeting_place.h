// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "share/exporter.h"
#include "share/importer.h"

namespace rocm_dmabuf::uct {

/// UCX_ROCM_DMABUF_SOCKET_DIR, and what the user is told about it.
/// Thread-safe.
class meeting_place {
public:
    explicit meeting_place(const std::string &setting);

    /// Nobody is looked for in a folder where this process cannot be found,
    /// since both ends of a connection must choose the same lanes.
    void listen(share::exporter &exporter, share::importer &importer);

    /// What would let a process of another network namespace be reached.
    std::string remedy();

private:
    void note(const std::string &problem);

    const bool is_usual_;
    std::string folder_; ///< empty if there is none that can be used
    ranked_mutex mutex_;
    std::string problem_ GUARDED_BY(mutex_);
};

} // namespace rocm_dmabuf::uct
