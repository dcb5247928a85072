#include "config.h"

// Every kind of memory, with every operation, on every runtime model.

#include "support/job.h"
#include "support/uct_link.h"

namespace rocm_dmabuf::test {
namespace {

constexpr size_t whole = 4 * MiB;

/// Memory of one rank, with whatever the other rank needs it to keep.
struct specimen {
    std::unique_ptr<memory> lent;
    std::unique_ptr<memory> own;
};

template <typename Memory, auto... Arguments>
specimen make(rank & /*self*/)
{
    return {nullptr, std::make_unique<Memory>(Arguments...)};
}

// Each rank lends memory of GPU `Lender`, and maps the other's for its GPU 0.
template <int Lender>
specimen import_handle(rank &self)
{
    auto lent = std::make_unique<vmm_memory>(whole, 1, Lender);
    self.send_fd(self.other(), lent->export_handle(0).get());
    auto own = vmm_memory::reserve(whole);
    own->map_imported(0, whole, self.receive_fd(self.other()).get());
    return {std::move(lent), std::move(own)};
}

template <int Lender>
specimen attach(rank &self)
{
    auto lent = std::make_unique<pool_memory>(whole, Lender);
    hsa_amd_ipc_memory_t handle{};
    if (hsa_amd_ipc_memory_create(lent->at(), whole, &handle) !=
        HSA_STATUS_SUCCESS) {
        skip_job("this driver has no HSA IPC");
    }
    self.send_value(self.other(), handle);
    return {
        std::move(lent),
        std::make_unique<attached_memory>(
            self.receive_value<hsa_amd_ipc_memory_t>(self.other()), whole, 0)};
}

specimen map_for_interop(rank &self)
{
    auto lent = std::make_unique<pool_memory>(whole, 1);
    int fd = -1;
    uint64_t offset = 0;
    require(hsa_amd_portable_export_dmabuf(lent->at(), whole, &fd, &offset),
            "export");
    self.send_fd(self.other(), unique_fd(fd).get());
    return {std::move(lent), std::make_unique<attached_memory>(
                                 self.receive_fd(self.other()).get(), 0)};
}

enum class sort {
    exportable,
    several,  ///< GPU memory of several buffers
    imported, ///< exportable, except on ROCm 7
    attached,
    host,
};

constexpr int hidden = -1;

struct kind {
    const char *name;
    specimen (*create)(rank &);
    sort nature;
    int owner = 0;
    size_t offset = 0;
};

void PrintTo(const kind &value, std::ostream *stream)
{
    *stream << value.name;
}

const kind kinds[] = {
    {"pool", make<pool_memory, whole, 1>, sort::exportable, 1},
    {"fragment", make<fragment_memory, 900 * KiB>, sort::exportable},
    {"vmm", make<vmm_memory, whole, 1, 1>, sort::exportable, 1},
    {"vmm_interior", make<vmm_memory, whole>, sort::exportable, 0,
     2 * MiB + 4099},
    {"several_handles", make<vmm_memory, whole, 8>, sort::several, 0, 1000},
    {"imported", import_handle<1>, sort::imported, 1, 4097},
    {"ownerless", import_handle<0>, sort::imported, hidden, 4097},
    {"attached", attach<1>, sort::attached, 1, 4097},
    {"attached_ownerless", attach<0>, sort::attached, hidden, 4097},
    {"interop", map_for_interop, sort::attached, 1, 4097},
    {"pinned_host", make<host_memory, whole, host_memory::pinned>, sort::host},
    {"managed", make<host_memory, whole, host_memory::managed>, sort::host},
    {"malloc", make<host_memory, whole>, sort::host},
};

constexpr size_t length = 800 * KiB;

class memory_kind
    : public testing::TestWithParam<std::tuple<kind, const char *>> {
protected:
    const kind &subject = std::get<0>(GetParam());
    const std::string model = std::get<1>(GetParam());
    const bool on_gpu = subject.nature != sort::host;
    const bool loses_owner =
        subject.nature == sort::imported && model == "rocm7";
    const bool has_dmabuf =
        subject.nature == sort::exportable ||
        (subject.nature == sort::imported && model == "none");

    job pair() const
    {
        // Only attached memory can use peermem.
        return job()
            .ranks(2)
            .prefer({"--bar=small", "--driver=dkms", "--svm", "--peermem=yes"})
            .runtime_model(model)
            .quick_start();
    }

    // The rest runs with the memory made both before and after UCX starts.
    void
    with_memory(rank &self,
                const std::function<void(link &, const memory &)> &use) const
    {
        if (subject.owner == hidden) {
            setenv("ROCR_VISIBLE_DEVICES", self.index() == 0 ? "0" : "1", 1);
        }
        const specimen earlier = subject.create(self);
        link both(self);
        const specimen later = subject.create(self);
        for (const specimen *each : {&earlier, &later}) {
            use(both, *each->own);
            self.barrier();
        }
    }

    void check_query(const memory &mine) const
    {
        const domain md;
        mine.fill(subject.offset, length, 1);
        const query_answer answer = md.query(mine.at(subject.offset), length);
        ASSERT_EQ(answer.status, on_gpu ? UCS_OK : UCS_ERR_INVALID_ADDR);
        if (!on_gpu) {
            return;
        }
        EXPECT_EQ(answer.mem_type, UCS_MEMORY_TYPE_ROCM);
        EXPECT_EQ(
            answer.sys_dev,
            subject.owner == hidden || loses_owner
                ? UCS_SYS_DEVICE_ID_UNKNOWN
                : md.describe(pool_memory(1, subject.owner).at()).sys_dev);
        EXPECT_EQ(answer.base_address, mine.at());
        EXPECT_EQ(answer.alloc_length,
                  subject.nature == sort::several ? MiB : mine.size());
        ASSERT_EQ(answer.fd.valid(), has_dmabuf);
        if (has_dmabuf) {
            EXPECT_TRUE(
                dmabuf_holds(answer.fd.get(), answer.dmabuf_offset, length, 1));
        }
    }

    route nic_route() const
    {
        if (!on_gpu || has_dmabuf) {
            return on_gpu ? route::dmabuf : route::host;
        }
        return subject.nature == sort::attached ? route::peermem
                                                : route::staging;
    }
};

INSTANTIATE_TEST_SUITE_P(every, memory_kind,
                         testing::Combine(testing::ValuesIn(kinds),
                                          testing::ValuesIn(runtime_models)),
                         [](const auto &info) {
                             return std::get<0>(info.param).name +
                                    ("_on_" +
                                     name_of_model(std::get<1>(info.param)));
                         });

// Memory with no dma-buf is left to shared memory, which stages it.
TEST_P(memory_kind, is_described_and_moves_inside_a_node)
{
    const route shared = has_dmabuf || subject.nature == sort::several
                             ? route::ipc
                             : route::staging;
    pair()
        .prefer({"--nics=0"})
        .may_log(has_dmabuf ? "^$" : "falls back|slower transport")
        .run([&](rank &self) {
            with_memory(self, [&](link &both, const memory &mine) {
                check_query(mine);
                EXPECT_EQ(mapping(both.ucp, mine).type(),
                          on_gpu ? UCS_MEMORY_TYPE_ROCM : UCS_MEMORY_TYPE_HOST);
                both.transfer_all(mine, subject.offset, length,
                                  on_gpu ? shared : route::host);
            });
        });
}

TEST_P(memory_kind, crosses_the_nic)
{
    const route expected = nic_route();
    const bool falls_back = on_gpu && !has_dmabuf;
    const bool refused = expected == route::staging && ucx_minor() < 22;
    pair()
        .over_nic()
        .logs("WARN .*(falls back|register each mapping)",
              falls_back && !(refused && subject.nature == sort::several) ? 2
                                                                          : 0)
        .logs("ERROR .*sim0: cannot register", refused ? 4 : 0)
        .may_log(refused ? "failed to register address" : "^$")
        .run([&](rank &self) {
            with_memory(self, [&](link &both, const memory &mine) {
                if (!refused) {
                    both.transfer_all(mine, subject.offset, length, expected);
                    return;
                }
                EXPECT_EQ(mapping(both.ucp, mine).status(), UCS_ERR_IO_ERROR);
            });
        });
}

} // namespace
} // namespace rocm_dmabuf::test
