// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Fails each ROCr and verbs call that the plugin makes, one at a time. Every
// operation must then give the right bytes or an error, and later ones work.

#include "reliability/faults.h"
#include "rocm/runtime/api.h"
#include "support/job.h"
#include "support/uct_link.h"

#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <set>

namespace rocm_dmabuf::test {
namespace {

// These cannot fail, or the plugin only passes the application's call on.
const std::set<std::string> left_out{
    "hsa_signal_load_scacquire", "hsa_signal_silent_store_screlease",
    "hsa_signal_store_screlease", "hsa_memory_allocate", "hsa_memory_free",
    "hsa_amd_ipc_memory_attach", "hsa_amd_ipc_memory_detach",
    "hsa_amd_interop_map_buffer", "hsa_amd_interop_unmap_buffer",
    "hsa_amd_vmem_handle_create", "hsa_amd_vmem_map", "hsa_amd_vmem_unmap",
    "hsa_amd_vmem_set_access", "hsa_amd_vmem_import_shareable_handle",
    "hsa_executable_freeze", "hsa_system_get_major_extension_table",
    // Only the tools call them.
    "hsa_memory_copy", "hsa_amd_vmem_address_reserve",
    // Only on the way out of another failure.
    "hsa_shut_down", "hsa_status_string",
    // They need other machines, and have tests of their own.
    "hsa_amd_svm_attributes_get", "hsa_amd_ipc_memory_create",
    // The tests of batches have ROCr refuse it.
    "hsa_amd_memory_async_copy_rect",
    // It has a test of its own, since the test's own start would take it.
    "hsa_init"};

strings swept_functions()
{
#define NAME_OF(function) #function,
    strings names{ROCR_FUNCTIONS(NAME_OF)};
    names.erase(std::remove_if(names.begin(), names.end(),
                               [](const std::string &name) {
                                   return left_out.count(name) != 0;
                               }),
                names.end());
    return names;
}

/// Counts a function's calls in chosen steps, and fails one of them if asked.
class single_fault {
public:
    single_fault(std::string function, std::optional<uint64_t> failing_call)
        : function(std::move(function)), failing_call(failing_call)
    {
    }

    void during(const std::function<void()> &step)
    {
        const std::string counter = "calls." + function;
        const uint64_t before = process_counter(counter);
        if (failing_call && *failing_call >= calls_) {
            inject_fault(function + ":count=1:skip=" +
                         std::to_string(*failing_call - calls_));
        }
        step();
        clear_faults();
        calls_ += process_counter(counter) - before;
    }

    uint64_t calls() const { return calls_; }
    bool has_come() const { return failing_call && *failing_call < calls_; }

    const std::string function;
    const std::optional<uint64_t> failing_call;

private:
    uint64_t calls_ = 0;
};

/// Uses every part of the plugin, with a fault armed only while it does.
class workload {
public:
    explicit workload(single_fault &fault) : fault_(fault)
    {
        imported_->map_imported(0, MiB, vmm_memory(MiB).export_handle(0).get());
    }

    void run()
    {
        fault_.during([] { find_component("rocm_dmabuf"); });
        const domain copying;
        const domain sharing("rocm_dmabuf_ipc");
        query(copying);
        allocate(copying);
        copy(copying);
        share(sharing);
        check_signals();
    }

private:
    template <typename Move>
    void attempt(const memory &from, const memory &to, size_t length, Move move)
    {
        from.fill(0, length, ++seed_);
        ucs_status_t status = UCS_OK;
        fault_.during([&] { status = move(); });
        if (status != UCS_OK) {
            EXPECT_TRUE(fault_.has_come());
            EXPECT_EQ(move(), UCS_OK) << "the failure was remembered";
        }
        EXPECT_TRUE(to.holds(0, length, seed_));
    }

