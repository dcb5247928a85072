// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Starts a job's program on its machine, and judges its status and output.

#include "support/job.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <csignal>
#include <sstream>

namespace rocm_dmabuf::test {
namespace {

// A job runs the test program again, which takes the same course up to the
// job with this number and then becomes its ranks.
const char *const job_variable = "ROCM_DMABUF_TEST_JOB";

const testing::TestInfo &current_test()
{
    return *testing::UnitTest::GetInstance()->current_test_info();
}

// Of the current run of the current test.
int jobs_so_far = 0;

class job_counter : public testing::EmptyTestEventListener {
    void OnTestStart(const testing::TestInfo & /*test*/) override
    {
        jobs_so_far = 0;
    }
};

void append(strings &list, const strings &more)
{
    list.insert(list.end(), more.begin(), more.end());
}

strings words_of(const char *text)
{
    strings words;
    std::istringstream stream(text != nullptr ? text : "");
    for (std::string word; stream >> word;) {
        words.push_back(word);
    }
    return words;
}

void skip_test(const std::string &reason)
{
    GTEST_SKIP() << reason;
}

// A program built without the sanitizers needs them to load a plugin that was.
std::string sanitizer_runtimes()
{
    std::string list;
    for (const char *symbol : {"__asan_init", "__ubsan_handle_add_overflow"}) {
        Dl_info library{};
        if (dladdr(dlsym(RTLD_DEFAULT, symbol), &library) != 0) {
            list += std::string(library.dli_fname) + " ";
        }
    }
    return list;
}

std::string preload(bool with_plugin, bool stock_program)
{
    const char *inherited = std::getenv("LD_PRELOAD");
    std::string list = with_plugin || stock_program ? sanitizer_runtimes() : "";
    list += inherited != nullptr ? inherited : "";

    if (with_plugin) {
        list += " " PLUGIN_DIR "/libuct_rocmdmabuf.so.0";
    }
    return list;
}

[[noreturn]] void execute(const strings &command, const strings &environment,
                          int output)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    for (const char *name : {"GTEST_OUTPUT", "GTEST_TOTAL_SHARDS",
                             "GTEST_SHARD_INDEX", "GTEST_REPEAT"}) {
        unsetenv(name);
    }
    for (const std::string &setting : environment) {
        putenv(const_cast<char *>(setting.c_str()));
    }
    std::vector<char *> arguments;
    for (const std::string &word : command) {
        arguments.push_back(const_cast<char *>(word.c_str()));
    }
    arguments.push_back(nullptr);
    execvp(arguments[0], arguments.data());
    std::perror(arguments[0]);
    _exit(127);
}

// Reads until every process of the job has ended, or ends them.
std::string collect(int output, pid_t group, int seconds, bool may_hang)
{
    using clock = std::chrono::steady_clock;
    auto deadline = clock::now() + std::chrono::seconds(seconds);
    std::string text;
    for (int signal = SIGTERM;;) {
        pollfd wanted{output, POLLIN, 0};
        std::array<char, 4096> chunk{};
        if (poll(&wanted, 1, 1000) > 0) {
            const ssize_t size = read(output, chunk.data(), chunk.size());
            if (size <= 0) {
                return text;
            }
            text.append(chunk.data(), size);
        }
        if (clock::now() > deadline) {
            EXPECT_TRUE(may_hang)
                << "the job did not end within " << seconds << " s";
            kill(-group, std::exchange(signal, SIGKILL));
            deadline += std::chrono::seconds(5);
        }
    }
}

} // namespace

int run_all_tests()
{
    testing::UnitTest::GetInstance()->listeners().Append(new job_counter);
    const int status = RUN_ALL_TESTS();
    // Ranks exit in their job, so this process has found none to run.
    if (const char *wanted = std::getenv(job_variable)) {
        std::printf("the test did not get to its job %s again\n", wanted);
        return 1;
    }
    return status;
}

std::optional<std::string> job::run(const std::function<void(rank &)> &body)
{
    const int number = jobs_so_far++;
    if (const char *wanted = std::getenv(job_variable)) {
        if (std::atoi(wanted) == number) {
            run_ranks(body);
        }
        return std::nullopt;
    }
    env(job_variable, std::to_string(number));
    return launch(
        {own_program(), "--gtest_brief=1", "--gtest_also_run_disabled_tests",
         std::string("--gtest_filter=") + current_test().test_suite_name() +
             "." + current_test().name()});
}

std::optional<std::string> job::output_of(const strings &command)
{
    return std::getenv(job_variable) == nullptr ? launch(command)
                                                : std::nullopt;
}

std::optional<std::string> job::launch(const strings &command)
{
    if (!skip_reason_.empty()) {
        skip_test(skip_reason_);
        return std::nullopt;
    }
    if (view_ == gpu_view::own && on_hardware() &&
        access("/dev/dri/renderD129", F_OK) != 0) {
        skip_test("needs 2 GPUs");
        return std::nullopt;
    }
    strings whole;
    if (!on_hardware()) {
        whole = {SIMULATOR};
        append(whole, words_of(std::getenv("ROCM_DMABUF_TEST_SIM_OPTIONS")));
        append(whole, options_);
        whole.emplace_back("--");
    }
    append(whole, loader_);
    append(whole, command);
    // Debian's UCX would start a FUSE thread, under which forking ranks is
    // unsafe.
    strings environment{
        "UCX_TLS=sm,self,rocm", "UCX_VFS_ENABLE=n",
        "LD_PRELOAD=" + preload(with_plugin_ && preloaded_,
                                command.front() == ucx_program("ucx_info"))};
    if (with_plugin_ && !preloaded_) {
        environment.emplace_back("UCX_PLUGIN_PATH=" PLUGIN_DIR);
    }
    append(environment, environment_);

    std::array<int, 2> ends{};
    EXPECT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
    const unique_fd reader(ends[0]);
    const pid_t child = fork();
    if (child == 0) {
        execute(whole, environment, ends[1]);
    }
    close(ends[1]);
    std::string output = collect(reader.get(), child, timeout_, may_fail_);
    int status = 0;
    EXPECT_EQ(waitpid(child, &status, 0), child);

    SCOPED_TRACE(testing::PrintToString(view_) +
                 testing::PrintToString(options_) +
                 testing::PrintToString(environment_));
    if (std::getenv("ROCM_DMABUF_TEST_VERBOSE") != nullptr) {
        std::fputs(output.c_str(), stdout);
    }
    if (WIFEXITED(status) && WEXITSTATUS(status) == skip_status) {
        skip_test(output);
        return std::nullopt;
    }
    if (may_fail_) {
        return output;
    }
    if (status != 0) {
        ADD_FAILURE() << "the job failed:\n" << output;
    } else {
        messages_.check(output);
    }
    return output;
}

} // namespace rocm_dmabuf::test
