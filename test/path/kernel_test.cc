// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "fake_root.h"
#include "path/kernel.h"

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

namespace rocm_dmabuf::path {
namespace {

namespace fs = std::filesystem;
using testing::IsSubstring;

constexpr const char *capable = "CONFIG_PCI=y\n"
                                "CONFIG_PCI_P2PDMA=y\n"
                                "CONFIG_DMABUF_MOVE_NOTIFY=y\n";
constexpr const char *incapable = "# CONFIG_PCI_P2PDMA is not set\n"
                                  "# CONFIG_DMABUF_MOVE_NOTIFY is not set\n";
constexpr const char *boot_config = "/boot/config-6.12.1";

class kernel_files : public testing::Test {
protected:
    kernel_evidence read(const std::string &release = "6.12.1") const
    {
        return read_kernel({root_.path(), release}).facts;
    }

    /// "P2PDMA MOVE_NOTIFY", as in "yes unknown".
    std::string answers(const std::string &release = "6.12.1") const
    {
        const kernel_evidence facts = read(release);
        return name_of(facts.p2pdma.value) + std::string(" ") +
               name_of(facts.move_notify.value);
    }

    void write_gzip(const std::string &file, const std::string &content) const
    {
        gzFile stream = gzopen(root_.place(file).c_str(), "wb1");
        ASSERT_NE(stream, nullptr);
        gzwrite(stream, content.data(), content.size());
        ASSERT_EQ(gzclose(stream), Z_OK);
    }

    void write_symbols(std::initializer_list<const char *> names) const
    {
        std::string text = "0000000000000000 T _stext\n";
        for (const char *name : names) {
            text += std::string("0000000000000000 T ") + name + "\n";
        }
        root_.write("/proc/kallsyms", text);
    }