    void query(const domain &md)
    {
        for (const memory *each : std::initializer_list<const memory *>{
                 &first_, &second_, &mapped_}) {
            each->fill(8 * KiB, KiB, ++seed_);
            query_answer answer{};
            fault_.during([&] { answer = md.query(each->at(8 * KiB), KiB); });
            // Anything else would have UCP take it for host memory.
            ASSERT_EQ(answer.status, UCS_OK);
            EXPECT_EQ(answer.base_address, each->at());
            EXPECT_TRUE(answer.fd.valid()
                            ? dmabuf_holds(answer.fd.get(),
                                           answer.dmabuf_offset, KiB, seed_)
                            : testing::AssertionResult(fault_.has_come()));
        }
    }

    void allocate(const domain &md)
    {
        fault_.during([&] {
            uct_allocated_memory_t made{};
            if (md.allocate(MiB, UCS_SYS_DEVICE_ID_UNKNOWN, made) == UCS_OK) {
                EXPECT_EQ(md.describe(made.address).alloc_length, MiB);
                EXPECT_EQ(uct_mem_free(&made), UCS_OK);
            }
        });
    }

    std::unique_ptr<transport> open(const domain &md, const char *name)
    {
        std::unique_ptr<transport> opened;
        fault_.during([&] { opened = std::make_unique<transport>(md, name); });
        return opened->status() == UCS_OK
                   ? std::move(opened)
                   : std::make_unique<transport>(md, name);
    }

    void copy(const domain &md)
    {
        std::unique_ptr<transport> local = open(md, "rocm_copy");
        local->connect(local->address());
        const auto put = [&](const memory &from, const memory &to,
                             size_t length) {
            attempt(from, to, length, [&] {
                completion done;
                const ucs_status_t status = local->start(
                    operation::put, from.at(), length, to.at(), 0, &done);
                return status == UCS_INPROGRESS ? local->wait(done) : status;
            });
        };
        put(host_, first_, MiB);
        put(mapped_, host_, MiB);
        put(first_, second_, MiB);
        put(*imported_, first_, MiB);
        attempt(host_, second_, KiB, [&] {
            // UCP would abort on a failure here.
            EXPECT_EQ(
                uct_ep_put_short(local->ep(), host_.at(), KiB,
                                 reinterpret_cast<uintptr_t>(second_.at()), 0),
                UCS_OK);
            return UCS_OK;
        });
        // Only the second has a signal that interrupts.
        for (int i = 0; i < 2; ++i) {
            attempt(first_, mapped_, MiB / 2,
                    [&] { return sleep_through_a_copy(*local); });
        }
        fault_.during([&] { local.reset(); });
    }

    ucs_status_t sleep_through_a_copy(const transport &local)
    {
        completion done;
        hold_engines(true);
        const ucs_status_t status = local.start(
            operation::put, first_.at(), MiB / 2, mapped_.at(), 0, &done);
        const ucs_status_t armed =
            uct_iface_event_arm(local.iface(), UCT_EVENT_SEND_COMP);
        hold_engines(false);
        if (status == UCS_INPROGRESS && armed == UCS_OK) {
            pollfd event{-1, POLLIN, 0};
            uct_iface_event_fd_get(local.iface(), &event.fd);
            poll(&event, 1, -1);
        }
        return status == UCS_INPROGRESS ? local.wait(done) : status;
    }

    void share(const domain &md)
    {
        const transport exporter(md, "rocm_ipc");
        std::unique_ptr<transport> importer = open(md, "rocm_ipc");
        for (const memory *lent :
             std::initializer_list<const memory *>{&second_, &mapped_}) {
            const registration registered(md, *lent);
            const unpacked_key key(md, registered.pack());
            importer->connect(exporter.address());
            attempt(*lent, first_, MiB, [&] {
                return importer->run(operation::get, first_.at(), MiB,
                                     lent->at(), key.get());
            });
            fault_.during([&] { importer->disconnect(); });
        }
    }

    /// The leak checker cannot tell the plugin's signals from ROCr's own.
    void check_signals() const
    {
        const uint64_t refused = fault_.function == "hsa_amd_signal_create"
                                     ? process_counter("faults.injected")
                                     : 0;
        EXPECT_EQ(process_counter("calls.hsa_amd_signal_create") - refused,
                  process_counter("calls.hsa_signal_destroy"));
    }

