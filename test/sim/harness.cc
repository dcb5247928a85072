// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "harness.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

namespace rocm_dmabuf::test {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view rerun_flag = "--on-simulator";
constexpr unsigned patience_seconds = 60;
bool rerun = false;

int status_of_current_test()
{
    if (testing::Test::HasFailure()) {
        return EXIT_FAILURE;
    }
    return testing::Test::IsSkipped() ? skipped_status : EXIT_SUCCESS;
}

} // namespace

outcome run(const words &command, const std::function<void()> &prepare)
{
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
    const unique_fd reading(ends[0]);
    unique_fd writing(ends[1]);
    const pid_t child = start_child([&] {
        dup2(writing.get(), STDOUT_FILENO);
        dup2(writing.get(), STDERR_FILENO);
        if (prepare != nullptr) {
            prepare();
        }
        std::vector<char *> arguments;
        for (const std::string &word : command) {
            arguments.push_back(const_cast<char *>(word.c_str()));
        }
        arguments.push_back(nullptr);
        execvp(arguments[0], arguments.data());
        ADD_FAILURE() << "cannot run " << command[0];
    });
    writing.reset();
    std::string output;
    std::array<char, page> chunk{};
    ssize_t size = 0;
    while ((size = read(reading.get(), chunk.data(), chunk.size())) > 0) {
        output.append(chunk.data(), size);
    }
    return {wait_for(child), output};
}

outcome simulate(const words &options, const std::string &script)
{
    words command = options;
    command.insert(command.begin(), launcher);
    command.insert(command.end(), {"--", "sh", "-c", script});
    return run(command);
}

outcome rerun_on(const words &options)
{
    const auto *test = testing::UnitTest::GetInstance()->current_test_info();
    words command = options;
    command.insert(command.begin(), launcher);
    command.insert(command.end(),
                   {"--", fs::read_symlink("/proc/self/exe"),
                    std::string("--gtest_filter=") + test->test_suite_name() +
                        '.' + test->name(),
                    std::string(rerun_flag)});
    return run(command, [] {
        for (const char *name :
             {"GTEST_OUTPUT", "GTEST_SHARD_INDEX", "GTEST_TOTAL_SHARDS"}) {
            unsetenv(name);
        }
    });
}

bool is_rerun()
{
    return rerun;
}

void on_machine(const words &options, const std::function<void()> &body)
{
    if (rerun) {
        body();
        return;
    }
    const outcome result = rerun_on(options);
    if (result.status == skipped_status) {
        GTEST_SKIP() << "this system does not allow it";
    }
    EXPECT_EQ(result.status, 0) << result.output;
}

pid_t start_child(const std::function<void()> &body)
{
    fflush(nullptr);
    const pid_t child = fork();
    if (child < 0) {
        throw std::system_error(errno, std::generic_category(), "fork");
    }
    if (child == 0) {
        // This outlasts exec, and the launcher forwards it.
        alarm(patience_seconds);
        body();
        fflush(nullptr);
        _exit(status_of_current_test());
    }
    return child;
}

int wait_for(pid_t child)
{
    int status = 0;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? signal_status_base + WTERMSIG(status)
                               : WEXITSTATUS(status);
}

void become_nobody()
{
    if (setgid(nobody) != 0 || setuid(nobody) != 0) {
        _exit(skipped_status);
    }
}

bool eventually(const std::function<bool()> &condition)
{
    using namespace std::chrono;
    const auto deadline = steady_clock::now() + seconds(patience_seconds / 2);
    while (!condition()) {
        if (steady_clock::now() > deadline) {
            return false;
        }
        std::this_thread::sleep_for(microseconds(1));
    }
    return true;
}

size_t open_descriptors()
{
    return std::distance(fs::directory_iterator("/proc/self/fd"), {});
}

bool contains(const std::string &text, const std::string &part)
{
    return text.find(part) != std::string::npos;
}

std::string read_file(const std::string &path)
{
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

scratch_directory::scratch_directory()
    : path_(fs::canonical(fs::temp_directory_path()) / "sim-test.XXXXXX")
{
    EXPECT_NE(mkdtemp(path_.data()), nullptr);
    EXPECT_EQ(chmod(path_.c_str(), S_IRWXU | S_IXGRP | S_IXOTH), 0);
}

scratch_directory::~scratch_directory()
{
    fs::remove_all(path_);
}

void scratch_directory::write(const std::string &name,
                              const std::string &text) const
{
    const fs::path file = fs::path(path_) / name;
    fs::create_directories(file.parent_path());
    std::ofstream(file) << text;
}

uint64_t counter(const std::string &name)
{
    uint64_t value = 0;
    EXPECT_EQ(control<decltype(rocm_dmabuf_sim_counter)>(
                  "rocm_dmabuf_sim_counter")(name.c_str(), &value),
              0)
        << name;
    return value;
}

uint64_t process_counter(const std::string &name)
{
    uint64_t value = 0;
    EXPECT_EQ(control<decltype(rocm_dmabuf_sim_process_counter)>(
                  "rocm_dmabuf_sim_process_counter")(name.c_str(), &value),
              0)
        << name;
    return value;
}

void arm(const std::string &fault)
{
    EXPECT_EQ(control<decltype(rocm_dmabuf_sim_fault)>("rocm_dmabuf_sim_fault")(
                  fault.c_str()),
              0)
        << fault;
}

void clear_faults()
{
    control<decltype(rocm_dmabuf_sim_clear_faults)>(
        "rocm_dmabuf_sim_clear_faults")();
}

void hold_engines(bool hold)
{
    control<decltype(rocm_dmabuf_sim_hold_engines)>(
        "rocm_dmabuf_sim_hold_engines")(hold ? 1 : 0);
}

} // namespace rocm_dmabuf::test

int main(int argc, char **argv)
{
    namespace test = rocm_dmabuf::test;
    testing::InitGoogleTest(&argc, argv);
    test::rerun = argc > 1 && argv[1] == test::rerun_flag;
    const int status = RUN_ALL_TESTS();
    const auto *tests = testing::UnitTest::GetInstance();
    if (status != 0 || !test::rerun) {
        return status;
    }
    if (tests->skipped_test_count() > 0) {
        return test::skipped_status;
    }
    return tests->successful_test_count() == 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
