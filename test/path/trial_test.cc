// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// The trial, on a machine whose figures the test writes.

#include "fake_root.h"
#include "path/memory_use.h"
#include "path/vram_trial.h"
#include "util/error.h"

#include <gtest/gtest.h>

namespace rocm_dmabuf::path {
namespace {

using testing::IsSubstring;

const std::string gpu_folder = "/sys/bus/pci/devices/gpu0";

std::string client(const std::string &vram, const std::string &gtt)
{
    return "pos:\t0\ndrm-driver:\tamdgpu\ndrm-memory-vram:\t" + vram +
           "\ndrm-memory-gtt: \t" + gtt + "\n";
}

TEST(client_memory, is_read_under_either_name_and_in_any_unit)
{
    const test::fake_root root;
    root.write("/proc/self/fdinfo/3", client("8 KiB", "4096"));
    root.write("/proc/self/fdinfo/5", "drm-driver:\tamdgpu\n"
                                      "drm-resident-vram:\t2 MiB\n"
                                      "drm-resident-gtt:\t0\n");
    EXPECT_EQ(read_client_memory(root.path(), 3).value().vram, 8 << 10);
    EXPECT_EQ(read_client_memory(root.path(), 3).value().host, 4096);
    EXPECT_EQ(read_client_memory(root.path(), 5).value().vram, 2 << 20);
}

TEST(memory_figures, that_cannot_be_understood_are_no_figures)
{
    const test::fake_root root;
    EXPECT_FALSE(read_client_memory(root.path(), 3).has_value());
    EXPECT_FALSE(read_gpu_memory(root.path(), "gpu0").has_value());
    root.write(gpu_folder + "/mem_info_gtt_used", "0\n");
    for (const char *bad : {"", " ", "KiB", "-4", "1.5 KiB", "12 kB", "0x10",
                            "18446744073709551615", "99999999999999999999999",
                            "9007199254740992 MiB", "\xff\xfe"}) {
        root.write("/proc/self/fdinfo/3", client(bad, "0 KiB"));
        root.write(gpu_folder + "/mem_info_vram_used", bad);
        EXPECT_FALSE(read_client_memory(root.path(), 3).has_value()) << bad;
        EXPECT_FALSE(read_gpu_memory(root.path(), "gpu0").has_value()) << bad;
    }
}

class vram_trial : public testing::Test {
protected:
    vram_trial()
    {
        runtime_.with_scratch = [this](const auto &, size_t size,
                                       const auto &use) {
            const memory_use before = use_;
            on_allocate_(size);
            use({4, 3});
            change(before.vram - use_.vram, before.host - use_.host);
        };
        change(0, 0);
    }

    bool change(int64_t vram, int64_t host)
    {
        use_.vram += vram;
        use_.host += host;
        root_.write(gpu_folder + "/mem_info_vram_used",
                    std::to_string(use_.vram) + "\n");
        root_.write(gpu_folder + "/mem_info_gtt_used",
                    std::to_string(use_.host) + "\n");
        return true;
    }

    finding run()
    {
        const auto attach = [this](int, size_t size) {
            ++registrations_;
            if (!on_register_(size)) {
                throw errno_error("ibv_reg_dmabuf_mr", EIO);
            }
            return nullptr;
        };
        return try_attaching(runtime_, "gpu0", attach, root_.path());
    }

    test::fake_root root_;
    memory_use use_{1 << 30, 1 << 30};
    std::function<void(int64_t)> on_allocate_ = [this](int64_t size) {
        const int64_t page_table = 4096;
        change(size + page_table, 0);
    };
    std::function<bool(int64_t)> on_register_ = [](int64_t) { return true; };
    int registrations_ = 0;
    gpu_runtime runtime_;
};

TEST_F(vram_trial, says_yes_if_the_buffer_stays)
{
    EXPECT_EQ(run().value, answer::yes);
}

TEST_F(vram_trial, says_no_as_soon_as_the_buffer_shows_in_host_memory)
{
    on_register_ = [this](int64_t size) { return change(0, size); };
    EXPECT_EQ(run().value, answer::no);
    EXPECT_EQ(registrations_, 1);
}

TEST_F(vram_trial, does_not_count_if_the_buffer_never_showed)
{
    on_allocate_ = [](int64_t) {};
    const finding result = run();
    EXPECT_EQ(result.value, answer::unknown);
    EXPECT_PRED_FORMAT2(IsSubstring, "showed in neither", result.detail);
    EXPECT_EQ(registrations_, 0);
}

TEST_F(vram_trial, takes_sysfs_if_the_buffer_does_not_show_in_fdinfo)
{
    root_.write("/proc/self/fdinfo/3", client("0 KiB", "0 KiB"));
    on_register_ = [this](int64_t size) { return change(-size, size); };
    EXPECT_EQ(run().value, answer::no);
}

TEST_F(vram_trial, is_not_fooled_by_one_move_that_another_job_hides)
{
    on_register_ = [this](int64_t size) {
        return registrations_ == 1 || change(-size, size);
    };
    EXPECT_EQ(run().value, answer::no);
}

TEST_F(vram_trial, is_unknown_while_other_jobs_keep_disturbing_it)
{
    on_register_ = [this](int64_t) { return change(64 << 20, 0); };
    EXPECT_EQ(run().value, answer::unknown);
}

TEST_F(vram_trial, is_unknown_if_the_figures_vanish)
{
    on_register_ = [this](int64_t) {
        root_.write(gpu_folder + "/mem_info_gtt_used", "");
        return true;
    };
    EXPECT_EQ(run().value, answer::unknown);
}

TEST_F(vram_trial, is_unknown_if_the_nic_refuses)
{
    on_register_ = [](int64_t) { return false; };
    const finding result = run();
    EXPECT_EQ(result.value, answer::unknown);
    EXPECT_PRED_FORMAT2(IsSubstring, "ibv_reg_dmabuf_mr: Input", result.detail);
}

TEST_F(vram_trial, takes_one_registration_where_fdinfo_has_figures)
{
    on_allocate_ = [this](int64_t size) {
        root_.write("/proc/self/fdinfo/3", client(std::to_string(size), "0"));
    };
    EXPECT_EQ(run().value, answer::yes);
    EXPECT_EQ(registrations_, 1);
}

} // namespace
} // namespace rocm_dmabuf::path
