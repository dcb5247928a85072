// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "fake_root.h"
#include "path/survey.h"
#include "path/verbs_table.h"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <array>
#include <cstdio>
#include <thread>

namespace rocm_dmabuf::path {
namespace {

/// While it lives, opening a file fails with EMFILE.
class no_descriptors {
public:
    no_descriptors()
    {
        ::getrlimit(RLIMIT_NOFILE, &saved_);
        const rlimit none = {0, saved_.rlim_max};
        ::setrlimit(RLIMIT_NOFILE, &none);
    }
    no_descriptors(const no_descriptors &) = delete;
    no_descriptors &operator=(const no_descriptors &) = delete;
    ~no_descriptors() { ::setrlimit(RLIMIT_NOFILE, &saved_); }

private:
    rlimit saved_{};
};

using testing::IsSubstring;

answer answer_of(char letter)
{
    return letter == 'y'   ? answer::yes
           : letter == 'n' ? answer::no
                           : answer::unknown;
}

/// One letter (y, n or ?) for each of: ROCr exports, NIC accepts, NIC pins,
/// a space, P2PDMA, move notification, pins in VRAM, a space, peermem. Then
/// perhaps a space, the trial, and whether dma-buf and peermem count twice.
evidence evidence_of(std::string letters)
{
    letters += " ?nn";
    const auto at = [&](size_t position, const char *detail) {
        return finding{answer_of(letters.at(position)), detail};
    };
    return {"nic0",
            letters.at(0) == 'y',
            {at(1, "<nic>"), at(2, "<pins>")},
            {at(4, "<p2pdma>"),
             at(5, "<move>"),
             {"", at(6, "<vram>"), at(11, "<twice>"), at(12, "<twice>")}},
            at(8, "<peermem>"),
            at(10, "<trial>")};
}

TEST(choose, follows_the_table)
{
    // The paths for try, yes and no. A star is a warning about dma-buf, a
    // dollar one about the double count, and a plus says that dma-buf serves
    // what peermem cannot.
    const std::pair<const char *, const char *> table[] = {
        {"yyn yyy y", "dma-buf dma-buf peermem"},
        {"yyn yyy n", "dma-buf dma-buf staging"},
        {"yyn ??? n", "dma-buf dma-buf staging"},
        {"yyn y?y ?", "dma-buf dma-buf staging"},
        {"yyn nyy y", "peermem dma-buf* peermem"},
        {"yyn nyy n", "staging dma-buf* staging"},
        {"yyn yny y", "peermem dma-buf* peermem"},
        {"yyn yyn n", "dma-buf dma-buf staging"},
        {"yy? yyn n", "dma-buf dma-buf staging"},
        {"yyy yy? n", "dma-buf dma-buf staging"},
        {"yyy yyy n", "dma-buf dma-buf staging"},
        {"yyy yyn y", "peermem dma-buf* peermem"},
        {"yyy ??n n", "staging dma-buf* staging"},
        {"ynn yyy y", "peermem peermem peermem"},
        {"ynn yyy n", "staging staging staging"},
        {"y?n yyy y", "peermem peermem peermem"},
        {"y?n yyy ?", "staging staging staging"},
        {"nyn yyy y", "peermem peermem peermem"},
        {"nyn yyy n", "staging staging staging"},
        {"yyn ??? y nnn", "peermem dma-buf* peermem"},
        {"yyn ??? n nnn", "staging dma-buf* staging"},
        {"yyn ynn n ynn", "dma-buf dma-buf staging"},
        {"yyn ??? y ?nn", "dma-buf dma-buf peermem"},
        {"yyy yy? y ynn", "dma-buf dma-buf peermem"},
        {"yyy yy? y ?nn", "peermem+ dma-buf peermem"},
        {"yyy yyy y ?yn", "peermem+ dma-buf$ peermem"},
        {"yyy yyy n ?yn", "dma-buf$ dma-buf$ staging"},
        {"yyy yyy y ?yy", "dma-buf$ dma-buf$ peermem$"},
        {"yyy yyy y ???", "dma-buf$ dma-buf$ peermem"},
        {"yyn yyy y ?yy", "dma-buf dma-buf peermem$"},
        {"yyn yny y yyn", "peermem+ dma-buf$ peermem"},
    };
    for (const auto &[letters, expected] : table) {
        std::string paths;
        for (const mode wanted : {mode::try_first, mode::yes, mode::no}) {
            const decision made = choose(wanted, evidence_of(letters));
            const bool staged = made.chosen == route::staging;
            paths += std::string(" ") + name_of(made.chosen) +
                     (!staged && !made.warning.empty() ? "*" : "") +
                     (made.cost().empty() ? "" : "$") +
                     (made.dmabuf_stands_in ? "+" : "");
            EXPECT_TRUE(!staged || !made.warning.empty()) << letters;
            evidence with_peermem = evidence_of(letters);
            with_peermem.peermem.value = answer::yes;
            EXPECT_EQ(dmabuf_wins(wanted, evidence_of(letters)),
                      choose(wanted, with_peermem).chosen == route::dmabuf);
        }
        EXPECT_EQ(paths.substr(1), expected) << letters;
    }
}

TEST(choose, finds_nothing_to_evict_or_count_on_an_apu)
{
    evidence facts = evidence_of("yyy nnn y ?yn");
    facts.only_apus = true;
    const decision made = choose(mode::try_first, facts);
    EXPECT_EQ(made.chosen, route::dmabuf);
    EXPECT_EQ(made.warning + made.cost().cause, "");
}

TEST(choose, staging_warning_names_both_missing_pieces_and_their_remedies)
{
    const decision made = choose(mode::try_first, evidence_of("yyy nnn n"));
    for (const char *part :
         {"nic0", "<p2pdma>", "<move>", "<pins>", "<vram>", "<peermem>",
          "CONFIG_PCI_P2PDMA=y", "CONFIG_DMABUF_MOVE_NOTIFY=y", "Linux 6.15",
          "amdgpu-dkms"}) {
        EXPECT_PRED_FORMAT2(IsSubstring, part, made.warning);
    }
    EXPECT_EQ(made.warning.find('\n'), std::string::npos);
}

TEST(choose, reason_gives_the_deciding_evidence)
{
    const auto reason = [](mode wanted, const char *letters) {
        return choose(wanted, evidence_of(letters)).reason;
    };
    EXPECT_PRED_FORMAT2(IsSubstring, "unknown (<trial>)",
                        reason(mode::try_first, "yyn ??? n"));
    EXPECT_PRED_FORMAT2(IsSubstring, "out of VRAM: <p2pdma>",
                        reason(mode::try_first, "yyn nyy y"));
    EXPECT_PRED_FORMAT2(IsSubstring, "because <nic>",
                        reason(mode::yes, "ynn yyy y"));
    EXPECT_PRED_FORMAT2(IsSubstring, "because ROCr cannot export",
                        reason(mode::try_first, "nyn yyy y"));
    EXPECT_PRED_FORMAT2(IsSubstring, "because UCX_ROCM_COPY_DMABUF=no",
                        reason(mode::no, "yyn yyy y"));
}

/// A NIC behind the verbs table. Each error is an errno; 0 is success.
struct fake_nic {
    ibv_device device{};
    ibv_context context{};
    ibv_pd pd{};
    ibv_mr region{};
    int open_error = 0;
    int dmabuf_error = EBADF;
    int peermem_error = EFAULT;
    int dmabuf_probes = 0;
    int peermem_trials = 0;
};

class survey_test : public testing::Test {
protected:
    survey_test()
    {
        nics_ = {};
        add_nic(0, "nic0", "mlx5_core");
        add_nic(1, "nic1", "bnxt_en");
        write_config("CONFIG_PCI_P2PDMA=y\nCONFIG_DMABUF_MOVE_NOTIFY=y\n");
    }

