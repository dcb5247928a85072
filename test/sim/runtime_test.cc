// SPDX-License-Identifier: BSD-3-Clause
// What is laid over ROCr: faults, call counts and the models of ROCm 7.
#include "config.h"

#include "gpu.h"
#include "support/rocr_release.h"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <csignal>

namespace rocm_dmabuf::test {
namespace {

constexpr int reserved_type = 5;
constexpr int vmm_type = 6;
constexpr size_t mapped_size = 4 * page;

/// One character for each try: '+' if it worked.
std::string try_exports(const void *memory, int tries)
{
    std::string results;
    for (int i = 0; i < tries; ++i) {
        results += export_dmabuf(memory).valid() ? '+' : '-';
    }
    return results;
}

hsa_status_t query(const void *pointer, hsa_amd_pointer_info_t &info)
{
    info.size = sizeof(info);
    return hsa_amd_pointer_info(pointer, &info, nullptr, nullptr, nullptr);
}

hsa_amd_pointer_info_t info_of(const void *pointer)
{
    hsa_amd_pointer_info_t info{};
    check(query(pointer, info));
    return info;
}

bool can_retain(void *address)
{
    vmm_handle handle{};
    return hsa_amd_vmem_retain_alloc_handle(&handle, address) ==
           HSA_STATUS_SUCCESS;
}

/// A mapping with a hole after it, and an import of the same memory.
struct vmm_scene {
    runtime rocr;
    uint64_t gpu = rocr.gpus[1].id.handle;
    char *own = reserve(2 * mapped_size);
    vmm_handle imported_handle{};
    char *imported = nullptr;

