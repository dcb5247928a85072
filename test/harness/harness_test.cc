// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// The harness must not let a fault pass. Each disabled case here is a sample
// that another case runs, in a program of its own, to see the verdict.

#include "support/job.h"
#include "support/leak_check.h"
#include "support/ucp_link.h"

#include <ucs/debug/log_def.h>

#include <array>

namespace rocm_dmabuf::test {
namespace {

std::string output_of_sample(const std::string &name,
                             const std::string &launcher = "",
                             const std::string &options = "")
{
    setenv("SAMPLES", own_program().c_str(), 1);
    const std::string command =
        "ROCM_DMABUF_TEST_VERBOSE=1 " + launcher +
        " \"$SAMPLES\" --gtest_also_run_disabled_tests --gtest_color=no "
        "--gtest_filter=DISABLED_sample." +
        name + " " + options + " 2>&1";
    const std::unique_ptr<FILE, int (*)(FILE *)> pipe(
        popen(command.c_str(), "r"), pclose);
    std::string text;
    for (std::array<char, 4096> line{};
         std::fgets(line.data(), line.size(), pipe.get()) != nullptr;) {
        text += line.data();
    }
    return text;
}

/// The last verdict is the sample's own; its ranks may have printed theirs.
testing::AssertionResult ends_as(const std::string &verdict,
                                 const std::string &output,
                                 const std::string &cause)
{
    const std::string summary = output.substr(output.rfind("[==========]"));
    const bool right = count_lines(summary, verdict + " +\\] 1 test") == 1 &&
                       count_lines(output, cause) != 0;
    return right ? testing::AssertionSuccess()
                 : testing::AssertionFailure() << output;
}

TEST(DISABLED_sample, skip_strands_the_other_rank)
{
    job().ranks(2).run([](rank &self) {
        if (self.index() == 0) {
            skip_job("the reason");
        }
        self.barrier();
    });
}

TEST(DISABLED_sample, skip_by_googletest)
{
    job().run([](rank &) { GTEST_SKIP() << "the reason"; });
}

TEST(skip, is_reported_with_its_reason)
{
    for (const char *sample :
         {"skip_strands_the_other_rank", "skip_by_googletest"}) {
        EXPECT_TRUE(ends_as("SKIPPED", output_of_sample(sample), "the reason"));
    }
}

void skip_beside(void (*fault)())
{
    job().ranks(2).run([&](rank &self) {
        if (self.index() == 0) {
            skip_job("the reason");
        }
        self.await_exit(0);
        fault();
        self.barrier();
    });
}

TEST(DISABLED_sample, skip_and_crash)
{
    skip_beside([] { raise(SIGKILL); });
}

TEST(DISABLED_sample, skip_and_failure_elsewhere)
{
    skip_beside([] { ADD_FAILURE() << "the fault"; });
}

TEST(DISABLED_sample, failure_and_then_skip)
{
    job().run([](rank &) {
        ADD_FAILURE() << "the fault";
        skip_job("the reason");
    });
}

TEST(skip, hides_no_crash_and_no_failed_expectation)
{
    EXPECT_TRUE(ends_as("FAILED", output_of_sample("skip_and_crash"),
                        "rank 1 ended with status 0x9"));
    for (const char *sample :
         {"skip_and_failure_elsewhere", "failure_and_then_skip"}) {
        EXPECT_TRUE(ends_as("FAILED", output_of_sample(sample), "the fault"));
    }
}

TEST(DISABLED_sample, rank_leaves_early)
{
    job().ranks(2).run([](rank &self) {
        if (self.index() == 0) {
            self.barrier();
        }
    });
}

TEST(DISABLED_sample, rank_outlives_its_end)
{
    job().aborts(0).run([](rank &) {});
}

TEST(DISABLED_sample, only_another_rank_aborts)
{
    job().ranks(2).aborts(1).run([](rank &self) {
        if (self.index() == 0) {
            std::abort();
        }
        self.await_exit(0);
    });
}

TEST(rank, that_aborts_as_planned_may_be_reported_after_its_peer)
{
    job().ranks(2).aborts(1).run([](rank &self) {
        if (self.index() == 1) {
            self.await_exit(0);
        }
        std::abort();
    });
}

TEST(rank, that_ends_otherwise_than_planned_fails_the_job)
{
    EXPECT_TRUE(ends_as("FAILED", output_of_sample("rank_leaves_early"),
                        "rank 1 has ended"));
    EXPECT_TRUE(ends_as("FAILED", output_of_sample("rank_outlives_its_end"),
                        "rank 0 ended with status 0"));
    EXPECT_TRUE(ends_as("FAILED", output_of_sample("only_another_rank_aborts"),
                        "rank 1 ended with status 0"));
}

TEST(DISABLED_sample, two_jobs)
{
    job().run([](rank &) { std::puts("the first body"); });
    job().run([](rank &) { std::puts("the second body"); });
}

TEST(job, runs_its_body_in_every_repetition)
{
    const std::string output =
        output_of_sample("two_jobs", "", "--gtest_repeat=3");
    EXPECT_EQ(count_lines(output, "the first body"), 3) << output;
    EXPECT_EQ(count_lines(output, "the second body"), 3) << output;
}

TEST(DISABLED_sample, job_is_not_reached_again)
{
    if (std::getenv("IN_THE_JOB") == nullptr) {
        job().env("IN_THE_JOB", "1").run([](rank &) {});
    }
}

TEST(job, fails_if_its_body_never_runs)
{
    EXPECT_TRUE(ends_as("FAILED", output_of_sample("job_is_not_reached_again"),
                        "did not get to its job"));
}

TEST(DISABLED_sample, allows_every_message)
{
    job().may_log("UCX").run([](rank &) {});
}

TEST(DISABLED_sample, allows_the_source_of_a_message)
{
    job().may_log("harness_test|foreseen$").run([](rank &) {
        ucs_log(UCS_LOG_LEVEL_WARN, "this is foreseen");
        ucs_log(UCS_LOG_LEVEL_WARN, "this is a surprise");
    });
}

TEST(log, is_matched_by_the_text_of_each_message)
{
    EXPECT_TRUE(ends_as("FAILED", output_of_sample("allows_every_message"),
                        "would accept every message"));
    EXPECT_TRUE(ends_as("FAILED",
                        output_of_sample("allows_the_source_of_a_message"),
                        "unexpected message: .*a surprise"));
}

TEST(DISABLED_sample, reads_a_counter_of_the_simulator)
{
    job().run([](rank &) { EXPECT_EQ(machine_counter("gpu.exports"), 0U); });
}

TEST(DISABLED_sample, leaks_vram)
{
    job().run([](rank &self) {
        const leak_check nothing_left(self);
        pool_memory(64 * MiB).release();
    });
}

TEST(DISABLED_sample, takes_another_route)
{
    job().ranks(2).quick_start().run([](rank &self) {
        link both(self);
        both.transfer(operation::get, pool_memory(MiB), 0, MiB, route::dmabuf);
    });
}

// With the simulator outside the test program, the harness takes it for a GPU.
TEST(on_hardware, a_check_uses_real_figures_or_skips)
{
    const std::string launcher =
        on_hardware() ? "" : "ROCM_DMABUF_TEST_HARDWARE=1 '" SIMULATOR "' --";
    EXPECT_TRUE(
        ends_as("SKIPPED",
                output_of_sample("reads_a_counter_of_the_simulator", launcher),
                "needs the simulator's counter gpu.exports"));
    EXPECT_TRUE(ends_as("FAILED", output_of_sample("leaks_vram", launcher),
                        "vram_in_use"));
    EXPECT_TRUE(ends_as("FAILED",
                        output_of_sample("takes_another_route", launcher),
                        "did not go by dmabuf: staged 0, rocm_ipc 1048576"));
}

} // namespace
} // namespace rocm_dmabuf::test