    void TearDown() override { EXPECT_EQ(open_handles_, 0); }

    void add_nic(int index, const std::string &name, const std::string &driver)
    {
        ibv_device &device = nics_.at(index).device;
        const std::string folder = "/sys/class/infiniband/" + name;
        std::snprintf(device.name, sizeof(device.name), "%s", name.c_str());
        std::snprintf(device.ibdev_path, sizeof(device.ibdev_path), "%s",
                      root_.place(folder).c_str());
        if (!driver.empty()) {
            std::filesystem::create_symlink(
                "../../drivers/" + driver,
                root_.place(folder + "/device/driver"));
        }
    }

    void write_config(const char *text)
    {
        root_.write("/boot/config-6.12.1", text);
    }

    decision decide(const char *nic_name, mode wanted = mode::try_first)
    {
        return survey_.decide(nic_name, wanted, deciding_gpu::nearest);
    }

    route path_to(const char *nic_name, mode wanted = mode::try_first)
    {
        return decide(nic_name, wanted).chosen;
    }

    static fake_nic &nic_of(const ibv_device *device)
    {
        return nics_[device == &nics_[0].device ? 0 : 1];
    }

    template <typename object>
    static object *hand_out(object &handle, int error)
    {
        errno = error;
        open_handles_ += error == 0 ? 1 : 0;
        return error == 0 ? &handle : nullptr;
    }