    test::fake_root root_;
};

TEST_F(kernel_files, nothing_at_all_is_unknown)
{
    EXPECT_EQ(answers(), "unknown unknown");
    EXPECT_TRUE(read_kernel({root_.path(), "6.12.1"}).settled);
}

TEST_F(kernel_files, config_is_found_wherever_distributions_keep_it)
{
    for (const char *file :
         {"/proc/config.gz", boot_config, "/usr/lib/modules/6.12.1/config",
          "/lib/modules/6.12.1/config", "/usr/lib/ostree-boot/config-6.12.1",
          "/usr/lib/kernel/config-6.12.1", "/lib/modules/6.12.1/build/.config",
          "/usr/src/linux-headers-6.12.1/.config",
          "/usr/src/kernels/6.12.1/.config", "/usr/src/linux-6.12.1/.config"}) {
        root_.write(file, capable);
        EXPECT_EQ(answers(), "yes yes") << file;
        EXPECT_EQ(read().p2pdma.detail,
                  std::string("CONFIG_PCI_P2PDMA=y in ") + file);
        fs::remove(root_.place(file));
    }
}

TEST_F(kernel_files, config_of_another_release_is_ignored)
{
    root_.write("/boot/config-6.1.0", incapable);
    EXPECT_EQ(answers(), "unknown unknown");
}

TEST_F(kernel_files, gzipped_config_of_the_running_kernel_outranks_boot)
{
    write_gzip("/proc/config.gz", capable);
    root_.write(boot_config, incapable);
    EXPECT_EQ(answers(), "yes yes");
}

TEST_F(kernel_files, config_lines_give_the_right_answer_or_unknown)
{
    const std::string padding(100000, 'x');
    const std::pair<std::string, const char *> cases[] = {
        {capable, "yes yes"},
        {incapable, "no no"},
        {"", "unknown unknown"},
        {"CONFIG_PCI_P2PDMA=n\n", "no unknown"},
        {"CONFIG_PCI_P2PDMA=y", "yes unknown"},
        {"CONFIG_PCI_P2PDMA=", "unknown unknown"},
        {"# CONFIG_PCI_P2PDMA is not", "unknown unknown"},
        {"CONFIG_PCI_P2PDMA=y\r\nCONFIG_DMABUF_MOVE_NOTIFY=y\r\n", "yes yes"},
        {"# CONFIG_PCI_P2PDMA is not set\r\n", "no unknown"},
        {"CONFIG_PCI_P2PDMA=y\rCONFIG_DMABUF_MOVE_NOTIFY=y\r", "yes yes"},
        {"\xef\xbb\xbf"
         "CONFIG_PCI_P2PDMA=y \t\n",
         "yes unknown"},
        {"# CONFIG_PCI_P2PDMA=y\n#CONFIG_DMABUF_MOVE_NOTIFY=y\n",
         "unknown unknown"},
        {"CONFIG_PCI_P2PDMA_DEBUG=y\nNO_CONFIG_PCI_P2PDMA=y\n",
         "unknown unknown"},
        {"CONFIG_CMDLINE=\"CONFIG_PCI_P2PDMA=y\"\n", "unknown unknown"},
        {std::string(capable) + incapable, "no no"},
        {padding + "CONFIG_PCI_P2PDMA=y\nCONFIG_DMABUF_MOVE_NOTIFY=y\n",
         "unknown yes"},
        {std::string("\0\xff\n", 3) + capable, "yes yes"},
    };
    for (const auto &[text, expected] : cases) {
        root_.write(boot_config, text);
        EXPECT_EQ(answers(), expected) << text.substr(0, 80);
        write_gzip(boot_config, text);
        EXPECT_EQ(answers(), expected) << "gzipped: " << text.substr(0, 80);
    }
}

TEST_F(kernel_files, option_is_found_across_read_boundaries)
{
    for (size_t before = 65536 - 64; before <= 65536; ++before) {
        root_.write(boot_config, std::string(before, '\n') + capable);
        ASSERT_EQ(answers(), "yes yes") << before;
    }
}

TEST_F(kernel_files, gzip_cut_anywhere_is_unknown)
{
    write_gzip("/proc/config.gz", capable);
    const std::string file = root_.place("/proc/config.gz");
    // With fewer bytes zlib 1.3.2 does not take it for gzip.
    for (size_t size = fs::file_size(file) - 1; size > 3; --size) {
        fs::resize_file(file, size);
        ASSERT_EQ(answers(), "unknown unknown") << size;
    }
    EXPECT_PRED_FORMAT2(IsSubstring, "/proc/config.gz: damaged or truncated",
                        read().p2pdma.detail);
}

TEST_F(kernel_files, bad_config_gives_way_to_the_next)
{
    root_.write("/proc/config.gz", "\x1f\x8b\x08 not really gzip data");
    root_.write(boot_config, "CONFIG_PCI_P2PDMA=y\nCONFIG_DMABUF_MO");
    root_.write("/usr/lib/modules/6.12.1/config", capable);
    EXPECT_EQ(answers(), "yes yes");
}

TEST_F(kernel_files, huge_config_is_unknown)
{
    root_.write(boot_config, capable);
    fs::resize_file(root_.place(boot_config), 4ULL << 30);
    EXPECT_PRED_FORMAT2(IsSubstring, "too large", read().p2pdma.detail);

    write_gzip(boot_config, capable + std::string(9 << 20, 'x'));
    EXPECT_PRED_FORMAT2(IsSubstring, "too large", read().p2pdma.detail);
    EXPECT_EQ(answers(), "unknown unknown");
}

TEST_F(kernel_files, fifo_folder_and_device_are_not_read)
{
    ASSERT_EQ(::mkfifo(root_.place(boot_config).c_str(), 0600), 0);
    fs::create_directory(root_.place("/proc/config.gz"));
    fs::create_symlink("/dev/zero", root_.place("/proc/kallsyms"));
    EXPECT_EQ(answers(), "unknown unknown");
    EXPECT_PRED_FORMAT2(IsSubstring, "/proc/kallsyms: not a regular file",
                        read().p2pdma.detail);
}

TEST_F(kernel_files, unreadable_config_is_unknown_and_named)
{
    // Unlike a file without permissions, a loop also stops root.
    fs::create_symlink("config-6.12.1", root_.place(boot_config));
    EXPECT_EQ(answers(), "unknown unknown");
    EXPECT_PRED_FORMAT2(IsSubstring, "/boot/config-6.12.1: Too many levels",
                        read().p2pdma.detail);
}

TEST_F(kernel_files, kallsyms_knows_the_old_and_the_new_name)
{
    write_symbols({"pci_p2pdma_distance_many", "dma_buf_move_notify"});
    EXPECT_EQ(answers(), "yes unknown");
    write_symbols({"dma_buf_invalidate_mappings", "pci_p2pdma_add_resource"});
    EXPECT_EQ(answers(), "yes yes");
    write_symbols({"pci_p2pdma_distance_many\t[module]"});
    EXPECT_EQ(answers(), "yes unknown");
}

TEST_F(kernel_files, kallsyms_is_matched_by_whole_symbol)
{
    write_symbols({"dma_pci_p2pdma_supported", "__pfx_pci_p2pdma_distance_many",
                   "dma_buf_invalidate_mappings_x", "dma_buf_move_notify"});
    EXPECT_EQ(answers(), "no unknown");
}

TEST_F(kernel_files, emptied_kallsyms_proves_no_absence)
{
    write_symbols({});
    EXPECT_EQ(answers(), "unknown unknown");
    root_.write("/proc/kallsyms", "0\n0 \n0 T\n0 T \n");
    EXPECT_EQ(answers(), "unknown unknown");
}

TEST_F(kernel_files, config_outranks_kallsyms)
{
    write_symbols({"pci_p2pdma_distance_many", "dma_buf_invalidate_mappings"});
    root_.write(boot_config, incapable);
    EXPECT_EQ(answers(), "no no");
    root_.write(boot_config, "CONFIG_PCI_P2PDMA=y\n");
    EXPECT_EQ(answers(), "yes unknown") << "kallsyms must not have been read";
}

TEST_F(kernel_files, linux_7_2_needs_no_move_notify_option)
{
    root_.write("/usr/lib/modules/7.2.13/config", "CONFIG_PCI_P2PDMA=y\n");
    EXPECT_EQ(answers("7.2.13"), "yes yes");
}

TEST_F(kernel_files, release_tells_where_amdgpu_pins)
{
    const std::pair<const char *, answer> cases[] = {
        {"5.15.0-91-generic", answer::no},
        {"6.8.0", answer::no},
        {"6.12.117+deb13-amd64", answer::no},
        {"6.14.0-27-generic", answer::unknown},
        {"6.15.0", answer::yes},
        {"10.0", answer::yes},
        {"5.14.0-570.el9.x86_64", answer::unknown},
        {"6.4.0-150600.23.7-default", answer::unknown},
        {"", answer::unknown},
        {"6", answer::unknown},
        {"99999999999.1", answer::unknown},
    };
    for (const auto &[release, expected] : cases) {
        EXPECT_EQ(read(release).amdgpu.pins_in_vram.value, expected) << release;
    }
    root_.write("/sys/module/amdgpu/version", "6.10.5\n");
    EXPECT_EQ(read("6.8.0").amdgpu.pins_in_vram.value, answer::unknown);
}

TEST_F(kernel_files, in_tree_double_count_follows_the_release)
{
    const std::pair<const char *, answer> cases[] = {
        {"6.8.0-60-generic", answer::no},
        {"6.9", answer::yes},
        {"6.18.62", answer::yes},
        {"6.18.63", answer::no},
        {"6.19.0", answer::yes},
        {"7.2.13+deb14", answer::yes},
        {"7.3.3", answer::yes},
        {"7.3.4", answer::no},
        {"7.4.0-rc1", answer::no},
        {"5.14.0-570.el9", answer::unknown},
        {"", answer::unknown}};
    for (const auto &[release, expected] : cases) {
        EXPECT_EQ(read(release).amdgpu.dmabuf_counts_twice.value, expected)
            << release;
    }
}

TEST_F(kernel_files, dkms_version_outranks_the_release)
{
    // Whether it pins in VRAM, and counts dma-buf's and peermem's pins twice.
    const std::pair<const char *, const char *> cases[] = {
        {"6.10.5\n", "unknown unknown unknown"},
        {"6.14.14\n", "yes yes no"},
        {" 6.16.13\r\n", "yes yes no"},
        {"6.18.4", "yes yes yes"},
        {"6.19.14.31400100\n", "yes yes yes"},
        {"6.19.14.31400101\n", "yes no no"},
        {"7.1.9.31600000\n", "yes yes yes"},
        {"7.2.0.0\n", "yes unknown unknown"},
        {"", "unknown unknown unknown"},
        {"latest\n", "unknown unknown unknown"},
        {"7.\n", "unknown unknown unknown"}};
    for (const auto &[text, expected] : cases) {
        root_.write("/sys/module/amdgpu/version", text);
        const amdgpu_evidence facts = read("7.4.0").amdgpu;
        EXPECT_EQ(name_of(facts.pins_in_vram.value) + std::string(" ") +
                      name_of(facts.dmabuf_counts_twice.value) + " " +
                      name_of(facts.peermem_counts_twice.value),
                  expected)
            << text;
    }
}

TEST_F(kernel_files, peermem_client_is_found_in_three_places)
{
    const kernel_location kernel = {root_.path(), "6.8.0"};
    write_symbols({"ib_register_peer_memory_client\t[ib_uverbs]"});
    root_.write("/dev/kfd", "");
    root_.write("/sys/kernel/mm/memory_peers/nv_mem/version", "1.0\n");
    EXPECT_EQ(find_peermem_client(kernel), std::nullopt);

    for (const char *file : {"/sys/memory_peers/amdkfd/version",
                             "/sys/kernel/memory_peers/amdkfd/version",
                             "/sys/kernel/mm/memory_peers/amdkfd/version"}) {
        root_.write(file, "1.0\n");
        EXPECT_EQ(find_peermem_client(kernel), file);
    }
}

} // namespace
} // namespace rocm_dmabuf::path