    single_fault &fault_;
    uint64_t seed_ = 0;
    // These exist before the plugin starts, which makes it ask ROCr most.
    const pool_memory first_{2 * MiB, 0};
    const pool_memory second_{2 * MiB, 1};
    const vmm_memory mapped_{MiB};
    const std::unique_ptr<vmm_memory> imported_ = vmm_memory::reserve(MiB);
    const host_memory host_{MiB};
};

/// Runs `body` in a fresh process, and returns its exit status.
int in_child(const std::function<int()> &body)
{
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
        const int result = body();
        std::fflush(nullptr);
        _exit(testing::Test::HasFailure() ? 255 : result);
    }
    int status = 0;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 255;
}

// The whole sweep of ROCr takes minutes, so by default it takes each function's
// first, middle and last call.
bool is_sampled(int call, int calls)
{
    return std::getenv("ROCM_DMABUF_TEST_EXHAUSTIVE") != nullptr || call == 0 ||
           call == calls / 2 || call == calls - 1;
}

/// Runs `work` with no fault, and then once for each call that is chosen.
void sweep(const std::string &function,
           const std::function<bool(int call, int calls)> &is_chosen,
           const std::function<void(single_fault &)> &work)
{
    const int calls = in_child([&] {
        single_fault none(function, std::nullopt);
        work(none);
        // The search for a mapping's end makes hundreds of like calls.
        return std::min<int>(none.calls(), 254);
    });
    ASSERT_NE(calls, 255);
    ASSERT_GT(calls, 0) << "the workload does not reach that call";
    for (int call = 0; call < calls; ++call) {
        // The plugin asks ROCr about each area of the address space, and their
        // number differs between runs. So a late call may not come in this one.
        const auto fails_once_if_it_comes = [&] {
            single_fault fault(function, call);
            work(fault);
            EXPECT_TRUE(fault.has_come() || call != 0);
            return 0;
        };
        if (is_chosen(call, calls)) {
            EXPECT_EQ(in_child(fails_once_if_it_comes), 0) << "call " << call;
        }
    }
    std::printf("%s: %d calls\n", function.c_str(), calls);
}

class rocr_failure : public testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(of, rocr_failure, testing::ValuesIn(swept_functions()),
                         [](const auto &info) { return info.param; });

TEST_P(rocr_failure, gives_an_error_or_a_fallback)
{
    job()
        .machine({"--trace-calls", "--bar=small", "--nics=0"})
        // Only that model and the real 1.21 need this call.
        .runtime_model(GetParam() == "hsa_amd_memory_async_copy_on_engine"
                           ? "rocm7"
                           : "none")
        .may_log("rocm_dmabuf: .*(cannot|failed)|failed to allocate")
        .quick_start()
        .timeout(900)
        .run([](rank &) {
            sweep(GetParam(), is_sampled, [](single_fault &fault) {
                workload(fault).run();
                EXPECT_EQ(process_counter("faults.injected"),
                          fault.has_come() ? 1 : 0);
            });
        });
}

TEST(rocr_start, that_fails_gives_one_message_when_it_is_needed)
{
    job()
        .machine({"--fault=hsa_init"})
        .logs("rocm_dmabuf: mem_alloc: cannot start ROCr", 1)
        .may_log("failed to allocate")
        .run([](rank &) {
            uct_allocated_memory_t made{};
            EXPECT_NE(domain().allocate(MiB, UCS_SYS_DEVICE_ID_UNKNOWN, made),
                      UCS_OK);
        });
}

class verbs_failure : public testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(of, verbs_failure,
                         testing::Values("ibv_get_device_list",
                                         "ibv_open_device", "ibv_alloc_pd",
                                         "ibv_reg_dmabuf_mr", "ibv_reg_mr",
                                         "ibv_dereg_mr", "ibv_dealloc_pd",
                                         "ibv_close_device"),
                         [](const auto &info) { return info.param; });

constexpr size_t put_size = 4 * MiB;

/// Bytes by dma-buf, by peermem and by staging. Each end of a transfer counts.
using paths = std::array<uint64_t, 3>;

paths bytes_so_far()
{
    return {machine_counter("nic.bytes.dmabuf"),
            machine_counter("nic.bytes.peermem"),
            plugin_counter("staged_bytes")};
}

// Within one worker, rocm_copy would take the put.
paths put_between_workers(const context &ucp, const memory &from,
                          const mapping &source, const memory &to,
                          const mapping &target)
{
    from.fill(1);
    to.fill(2);
    worker local(ucp);
    const worker remote(ucp);
    ucp_ep_h ep = local.connect(remote.address());
    const auto flush = [&] {
        const ucp_request_param_t plain{};
        void *request = ucp_ep_flush_nbx(ep, &plain);
        while (UCS_PTR_IS_PTR(request) &&
               ucp_request_check_status(request) == UCS_INPROGRESS) {
            ucp_worker_progress(local.get());
            ucp_worker_progress(remote.get());
        }
        return local.wait(request);
    };
    require(flush(), "connect");
    const remote_region region(ep, target.pack());
    const paths before = bytes_so_far();
    void *put = region.put(from.at(), put_size, 0, source.get());
    EXPECT_EQ(flush(), UCS_OK);
    EXPECT_EQ(local.wait(put), UCS_OK);
    const paths after = bytes_so_far();
    EXPECT_TRUE(to.holds(1));
    return {after[0] - before[0], after[1] - before[1], after[2] - before[2]};
}

void start_map_and_put(single_fault &fault)
{
    const pool_memory from(put_size);
    const pool_memory to(put_size);
    std::optional<context> ucp;
    std::optional<mapping> source;
    std::optional<mapping> target;
    fault.during([&] {
        ucp.emplace();
        // Peermem is probed only when dma-buf lets a buffer down. The size
        // spares the plugin's own trial, which may come only now.
        inject_fault("reg-dmabuf:count=1:min-size=" + std::to_string(put_size));
        source.emplace(*ucp, from);
        target.emplace(*ucp, to);
    });
    if (source->status() != UCS_OK) {
        EXPECT_TRUE(fault.has_come());
        source.emplace(*ucp, from);
    }
    EXPECT_EQ(target->type(), UCS_MEMORY_TYPE_ROCM);
    const uint64_t dmabuf = plugin_counter("registrations_dmabuf");
    const uint64_t peermem = plugin_counter("registrations_peermem");
    EXPECT_TRUE(fault.has_come() || (dmabuf == 1 && peermem == 1))
        << dmabuf << " by dma-buf, " << peermem << " by peermem";
    EXPECT_EQ(put_between_workers(*ucp, from, *source, to, *target),
              (paths{dmabuf * put_size, peermem * put_size,
                     (2 - dmabuf - peermem) * put_size}));
    fault.during([&] {
        target.reset();
        source.reset();
        ucp.reset();
    });

    const context next;
    EXPECT_EQ(put_between_workers(next, from, mapping(next, from), to,
                                  mapping(next, to)),
              (paths{2 * put_size, 0, 0}))
        << "the failure was remembered";
}

// The plugin's calls are mixed with UCX's, so both get their turn. Where UCX's
// own fails, the NIC may be lost, and the put is staged through shared memory.
TEST_P(verbs_failure, gives_an_error_or_a_fallback)
{
    job()
        .over_nic()
        .env("UCX_TLS", "rc,sm,rocm_copy")
        .machine({"--trace-calls", "--peermem=yes", "--peermem-sysfs=none"})
        .may_log(messages_of_injected_faults)
        .may_log("ibv?_[a-z_]+\\(.*failed|failed to (open|dereg)|not available")
        .may_log("will not let go of")
        .quick_start()
        .run([](rank &) {
            sweep(
                GetParam(), [](int, int) { return true; }, start_map_and_put);
        });
}

} // namespace
} // namespace rocm_dmabuf::test
