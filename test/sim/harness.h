// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "sim/rocm_dmabuf_sim.h"
#include "util/unique_fd.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace rocm_dmabuf::test {

using words = std::vector<std::string>;

constexpr size_t page = 4096;
constexpr size_t mebibyte = size_t{1} << 20;
constexpr size_t gibibyte = size_t{1} << 30;
constexpr uid_t nobody = 65534;
constexpr int skipped_status = 77;
constexpr int signal_status_base = 128;
constexpr const char *launcher = SIM_BUILD_DIR "/rocm-dmabuf-sim";

struct outcome {
    int status;
    /// Standard output and standard error.
    std::string output;
};

/// Calls `prepare` in the child, before exec.
outcome run(const words &command, const std::function<void()> &prepare = {});

/// Runs a shell script under the launcher.
outcome simulate(const words &options, const std::string &script);

/// Runs the current test again under the launcher.
outcome rerun_on(const words &options);
bool is_rerun();

/// Calls `body` on a machine with these options. A test may use this once.
void on_machine(const words &options, const std::function<void()> &body);

/// Runs `body` in a forked child, whose status tells whether it passed.
pid_t start_child(const std::function<void()> &body);
int wait_for(pid_t child);

/// Ends the calling child as skipped if it lacks the right.
void become_nobody();

/// Fails only after a time that no working program needs.
bool eventually(const std::function<bool()> &condition);

size_t open_descriptors();
bool contains(const std::string &text, const std::string &part);
std::string read_file(const std::string &path);

class scratch_directory {
public:
    scratch_directory();
    scratch_directory(const scratch_directory &) = delete;
    ~scratch_directory();

    const std::string &path() const { return path_; }
    void write(const std::string &name, const std::string &text) const;

private:
    std::string path_;
};

template <typename function>
function *control(const char *name)
{
    return reinterpret_cast<function *>(dlsym(RTLD_DEFAULT, name));
}

uint64_t counter(const std::string &name);
uint64_t process_counter(const std::string &name);
void arm(const std::string &fault);
void clear_faults();
void hold_engines(bool hold);

} // namespace rocm_dmabuf::test