    template <typename object>
    static int take_back(object *)
    {
        --open_handles_;
        return 0;
    }

    static verbs_table fake_verbs()
    {
        verbs_table verbs;
        verbs.get_device_list = [](int *count) {
            *count = 2;
            return new ibv_device *[2] { &nics_[0].device, &nics_[1].device };
        };
        verbs.free_device_list = [](ibv_device **list) { delete[] list; };
        verbs.open_device = [](ibv_device *device) {
            nic_of(device).context.device = device;
            return hand_out(nic_of(device).context, nic_of(device).open_error);
        };
        verbs.alloc_pd = [](ibv_context *context) {
            nic_of(context->device).pd.context = context;
            return hand_out(nic_of(context->device).pd, 0);
        };
        verbs.reg_mr = [](ibv_pd *pd, void *, size_t, int) {
            fake_nic &nic = nic_of(pd->context->device);
            ++nic.peermem_trials;
            return hand_out(nic.region, nic.peermem_error);
        };
        verbs.reg_dmabuf_mr = [](ibv_pd *pd, uint64_t, size_t, uint64_t, int fd,
                                 int) {
            EXPECT_EQ(fd, -1);
            fake_nic &nic = nic_of(pd->context->device);
            ++nic.dmabuf_probes;
            return hand_out(nic.region, nic.dmabuf_error);
        };
        verbs.close_device = take_back;
        verbs.dealloc_pd = take_back;
        verbs.dereg_mr = take_back;
        return verbs;
    }

    static inline std::array<fake_nic, 2> nics_;
    static inline int open_handles_ = 0;