    vmm_scene()
    {
        const vmm_handle handle = rocr.gpus[1].create_handle(mapped_size);
        check(hsa_amd_vmem_map(own, mapped_size, 0, handle, 0));
        int fd = -1;
        check(hsa_amd_vmem_export_shareable_handle(&fd, handle, 0));
        imported_handle = import_handle(unique_fd(fd));
        imported = map_handle(imported_handle, mapped_size);
    }
};

/// The tests of the model take the real thing instead where it is installed,
/// which shows that the two agree.
words like_rocr_1_21()
{
    return rocr_is_1_21_or_later() ? words{} : words{"--runtime-model=rocm7"};
}

void expect_crash(const std::function<void(const vmm_scene &)> &query)
{
    if (!is_rerun()) {
        const outcome result = rerun_on(like_rocr_1_21());
        EXPECT_EQ(result.status, signal_status_base + SIGSEGV) << result.output;
        return;
    }
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    // A sanitizer would take the signal.
    signal(SIGSEGV, SIG_DFL);
    const vmm_scene scene;
    check(scene.rocr.gpus[1].grant(scene.imported, mapped_size));
    query(scene);
}

TEST(sim_topology, gives_each_gpu_two_levels_of_cache)
{
    on_machine({}, [] {
        using sizes = std::array<uint32_t, 4>;
        const runtime rocr;
        for (const agent &gpu : rocr.gpus) {
            const auto levels = gpu.info<sizes>(HSA_AGENT_INFO_CACHE_SIZE);
            EXPECT_GT(levels[0], 0U);
            EXPECT_GT(levels[1], levels[0]);
        }
    });
}

TEST(sim_faults, skip_and_count_calls)
{
    on_machine({"--fault=export:skip=2:count=2:errno=EMFILE"}, [] {
        char *memory = runtime().gpus[0].allocate(page);
        EXPECT_EQ(try_exports(memory, 3), "++-");
        EXPECT_EQ(errno, EMFILE);
        EXPECT_EQ(try_exports(memory, 3), "-++");
        EXPECT_EQ(counter("faults.injected"), 2U);
        EXPECT_EQ(counter("gpu.exports"), 4U);
    });
}

TEST(sim_faults, repeat_for_one_seed)
{
    on_machine({}, [] {
        char *memory = runtime().gpus[0].allocate(page);
        const auto with_seed = [&](const std::string &seed) {
            clear_faults();
            arm("export:rate=0.25:seed=" + seed);
            return try_exports(memory, 400);
        };
        const std::string results = with_seed("1");
        EXPECT_NEAR(std::count(results.begin(), results.end(), '-'), 100, 30);
        EXPECT_EQ(with_seed("1"), results);
        EXPECT_NE(with_seed("2"), results);
    });
}

TEST(sim_faults, refuse_an_import)
{
    on_machine({"--fault=import:count=1"}, [] {
        runtime rocr;
        const unique_fd dmabuf = export_dmabuf(rocr.gpus[0].allocate(page));
        const auto import = [&] {
            void *mapped = nullptr;
            size_t size = 0;
            return hsa_amd_interop_map_buffer(1, &rocr.gpus[0].id, dmabuf.get(),
                                              0, &size, &mapped, nullptr,
                                              nullptr);
        };
        EXPECT_NE(import(), HSA_STATUS_SUCCESS);
        check(import());
    });
}

TEST(sim_faults, fail_a_whole_copy_on_either_engine)
{
    on_machine({}, [] {
        const runtime rocr;
        const agent &gpu = rocr.gpus[0];
        const std::pair<const agent *, char *> sources[] = {
            {&rocr.cpus[0], rocr.allocate_host(whole_buffer)},
            {&gpu, gpu.allocate(whole_buffer)}};
        for (const auto &[owner, from] : sources) {
            char *to = gpu.allocate(whole_buffer);
            std::fill_n(from, whole_buffer, 'x');
            arm("copy:count=1:min-size=8M");
            EXPECT_TRUE(copies().start(to, gpu, from, *owner, 1).wait());
            EXPECT_FALSE(
                copies().start(to, gpu, from, *owner, whole_buffer).wait());
            EXPECT_EQ(std::count(to, to + whole_buffer, 'x'), 1);
            EXPECT_TRUE(
                copies().start(to, gpu, from, *owner, whole_buffer).wait());
        }
    });
}

TEST(sim_faults, reach_functions_found_with_dlsym)
{
    on_machine({"--fault=hsa_amd_pointer_info:skip=1:count=1"}, [] {
        const runtime rocr;
        auto *function = reinterpret_cast<decltype(&hsa_amd_pointer_info)>(
            dlsym(dlopen("libhsa-runtime64.so.1", RTLD_NOW),
                  "hsa_amd_pointer_info"));
        hsa_amd_pointer_info_t info{};
        info.size = sizeof(info);
        for (const hsa_status_t expected :
             {HSA_STATUS_SUCCESS, HSA_STATUS_ERROR_OUT_OF_RESOURCES,
              HSA_STATUS_SUCCESS}) {
            EXPECT_EQ(function(&info, &info, nullptr, nullptr, nullptr),
                      expected);
        }
    });
}

TEST(sim_faults, can_be_armed_in_a_running_program)
{
    on_machine({"--fault=hsa_init:count=1"}, [] {
        EXPECT_NE(hsa_init(), HSA_STATUS_SUCCESS);
        const runtime rocr;
        hsa_amd_pointer_info_t info{};
        arm("hsa_amd_pointer_info:errno=EINVAL");
        EXPECT_EQ(query(&info, info), HSA_STATUS_ERROR_INVALID_ARGUMENT);
        clear_faults();
        check(query(&info, info));
    });
}

TEST(sim_control, refuses_bad_arguments)
{
    on_machine({}, [] {
        auto *fault =
            control<decltype(rocm_dmabuf_sim_fault)>("rocm_dmabuf_sim_fault");
        auto *read = control<decltype(rocm_dmabuf_sim_counter)>(
            "rocm_dmabuf_sim_counter");
        uint64_t value = 0;
        EXPECT_EQ(fault("export:count=many"), EINVAL);
        EXPECT_EQ(fault(nullptr), EINVAL);
        EXPECT_EQ(read("gpu2.copies", &value), ENOENT);
        EXPECT_EQ(read("calls.hsa_init", &value), ENOENT);
        EXPECT_EQ(read(nullptr, &value), EINVAL);
    });
}

TEST(sim_control, counts_calls_across_a_restart_of_rocr)
{
    on_machine({"--trace-calls", "--runtime-model=rocm7"}, [] {
        for (uint64_t round = 1; round <= 2; ++round) {
            check(hsa_init());
            info_of(&round);
            check(hsa_shut_down());
            EXPECT_EQ(counter("calls.hsa_amd_pointer_info"), round);
        }
        EXPECT_EQ(counter("calls.hsa_amd_vmem_map"), 0U);
    });
}

TEST(sim_models, rocm7_describes_vmm_from_the_queried_pointer)
{
    on_machine(like_rocr_1_21(), [] {
        const vmm_scene scene;
        char *interior = scene.own + page;
        const auto mapped = info_of(interior);
        EXPECT_EQ(mapped.type, vmm_type);
        EXPECT_EQ(mapped.agentBaseAddress, interior);
        EXPECT_EQ(mapped.sizeInBytes, mapped_size);
        EXPECT_EQ(mapped.agentOwner.handle, scene.gpu);
        EXPECT_TRUE(can_retain(scene.own));
        EXPECT_FALSE(can_retain(interior));
        EXPECT_FALSE(export_dmabuf(scene.own).valid());

        const auto hole = info_of(scene.own + mapped_size);
        EXPECT_EQ(hole.type, reserved_type);
        EXPECT_EQ(hole.agentBaseAddress, nullptr);
        EXPECT_EQ(hole.hostBaseAddress, scene.own);
        EXPECT_EQ(hole.sizeInBytes, 2 * mapped_size);

        check(hsa_amd_vmem_unmap(scene.own, mapped_size));
        EXPECT_EQ(info_of(interior).type, reserved_type);
        check(hsa_amd_vmem_address_free(scene.own, 2 * mapped_size));
        EXPECT_EQ(info_of(interior).type, HSA_EXT_POINTER_TYPE_UNKNOWN);
        EXPECT_EQ(info_of(scene.rocr.gpus[0].allocate(page)).type,
                  HSA_EXT_POINTER_TYPE_HSA);
    });
}

TEST(sim_models, rocm7_knows_little_of_an_import)
{
    on_machine(like_rocr_1_21(), [] {
        const vmm_scene scene;
        hsa_amd_memory_pool_t pool{1};
        hsa_amd_memory_type_t type{};
        check(hsa_amd_vmem_get_alloc_properties_from_handle(
            scene.imported_handle, &pool, &type));
        EXPECT_EQ(pool.handle, 0U);
        int fd = -1;
        EXPECT_EQ(
            hsa_amd_vmem_export_shareable_handle(&fd, scene.imported_handle, 0),
            HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS);
    });
}

TEST(sim_models, rocm7_crashes_when_asked_about_an_import)
{
    expect_crash([](const vmm_scene &scene) { info_of(scene.imported); });
}

TEST(sim_models, rocm7_crashes_when_it_copies_an_import_within_one_gpu)
{
    expect_crash([](const vmm_scene &scene) {
        const agent &gpu = scene.rocr.gpus[1];
        copies().start(gpu.allocate(page), gpu, scene.imported, gpu, 1).wait();
    });
}

TEST(sim_models, rocm7_crashes_in_a_blocking_copy_of_an_import)
{
    expect_crash([](const vmm_scene &scene) {
        hsa_memory_copy(scene.rocr.allocate_host(page), scene.imported, 1);
    });
}

TEST(sim_models, patched_rocm7_gives_whole_answers)
{
    on_machine({"--runtime-model=rocm7-patched"}, [] {
        const vmm_scene scene;
        char *interior = scene.own + page;
        EXPECT_EQ(info_of(interior).agentBaseAddress, scene.own);
        EXPECT_EQ(info_of(scene.imported).agentOwner.handle, scene.gpu);
        EXPECT_TRUE(can_retain(interior));

        int fd = -1;
        uint64_t offset = 0;
        check(hsa_amd_portable_export_dmabuf(interior, page, &fd, &offset));
        EXPECT_EQ(offset, page);
        EXPECT_EQ(lseek(unique_fd(fd).get(), 0, SEEK_END), off_t{mapped_size});
        EXPECT_FALSE(export_dmabuf(interior, mapped_size).valid());
    });
}

} // namespace
} // namespace rocm_dmabuf::test
