// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/config_file.h"

#include <gtest/gtest.h>

#include <sstream>

namespace rocm_dmabuf::info {
namespace {

words remedies_for(const std::string &text,
                   const words &known = {"UCX_TLS", "UCX_ROCM_COPY_DMABUF",
                                         "UCX_ROCM_IPC_LAT", "UCX_PLUGIN_PATH"})
{
    std::istringstream lines(text);
    words found;
    for (const idle_line &each : find_idle_lines("ucx.conf", lines, known)) {
        found.push_back(std::to_string(each.number) + ": " + each.remedy);
    }
    return found;
}

TEST(config_file, passes_what_ucx_reads_and_what_is_not_ours)
{
    EXPECT_EQ(remedies_for("\xef\xbb\xbfUCX_ROCM_COPY_DMABUF = no\r\n"
                           "# export UCX_ROCM_COPY_DMABUF=no\n"
                           "  ; ucx_rocm_ipc_lat=1us\n"
                           "[ROCM_ nodes]\n"
                           "  UCX_ROCM_IPC_LAT: 1us\n"
                           "MPI_UCX_ROCM_COPY_DMABUF=no\n"
                           "export ucx_tls=rocm_copy\n"
                           "UCX_CUDA_COPY_DMABUF=no\n"
                           "=\n"),
              words{});
}

TEST(config_file, gives_the_spelling_that_would_work)
{
    for (const char *line :
         {"export UCX_ROCM_COPY_DMABUF=no", "ucx_rocm_copy_dmabuf=no",
          "UCX_ROCM_COPY_DMABUFF=no", "UCX_RCOM_COPY_DMABUF=no",
          "UCX_ROCM_COPY_DMA_BUF=no", "UCX_ROCM_COPY_DMABUF no",
          "\"UCX_ROCM_COPY_DMABUF=no\"", "setenv UCX_ROCM_COPY_DMABUF no",
          "Export\tucx_rocm_copy_dmabf=no"}) {
        EXPECT_EQ(remedies_for(line),
                  words{"1: start the line with UCX_ROCM_COPY_DMABUF="})
            << line;
    }
    EXPECT_EQ(remedies_for("\nUCX_RCOM_IPC_LAT=1us"),
              words{"2: start the line with UCX_ROCM_IPC_LAT="});
}

TEST(config_file, names_a_line_that_is_indented_or_far_from_any_setting)
{
    const words found = remedies_for("UCX_TLS=rc\n\n UCX_ROCM_IPC_LAT=1us\n"
                                     "UCX_ROCM_DMABUF=n\n");
    ASSERT_EQ(found.size(), 2U);
    EXPECT_TRUE(starts_with(found[0], "3: do not indent"));
    EXPECT_TRUE(starts_with(found[1], "4: correct its name"));
}

TEST(config_file, knows_that_ucx_cannot_read_utf_16)
{
    std::string wide = "\xff\xfe";
    for (const char each :
         std::string("UCX_TLS=rc\r\nUCX_ROCM_IPC_LAT=1us\r\n")) {
        wide += {each, '\0'};
    }
    EXPECT_EQ(remedies_for(wide),
              words{"2: save the file as UTF-8, since UCX cannot read UTF-16"});
}

TEST(config_file, judges_only_the_form_while_the_plugin_is_not_loaded)
{
    EXPECT_EQ(
        remedies_for("UCX_ROCM_IPC_LAT=1us\nexport UCX_PLUGIN_PATH=/opt\n", {}),
        words{"2: start the line with UCX_PLUGIN_PATH="});
}

} // namespace
} // namespace rocm_dmabuf::info