    test::fake_root root_;
    verbs_table verbs_ = fake_verbs();
    bool vram_free_ = true;
    int kernel_visits_ = 0;
    int verbs_visits_ = 0;
    survey survey_{{true,
                    [this](const auto &use) {
                        if (vram_free_) {
                            use(&vram_free_, sizeof(vram_free_));
                        }
                        return vram_free_;
                    },
                    {},
                    {}},
                   [this] {
                       ++kernel_visits_;
                       return kernel_location{root_.path(), "6.12.1"};
                   },
                   [this] {
                       ++verbs_visits_;
                       return verbs_;
                   }};
};

TEST_F(survey_test, construction_reads_nothing)
{
    EXPECT_EQ(kernel_visits_, 0);
    EXPECT_EQ(verbs_visits_, 0);
}

TEST_F(survey_test, dmabuf_is_probed_once_and_peermem_never)
{
    std::array<std::thread, 4> threads;
    for (std::thread &thread : threads) {
        thread =
            std::thread([&] { EXPECT_EQ(path_to("nic0"), route::dmabuf); });
    }
    for (std::thread &thread : threads) {
        thread.join();
    }
    EXPECT_EQ(kernel_visits_, 1);
    EXPECT_EQ(nics_[0].dmabuf_probes, 1);
    EXPECT_EQ(nics_[0].peermem_trials, 0);
    EXPECT_EQ(nics_[1].dmabuf_probes, 0);
}

TEST_F(survey_test, mode_no_asks_nothing_about_dmabuf)
{
    EXPECT_EQ(path_to("nic1", mode::no), route::staging);
    EXPECT_EQ(path_to("nic1", mode::no), route::staging);
    EXPECT_EQ(kernel_visits_, 0);
    EXPECT_EQ(nics_[1].dmabuf_probes, 0);
    EXPECT_EQ(nics_[1].peermem_trials, 1);
}

TEST_F(survey_test, nic_without_dmabuf_makes_the_kernels_options_irrelevant)
{
    nics_[1].dmabuf_error = EOPNOTSUPP;
    nics_[1].peermem_error = 0;
    EXPECT_EQ(path_to("nic1"), route::peermem);
    EXPECT_EQ(kernel_visits_, 1); // for amdgpu's version alone
    EXPECT_EQ(path_to("nic0"), route::dmabuf);
}

TEST_F(survey_test, pinning_driver_avoids_dmabuf_on_an_old_amdgpu)
{
    EXPECT_EQ(path_to("nic0"), route::dmabuf);
    EXPECT_PRED_FORMAT2(IsSubstring, "bnxt_re pins", decide("nic1").warning);
}

TEST_F(survey_test, driver_is_told_by_sysfs_before_the_name)
{
    add_nic(0, "mlx5_9", "ice");
    add_nic(1, "ionic_0", "");
    const nic_list listed = survey_.nics();
    ASSERT_EQ(listed.nics.size(), 2U);
    EXPECT_EQ(listed.nics[0].driver, "irdma");
    EXPECT_EQ(listed.nics[1].driver, "ionic");

    add_nic(1, "rxe0", "");
    EXPECT_EQ(survey_.abilities("rxe0").pins.value, answer::unknown);
}

TEST_F(survey_test, without_p2pdma_peermem_wins_and_says_why)
{
    write_config("# CONFIG_PCI_P2PDMA is not set\n");
    root_.write("/sys/kernel/mm/memory_peers/amdkfd/version", "1.0\n");
    const decision made = decide("nic0");
    EXPECT_EQ(made.chosen, route::peermem);
    EXPECT_PRED_FORMAT2(IsSubstring, "CONFIG_PCI_P2PDMA is not set in /boot",
                        made.reason);
    EXPECT_EQ(nics_[0].peermem_trials, 0);
}

TEST_F(survey_test, peer_client_does_not_vouch_for_every_driver)
{
    root_.write("/sys/kernel/mm/memory_peers/amdkfd/version", "1.0\n");
    add_nic(1, "rxe0", "");
    EXPECT_FALSE(survey_.peermem_works("rxe0"));
}

TEST_F(survey_test, passing_failures_of_the_trial_are_not_remembered)
{
    vram_free_ = false;
    EXPECT_FALSE(survey_.peermem_works("nic0"));
    vram_free_ = true;
    nics_[0].peermem_error = ENOMEM;
    EXPECT_FALSE(survey_.peermem_works("nic0"));
    nics_[0].peermem_error = 0;
    EXPECT_TRUE(survey_.peermem_works("nic0"));
    EXPECT_TRUE(survey_.peermem_works("nic0"));
    EXPECT_EQ(nics_[0].peermem_trials, 2);
}

TEST_F(survey_test, passing_failures_of_the_probe_are_not_remembered)
{
    nics_[0].open_error = EMFILE;
    EXPECT_PRED_FORMAT2(IsSubstring, "EMFILE", decide("nic0").warning);
    nics_[0].open_error = 0;
    nics_[0].dmabuf_error = ENOMEM;
    EXPECT_EQ(path_to("nic0"), route::staging);
    nics_[0].dmabuf_error = EBADF;
    EXPECT_EQ(path_to("nic0"), route::dmabuf);
}

TEST_F(survey_test, kernel_is_read_again_after_running_out_of_descriptors)
{
    // UBSan needs descriptors to check an object that it has not yet seen, so
    // the fixture is left out, and the message is prepared first.
    const std::string cause = describe_errno(EMFILE);
    const kernel_location kernel = {root_.path(), "6.12.1"};
    survey machine(
        {}, [&kernel] { return kernel_location(kernel); }, fake_verbs);
    finding starved;
    {
        const no_descriptors limit;
        starved = machine.kernel().p2pdma;
    }
    EXPECT_PRED_FORMAT2(IsSubstring, cause, starved.detail);
    EXPECT_EQ(machine.kernel().p2pdma.value, answer::yes);
}

TEST_F(survey_test, missing_pieces_of_rdma_core_are_named)
{
    const auto reason = [&](const char *nic_name) {
        return decide(nic_name).reason;
    };
    EXPECT_PRED_FORMAT2(IsSubstring, "does not list nic7", reason("nic7"));
    verbs_.reg_dmabuf_mr = nullptr;
    EXPECT_PRED_FORMAT2(IsSubstring, "lacks ibv_reg_dmabuf_mr", reason("nic0"));
    verbs_ = {};
    verbs_.problem = "<no library>";
    EXPECT_PRED_FORMAT2(IsSubstring, "<no library>", reason("nic1"));
    EXPECT_EQ(survey_.nics().problem, "<no library>");
}

TEST(load_verbs, binds_the_versions_that_the_header_declares)
{
    const verbs_table verbs = load_verbs();
    ASSERT_EQ(verbs.problem, "");
    EXPECT_NE(verbs.reg_dmabuf_mr, nullptr);

    // libibverbs also exports a version 1.0 of these, with other structures.
    Dl_info origin{};
    ASSERT_NE(dladdr(reinterpret_cast<void *>(verbs.reg_mr), &origin), 0);
    void *library = dlopen(origin.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    ASSERT_NE(library, nullptr);
    EXPECT_EQ(reinterpret_cast<void *>(verbs.reg_mr),
              dlvsym(library, "ibv_reg_mr", "IBVERBS_1.1"));
    dlclose(library);
}

} // namespace
} // namespace rocm_dmabuf::path
