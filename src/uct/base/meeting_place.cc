// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/base/meeting_place.h"

#include "uct/base/settings.h"
#include "uct/base/status.h"

namespace rocm_dmabuf::uct {

meeting_place::meeting_place(const std::string &setting)
    : is_usual_(setting == usual_socket_folder)
{
    try {
        folder_ = setting.empty() ? "" : share::vet_socket_folder(setting);
    } catch (const error &failure) {
        note(failure.what());
    }
}

void meeting_place::listen(share::exporter &exporter, share::importer &importer)
{
    const std::optional<std::string> problem = exporter.listen(folder_);
    importer.look_in(problem ? "" : folder_);
    if (problem) {
        note(*problem);
    }
}

// Most jobs never need the folder, so only a user's own choice is worth a
// warning at once.
void meeting_place::note(const std::string &problem)
{
    const lock_guard lock(mutex_);
    if (std::exchange(problem_, problem).empty()) {
        PLUGIN_LOG(is_usual_ ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_WARN,
                   "UCX_ROCM_DMABUF_SOCKET_DIR cannot be used: %s",
                   problem.c_str());
    }
}

std::string meeting_place::remedy()
{
    const lock_guard lock(mutex_);
    std::string state =
        "it is " + (folder_.empty() ? "empty" : folder_) + " here";
    return "Give both a folder that they share, and name it in "
           "UCX_ROCM_DMABUF_SOCKET_DIR (" +
           (problem_.empty() ? state : problem_) + ")";
}

} // namespace rocm_dmabuf::uct
