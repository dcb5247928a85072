// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "path/vram_trial.h"

#include "path/memory_use.h"
#include "path/probe_domain.h"
#include "util/error.h"

#include <array>
#include <chrono>
#include <utility>

namespace rocm_dmabuf::path {

namespace {

// Other threads disturb the figures, and in sysfs other jobs do, not least
// those that make this trial at the same moment. So each round takes a size of
// its own, which the figures must match, and a yes takes two rounds.
constexpr int most_rounds = 8;
constexpr int rounds_for_a_yes = 2;
constexpr size_t size_step = 128 << 10;
/// For the page tables that come and go with a buffer.
constexpr int64_t slack = size_step / 2 - 1;

size_t pick_size()
{
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    return (4 + now / std::chrono::microseconds(1) % 12) * size_step;
}

bool is_about(int64_t change, int64_t expected)
{
    return std::abs(change - expected) <= slack;
}

struct source {
    const char *name;
    std::function<std::optional<memory_use>()> read;
    std::optional<memory_use> last;

    /// Since the last call. Nothing unless both readings worked.
    std::optional<memory_use> change()
    {
        const std::optional<memory_use> before = std::exchange(last, read());
        if (!before.has_value() || !last.has_value()) {
            return std::nullopt;
        }
        return memory_use{last->vram - before->vram, last->host - before->host};
    }
};

class gpu_trial {
public:
    gpu_trial(const gpu_runtime &runtime, const probe_domain &nic,
              const process_memory &own, const std::string &root,
              const std::string &gpu)
        : runtime_(runtime), nic_(nic),
          gpu_(gpu), sources_{
                         {{"fdinfo", [&own] { return own.read(); }, {}},
                          {"sysfs",
                           [&root, &gpu] { return read_gpu_memory(root, gpu); },
                           {}}}}
    {
    }

    /// Throws if a call fails.
    finding run()
    {
        std::string doubt = "other allocations disturbed the figures";
        int stayed = 0;
        for (int round = 0; round < most_rounds; ++round) {
            finding seen = run_round();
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
    finding run_round()
    {
        for (source &each : sources_) {
            each.change();
        }
        finding seen{answer::unknown,
                     "a scratch buffer showed in neither fdinfo nor sysfs"};
        runtime_.with_scratch_dmabuf(
            gpu_, pick_size(), [&](int fd, int64_t size) {
                for (source &each : sources_) {
                    const auto change = each.change();
                    if (change.has_value() && is_about(change->vram, size)) {
                        seen = register_and_look(each, fd, size);
                        return;
                    }
                }
            });
        return seen;
    }

    finding register_and_look(source &figures, int fd, int64_t size) const
    {
        const auto region = nic_.register_dmabuf(fd, size);
        if (region == nullptr) {
            throw errno_error("ibv_reg_dmabuf_mr");
        }
        const std::optional<memory_use> change = figures.change();
        const std::string by = std::string(", by ") + figures.name;
        // The VRAM may be given up only once the copy has finished.
        if (change.has_value() && is_about(change->host, size)) {
            return {answer::no,
                    "in a trial, a buffer of GPU " + gpu_ + " left VRAM" + by};
        }
        if (change.has_value() && is_about(change->host, 0) &&
            is_about(change->vram, 0)) {
            return {answer::yes, "in a trial, buffers stayed in VRAM" + by};
        }
        return {answer::unknown, "other allocations disturbed the figures"};
    }

    const gpu_runtime &runtime_;
    const probe_domain &nic_;
    const std::string &gpu_;
    std::array<source, 2> sources_;
};

} // namespace

finding try_registering(const gpu_runtime &runtime, const probe_domain &nic,
                        const std::string &root)
{
    if (runtime.only_apus) {
        return {answer::yes, "an APU's memory is host memory to begin with"};
    }
    if (nic.get() == nullptr) {
        return nic.failure();
    }
    const process_memory own(root);
    std::optional<finding> result;
    for (const std::string &gpu : runtime.discrete_gpus) {
        finding seen;
        try {
            seen = gpu_trial(runtime, nic, own, root, gpu).run();
        } catch (const error &failure) {
            seen.detail = failure.what();
        }
        if (seen.value == answer::no) {
            return seen;
        }
        if (seen.value == answer::unknown) {
            seen.detail =
                "the trial on GPU " + gpu + " told nothing: " + seen.detail;
        }
        if (!result.has_value() || result->value == answer::yes) {
            result = seen;
        }
    }
    return result.value_or(finding{answer::unknown, "there is no GPU"});
}

} // namespace rocm_dmabuf::path
