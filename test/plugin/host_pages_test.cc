// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Host pages that a GPU copies to or from keep their attributes.

#include "support/job.h"
#include "support/ucp_link.h"

namespace rocm_dmabuf::test {
namespace {

constexpr size_t size = 4 * MiB;

std::vector<uint64_t> attributes_of(const memory &pages)
{
    std::vector<hsa_amd_svm_attribute_pair_t> asked{
        {HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, 0}};
    for (const device &gpu : gpu_devices()) {
        asked.push_back({HSA_AMD_SVM_ATTRIB_ACCESS_QUERY, gpu.agent.handle});
    }
    require(hsa_amd_svm_attributes_get(pages.at(size / 2), 4 * KiB,
                                       asked.data(), asked.size()),
            "ask for attributes");
    std::vector<uint64_t> answers;
    for (const hsa_amd_svm_attribute_pair_t &each : asked) {
        answers.insert(answers.end(), {each.attribute, each.value});
    }
    return answers;
}

enum class pages { ordinary, registered, managed };

void copy_to_and_from(link &both, pages kind)
{
    if (both.self.index() == 1) {
        both.transfer_all(pool_memory(size, gpu_count() - 1), 0, size,
                          std::nullopt);
        return;
    }
    const host_memory mine(size, kind == pages::managed
                                     ? host_memory::managed
                                     : host_memory::ordinary);
    if (kind == pages::registered) {
        hsa_agent_t gpu = gpu_agent(0);
        void *alias = nullptr;
        require(hsa_amd_memory_lock(mine.at(), size, &gpu, 1, &alias), "lock");
    }
    const std::vector<uint64_t> before = attributes_of(mine);
    both.transfer_all(mine, 0, size, std::nullopt);
    EXPECT_EQ(attributes_of(mine), before);
    EXPECT_EQ(plugin_counter("ipc_bytes"), 3 * size);
    if (kind == pages::ordinary) {
        EXPECT_EQ(plugin_counter("engine_commands"), 3U) << "it was bounced";
    }
}

TEST(host_pages, keep_their_attributes)
{
    for (const pages kind :
         {pages::ordinary, pages::registered, pages::managed}) {
        job()
            .ranks(2)
            .quick_start()
            .machine({"--svm", "--nics=0"})
            .run([&](rank &self) {
                link both(self);
                copy_to_and_from(both, kind);
            });
    }
}

TEST(host_pages, arrive_though_rocr_will_not_tell_their_attributes)
{
    job()
        .ranks(2)
        .quick_start()
        .machine({"--svm", "--nics=0", "--fault=hsa_amd_svm_attributes_get"})
        .run([](rank &self) {
            link both(self);
            if (self.index() == 1) {
                copy_to_and_from(both, pages::managed);
                return;
            }
            both.transfer_all(host_memory(size, host_memory::managed), 0, size,
                              std::nullopt);
            EXPECT_EQ(plugin_counter("ipc_bytes"), 3 * size);
        });
}

TEST(host_pages, that_a_gpu_may_use_already_need_no_pin_and_no_bounce)
{
    job()
        .ranks(2)
        .quick_start()
        .view(gpu_view::same)
        .machine({"--svm", "--nics=0"})
        .run([](rank &self) {
            link both(self);
            copy_to_and_from(both, pages::managed);
            EXPECT_EQ(plugin_counter("engine_commands"),
                      self.index() == 0 ? 3U : 0U);
        });
}

} // namespace
} // namespace rocm_dmabuf::test
