// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "support/messages.h"
#include "support/nic_transport.h"
#include "support/rank.h"

#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace rocm_dmabuf::test {

using strings = std::vector<std::string>;

/// RUN_ALL_TESTS, for a program that has jobs.
int run_all_tests();

std::string own_program();

/// Whether jobs run on the machine's own GPUs, not on the simulator.
bool on_hardware();

/// If so, a program that was built without a sanitizer cannot load our modules.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool sanitized = true;
#else
inline constexpr bool sanitized = false;
#endif

/// The minor version of the UCX that this process runs on.
int ucx_minor();

/// Whether that UCX has its own ROCm module.
bool has_in_tree_module();

/// The installed ROCr, and the simulator's models of ROCm 7 on top of it.
inline constexpr const char *runtime_models[] = {"none", "rocm7",
                                                 "rocm7-patched"};

/// For the name of a test.
std::string name_of_model(const std::string &model);

/// Which GPUs each rank sees.
enum class gpu_view {
    all,
    own,  ///< one, and the next rank another
    same, ///< one, which all ranks share
};
inline constexpr gpu_view all_views[] = {gpu_view::all, gpu_view::own,
                                         gpu_view::same};

void PrintTo(gpu_view value, std::ostream *stream);

/// What ROCM_DMABUF_TEST_VIEW names, or else `all`.
gpu_view default_view();

/// Processes with the plugin loaded, on a machine of their own. The test
/// program itself never starts ROCr or UCX, which read their settings once.
class job {
public:
    /// Options of the simulator. On hardware, a job that has any is skipped.
    job &machine(const strings &options);
    /// The same, for options that only describe what real machines have too.
    job &prefer(const strings &options);
    /// One of `runtime_models`.
    job &runtime_model(const std::string &model);
    job &env(const std::string &name, const std::string &value);
    job &ranks(int count);
    job &view(gpu_view seen);
    /// Only the NIC connects the ranks. Skipped if UCX has no IB module.
    job &over_nic(const nic_transport &transport = default_nic_transport());
    /// Runs on a UCX that has its own ROCm module: this one, or else the one in
    /// ROCM_DMABUF_TEST_DEBIAN_UCX. Skipped if there is none.
    job &on_ucx_with_module();
    /// Loopback TCP takes the place of shared memory beside rocm_ipc.
    job &over_tcp();
    /// Has UCP send even small tagged messages without a copy, if it can.
    job &zero_copy();
    /// Spares each rank the 0.4 s that UCX pauses for while it patches libc.
    /// The other mode needs UCM's allocator, so beside a sanitizer's it would
    /// leave UCP without its registration cache.
    job &quick_start()
    {
        return sanitized ? *this : env("UCX_MEM_MMAP_HOOK_MODE", "reloc");
    }
    job &skip(const std::string &reason);
    job &without_plugin();
    /// Loads it through LD_PRELOAD even if UCX has a plugin path.
    job &preload_plugin();
    /// That rank is expected to die of SIGKILL.
    job &kills(int rank);
    /// That rank is expected to abort, which ends the job and may abort others.
    job &aborts(int rank);
    job &timeout(int seconds);
    /// However it ends, that is no failure of the test.
    job &may_fail();

    /// A warning or error in the log fails the test unless it is named here.
    /// The regular expression must match that many lines, over all ranks.
    job &logs(const std::string &pattern, int lines);
    /// This one is matched against the text of a message, without UCX's prefix.
    job &may_log(const std::string &pattern);

    /// Runs `body` in every rank. Its assertions fail the calling test.
    /// Returns what the ranks have printed; nothing if the job is skipped.
    std::optional<std::string> run(const std::function<void(rank &)> &body);
    /// Runs a program, which must succeed. Nothing if the job is skipped.
    std::optional<std::string> output_of(const strings &command);

private:
    std::optional<std::string> launch(const strings &command);
    [[noreturn]] void run_ranks(const std::function<void(rank &)> &body) const;
    int await_ranks(const std::vector<pid_t> &children) const;

    strings options_;
    strings loader_;
    strings environment_;
    expected_messages messages_;
    std::string skip_reason_;
    int ranks_ = 1;
    gpu_view view_ = default_view();
    int killed_rank_ = -1;
    int killer_ = SIGKILL;
    int timeout_ = 90;
    bool with_plugin_ = true;
    bool may_fail_ = false;
    bool preloaded_ = ucx_minor() < 22;
};

/// A program of the UCX installation.
std::string ucx_program(const std::string &name);

} // namespace rocm_dmabuf::test
