// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "reliability/model_frees.h"

#include "share/claims.h"

#include <filesystem>
#include <fstream>

namespace rocm_dmabuf::test {
namespace {

/// What that file of /proc says about each thread of a process.
std::vector<std::string> of_each_thread(pid_t process, const char *file)
{
    std::vector<std::string> lines;
    for (const auto &thread : std::filesystem::directory_iterator(
             "/proc/" + std::to_string(process) + "/task")) {
        std::string line;
        if (std::getline(std::ifstream(thread.path() / file), line)) {
            lines.push_back(line);
        }
    }
    return lines;
}

} // namespace

bool free_judge::others_sleep() const
{
    for (const pid_t process : ranks_) {
        for (const std::string &line : of_each_thread(process, "stat")) {
            if (process != getpid() && line.at(line.rfind(')') + 2) != 'S') {
                return false;
            }
        }
    }
    return true;
}

// The second field of schedstat is how long a thread has waited for a CPU.
std::chrono::nanoseconds free_judge::time_without_cpu() const
{
    std::chrono::nanoseconds total{0};
    for (const pid_t process : ranks_) {
        for (const std::string &line : of_each_thread(process, "schedstat")) {
            total += std::chrono::nanoseconds(
                std::stoll(line.substr(line.find(' '))));
        }
    }
    return total;
}

void free_judge::free_and_check(model_buffer &buffer)
{
    using std::chrono::steady_clock;
    SCOPED_TRACE("memory of kind " + std::to_string(buffer.nature()));
    // A free does not wait for an importer that is still behind with an earlier
    // one. An importer that sleeps has caught up.
    ASSERT_TRUE(eventually([this] { return others_sleep(); }));
    const uint64_t most = vram_in_use() - buffer.usable();
    const auto is_back = [most] { return vram_in_use() <= most; };
    const auto starved_before = time_without_cpu();
    const auto start = steady_clock::now();
    buffer.free();
    ++frees_;
    if (steady_clock::now() - start < share::release_timeout) {
        EXPECT_LE(vram_in_use(), most) << "the free did not wait for its VRAM";
        return;
    }
    ++slow_;
    EXPECT_TRUE(eventually(is_back)) << "the VRAM never came back";
    if (time_without_cpu() - starved_before < share::release_timeout / 2) {
        // The scheduler does not see a virtual machine that pauses, or a page
        // that comes from disk. Those are rare.
        EXPECT_LE(++unexplained_, 1 + frees_ / 100)
            << "frees run out of time though no rank lacks a CPU";
    }
}

} // namespace rocm_dmabuf::test
