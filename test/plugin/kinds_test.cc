// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Every kind of memory, with every operation, on every runtime model and with
// every view of the GPUs.

#include "support/job.h"
#include "support/loan.h"
#include "support/rocr_release.h"
#include "support/uct_link.h"

namespace rocm_dmabuf::test {
namespace {

constexpr size_t whole = 4 * MiB;

/// Not the GPU that UCX takes by default, where there is a choice.
int last_gpu()
{
    return std::min(gpu_count() - 1, 1);
}

template <typename Memory, auto... Arguments>
loan make(rank & /*self*/)
{
    return {nullptr, std::make_unique<Memory>(Arguments..., last_gpu())};
}

template <host_memory::kind Kind>
loan make_on_host(rank & /*self*/)
{
    return {nullptr, std::make_unique<host_memory>(whole, Kind)};
}

template <auto Swap>
loan borrow(rank &self)
{
    return Swap(self, self.other(), whole, last_gpu());
}

enum class sort {
    exportable,
    several,            ///< GPU memory of several buffers
    imported,           ///< exportable, except on ROCr 1.21
    attached,           ///< through the ioctls of AMD's own driver
    attached_by_dmabuf, ///< to ROCr, the same as an interop mapping
    interop,
    host,
};

struct kind {
    const char *name;
    loan (*create)(rank &);
    sort nature;
    size_t offset = 0;
};

void PrintTo(const kind &value, std::ostream *stream)
{
    *stream << value.name;
}

const kind kinds[] = {
    {"pool", make<pool_memory, whole>, sort::exportable},
    {"fragment", make<fragment_memory, 900 * KiB>, sort::exportable},
    {"vmm", make<vmm_memory, whole, 1>, sort::exportable},
    {"vmm_interior", make<vmm_memory, whole, 1>, sort::exportable,
     2 * MiB + 4099},
    {"several_handles", make<vmm_memory, whole, 8>, sort::several, 1000},
    {"imported", borrow<swap_vmm_handles>, sort::imported, 4097},
    {"attached", borrow<swap_ipc_handles>, sort::attached, 4097},
    {"attached_by_dmabuf", borrow<swap_ipc_handles>, sort::attached_by_dmabuf,
     4097},
    {"interop", borrow<swap_dmabufs>, sort::interop, 4097},
    {"pinned_host", make_on_host<host_memory::pinned>, sort::host},
    {"managed", make_on_host<host_memory::managed>, sort::host},
    {"malloc", make_on_host<host_memory::ordinary>, sort::host},
};

constexpr size_t length = 800 * KiB;

enum class made { before_ucx, after_ucx };

class memory_kind
    : public testing::TestWithParam<std::tuple<kind, const char *, gpu_view>> {
protected:
    const kind &subject = std::get<0>(GetParam());
    const std::string model = std::get<1>(GetParam());
    const gpu_view view = std::get<2>(GetParam());
    const bool on_gpu = subject.nature != sort::host;
    const bool opaque_import = subject.nature == sort::imported &&
                               (model != "none" || rocr_is_1_21_or_later());

    job pair() const
    {
        // Only attached memory can use peermem.
        return job()
            .ranks(2)
            .view(view)
            .prefer({"--bar=small", "--driver=dkms", "--svm", "--peermem=yes"})
            .env("HSA_ENABLE_IPC_MODE_LEGACY",
                 subject.nature == sort::attached ? "1" : "0")
            .runtime_model(model)
            .quick_start();
    }

    void with_memory(
        rank &self,
        const std::function<void(link &, const memory &, made)> &use) const
    {
        const loan earlier = subject.create(self);
        link both(self);
        const loan later = subject.create(self);
        use(both, *earlier.own, made::before_ucx);
        self.barrier();
        use(both, *later.own, made::after_ucx);
        self.barrier();
    }

    bool has_dmabuf(made when) const
    {
        if (opaque_import || subject.nature == sort::interop) {
            return when == made::after_ucx;
        }
        return subject.nature == sort::exportable ||
               subject.nature == sort::imported;
    }

    bool owner_is_known() const
    {
        if (subject.nature == sort::exportable ||
            subject.nature == sort::several) {
            return true;
        }
        return view != gpu_view::own &&
               (!opaque_import || model == "rocm7-patched");
    }

    void check_query(const memory &mine, made when) const
    {
        const domain md;
        mine.fill(subject.offset, length, 1);
        const query_answer answer = md.query(mine.at(subject.offset), length);
        ASSERT_EQ(answer.status, on_gpu ? UCS_OK : UCS_ERR_INVALID_ADDR);
        if (!on_gpu) {
            return;
        }
        EXPECT_EQ(answer.mem_type, UCS_MEMORY_TYPE_ROCM);
        EXPECT_EQ(answer.sys_dev,
                  owner_is_known()
                      ? md.describe(pool_memory(1, last_gpu()).at()).sys_dev
                      : UCS_SYS_DEVICE_ID_UNKNOWN);
        EXPECT_EQ(answer.base_address, mine.at());
        EXPECT_EQ(answer.alloc_length,
                  subject.nature == sort::several ? MiB : mine.size());
        ASSERT_EQ(answer.fd.valid(), has_dmabuf(when));
        if (has_dmabuf(when)) {
            EXPECT_TRUE(
                dmabuf_holds(answer.fd.get(), answer.dmabuf_offset, length, 1));
        }
    }

    route node_route(made when) const
    {
        if (!on_gpu) {
            return route::host;
        }
        // Memory with no dma-buf is left to shared memory, which stages it.
        return has_dmabuf(when) || subject.nature == sort::several
                   ? route::ipc
                   : route::staging;
    }

    route nic_route(made when) const
    {
        if (!on_gpu || has_dmabuf(when) || subject.nature == sort::several) {
            return on_gpu ? route::dmabuf : route::host;
        }
        const bool suits_peermem =
            subject.nature == sort::attached ||
            (subject.nature == sort::attached_by_dmabuf &&
             (when == made::after_ucx || !rocm_is_6_3_or_later()));
        return suits_peermem ? route::peermem : route::staging;
    }

    bool is_refused(made when) const
    {
        return nic_route(when) == route::staging && ucx_minor() < 22;
    }
};

INSTANTIATE_TEST_SUITE_P(
    every, memory_kind,
    testing::Combine(testing::ValuesIn(kinds),
                     testing::ValuesIn(runtime_models),
                     testing::ValuesIn(all_views)),
    [](const auto &info) {
        return std::get<0>(info.param).name +
               ("_on_" + name_of_model(std::get<1>(info.param))) + "_seeing_" +
               testing::PrintToString(std::get<2>(info.param));
    });

TEST_P(memory_kind, is_described_and_moves_inside_a_node)
{
    pair()
        .prefer({"--nics=0"})
        .may_log(has_dmabuf(made::before_ucx) ? "^$"
                                              : "falls back|slower transport")
        .run([&](rank &self) {
            with_memory(self, [&](link &both, const memory &mine, made when) {
                check_query(mine, when);
                EXPECT_EQ(mapping(both.ucp, mine).type(),
                          on_gpu ? UCS_MEMORY_TYPE_ROCM : UCS_MEMORY_TYPE_HOST);
                both.transfer_all(mine, subject.offset, length,
                                  node_route(when));
            });
        });
}

TEST_P(memory_kind, crosses_the_nic)
{
    const int refusals =
        int{is_refused(made::before_ucx)} + int{is_refused(made::after_ucx)};
    const bool warns = on_gpu && !has_dmabuf(made::before_ucx) &&
                       subject.nature != sort::several;
    pair()
        .over_nic()
        .logs("WARN .*falls back", warns ? 2 : 0)
        .logs("ERROR .*sim0: cannot register", 2 * refusals)
        .may_log(refusals != 0 ? "failed to register address" : "^$")
        .run([&](rank &self) {
            with_memory(self, [&](link &both, const memory &mine, made when) {
                if (is_refused(when)) {
                    EXPECT_EQ(mapping(both.ucp, mine).status(),
                              UCS_ERR_IO_ERROR);
                } else {
                    both.transfer_all(mine, subject.offset, length,
                                      nic_route(when));
                }
            });
        });
}

} // namespace
} // namespace rocm_dmabuf::test
