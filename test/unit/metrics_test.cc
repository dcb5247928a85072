// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "metrics/exposition.h"
#include "metrics/text_file.h"
#include "path/fake_root.h"
#include "support/shell.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <atomic>
#include <set>
#include <thread>

namespace rocm_dmabuf::metrics {
namespace {

namespace fs = std::filesystem;

const char *const own_id = "0123456789abcdef";
const char *const own_name = "rocm_dmabuf_0123456789abcdef.prom";

std::string awkward_exposition()
{
    figures now;
    now.counters[static_cast<size_t>(counter::staged_bytes)] = UINT64_MAX;
    now.nics["nic\"0"] = {path::route::peermem, {1, 2}, {3, 4}};
    return exposition({own_id, "7", "host", "a\\b\"}\nx 1\xff\u00e9", ""}, now);
}

std::set<std::string> names_in(const test::fake_root &folder)
{
    std::set<std::string> names;
    for (const auto &entry : fs::directory_iterator(folder.path())) {
        names.insert(entry.path().filename());
    }
    return names;
}

TEST(exposition, keeps_text_inside_its_label)
{
    const std::string text = awkward_exposition();
    for (
        const char *part :
        {"program=\"a\\\\b\\\"}\\nx 1\ufffd\u00e9\"",
         R"(path="staging"} 18446744073709551615)",
         R"(registrations_total{process="0123456789abcdef",nic="nic\"0",path="peermem"} 3)",
         R"(registered_bytes{process="0123456789abcdef",nic="nic\"0",path="dma-buf"} 2)"}) {
        EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text);
    }
}

TEST(exposition, passes_promtool)
{
    if (!test::has_program("promtool")) {
        GTEST_SKIP() << "promtool is not installed";
    }
    const test::fake_root folder;
    folder.write("/text", awkward_exposition());
    const test::shell_outcome check = test::run_shell(
        "promtool check metrics 2>&1 <'" + folder.path() + "/text'");
    EXPECT_EQ(check.status, 0);
    EXPECT_EQ(check.output, "");
}

TEST(text_file, is_whole_whenever_another_thread_reads_it)
{
    const test::fake_root folder;
    text_file file(folder.path(), own_id);
    const std::string texts[] = {std::string(70000, 'a'), "b"};
    file.replace(texts[0]);
    std::atomic<bool> done{false};
    std::thread reader([&] {
        while (!done) {
            const std::string seen =
                test::content_of(folder.path() + "/" + own_name);
            ASSERT_TRUE(seen == texts[0] || seen == texts[1]) << seen.size();
            file.remove_abandoned();
        }
    });
    for (int round = 0; round < 500; ++round) {
        file.replace(texts[round % 2]);
    }
    done = true;
    reader.join();
}

TEST(text_file, is_for_all_to_read_and_goes_with_its_writer)
{
    const test::fake_root folder;
    {
        const mode_t before = umask(077);
        text_file file(folder.path(), own_id);
        file.replace("text");
        umask(before);
        EXPECT_EQ(fs::status(folder.path() + "/" + own_name).permissions(),
                  fs::perms{0644});
    }
    EXPECT_TRUE(names_in(folder).empty());
}

TEST(text_file, removes_only_what_a_dead_process_left)
{
    const test::fake_root folder;
    text_file living(folder.path(), own_id);
    living.replace("text");
    for (const char *name : {"/rocm_dmabuf_ffffffffffffffff.prom",
                             "/rocm_dmabuf_ffffffffffffffff.prom.new",
                             "/rocm_dmabuf_verdict.prom", "/apt.prom"}) {
        folder.write(name, "text");
    }
    text_file(folder.path(), "1111111111111111").remove_abandoned();
    EXPECT_EQ(names_in(folder),
              (std::set<std::string>{"apt.prom", own_name,
                                     "rocm_dmabuf_verdict.prom"}));
}

} // namespace
} // namespace rocm_dmabuf::metrics
