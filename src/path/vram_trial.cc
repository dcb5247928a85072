// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "path/vram_trial.h"

#include "path/memory_use.h"
#include "util/error.h"

#include <chrono>
#include <cstdlib>

namespace rocm_dmabuf::path {
namespace {

// Other jobs disturb the figures in sysfs, not least those that make this trial
// at the same moment. So each round there takes a size of its own, which the
// figures must match, and a yes takes two rounds.
constexpr int most_rounds = 8;
constexpr int rounds_for_a_yes = 2;
constexpr int64_t size_step = 128 << 10;
/// For the page tables that come and go with a buffer.
constexpr int64_t slack = size_step / 2 - 1;

const char *const disturbed = "other allocations disturbed the figures";

int64_t pick_size()
{
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    return (4 + now / std::chrono::microseconds(1) % 12) * size_step;
}

bool is_about(int64_t change, int64_t expected)
{
    return std::abs(change - expected) <= slack;
}

class gpu_trial {
public:
    gpu_trial(const gpu_runtime &runtime, const std::string &gpu,
              const attach_function &attach, const std::string &root)
        : runtime_(runtime), gpu_(gpu), attach_(attach), root_(root)
    {
    }

    /// Throws if a call fails.
    finding run() const
    {
        finding seen = run_round(
            "fdinfo", size_step, memory_use{}, [&](const scratch &made) {
                return read_client_memory(root_, made.render_node);
            });
        if (seen.value != answer::unknown) {
            return seen;
        }
        std::string doubt = disturbed;
        for (int round = 0, stayed = 0; round < most_rounds; ++round) {
            seen = run_round(
                "sysfs", pick_size(), read_gpu_memory(root_, gpu_),
                [&](const scratch &) { return read_gpu_memory(root_, gpu_); });
            stayed += seen.value == answer::yes ? 1 : 0;
            if (seen.value == answer::no || stayed == rounds_for_a_yes) {
                return seen;
            }
            if (seen.value == answer::unknown) {
                doubt = seen.detail;
            }
        }
        return {answer::unknown, doubt};
    }

private:
    using reader = std::function<std::optional<memory_use>(const scratch &)>;

    finding run_round(const char *source, int64_t size,
                      std::optional<memory_use> empty, const reader &read) const
    {
        finding seen{answer::unknown,
                     "a scratch buffer showed in neither fdinfo nor sysfs"};
        if (!empty.has_value()) {
            return seen;
        }
        runtime_.with_scratch(gpu_, size, [&](const scratch &made) {
            const std::optional<memory_use> before = read(made);
            if (before.has_value() &&
                is_about(before->vram - empty->vram, size)) {
                const auto mapping = attach_(made.dmabuf, size);
                seen = judge(source, size, *before, read(made));
            }
        });
        return seen;
    }

    finding judge(const std::string &source, int64_t size, memory_use before,
                  std::optional<memory_use> after) const
    {
        // The VRAM may be given up only once the copy has finished.
        if (after.has_value() && is_about(after->host - before.host, size)) {
            return {answer::no, "in a trial, a buffer of GPU " + gpu_ +
                                    " left VRAM, by " + source};
        }
        if (after.has_value() && is_about(after->host, before.host) &&
            is_about(after->vram, before.vram)) {
            return {answer::yes,
                    "in a trial, buffers stayed in VRAM, by " + source};
        }
        return {answer::unknown, disturbed};
    }

    const gpu_runtime &runtime_;
    const std::string &gpu_;
    const attach_function &attach_;
    const std::string &root_;
};

} // namespace

finding try_attaching(const gpu_runtime &runtime, const std::string &gpu,
                      const attach_function &attach, const std::string &root)
{
    finding seen;
    try {
        seen = gpu_trial(runtime, gpu, attach, root).run();
    } catch (const error &failure) {
        seen.detail = failure.what();
    }
    if (seen.value == answer::unknown) {
        seen.detail =
            "the trial on GPU " + gpu + " told nothing: " + seen.detail;
    }
    return seen;
}

} // namespace rocm_dmabuf::path
