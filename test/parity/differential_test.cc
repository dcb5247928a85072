// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// The same programs on UCX's own ROCm module and on the plugin. The plugin must
// also pass every cell on the UCX of the build, which may have no such module.

#include "support/job.h"
#include "support/uct_link.h"

#include <map>
#include <regex>

namespace rocm_dmabuf::test {
namespace {

/// From the least direct to the most.
enum class way { tcp, through_host, direct };

/// The way of each cell that has worked.
using table = std::map<std::string, way>;

int failures_so_far()
{
    return testing::UnitTest::GetInstance()
        ->current_test_info()
        ->result()
        ->total_part_count();
}

void print_cell(const std::string &name, way taken)
{
    std::printf("cell [%s] %d\n", name.c_str(), static_cast<int>(taken));
    std::fflush(stdout);
}

using program = std::function<void(rank &)>;

/// Nothing if the job is skipped.
std::optional<table> cells_of(job settings, const program &body)
{
    // Only that driver has the ioctls that the in-tree rocm_ipc needs.
    const auto output =
        settings.machine({"--driver=dkms"}).quick_start().run(body);
    if (!output) {
        return std::nullopt;
    }
    const std::regex cell(R"(cell \[(.*)\] (\d))");
    table cells;
    for (std::sregex_iterator next(output->begin(), output->end(), cell), end;
         next != end; ++next) {
        cells[next->str(1)] = static_cast<way>(std::stoi(next->str(2)));
    }
    EXPECT_FALSE(cells.empty()) << "no cell has worked:\n" << *output;
    return cells;
}

void compare(job settings, const program &body)
{
    settings.on_ucx_with_module();
    const auto ours = cells_of(settings, [&](rank &self) {
        body(self);
        EXPECT_NE(find_component("rocm_dmabuf"), nullptr);
    });
    // UCX's own module may crash or hang part of the way through.
    const auto theirs = cells_of(
        settings.without_plugin().may_fail().timeout(30), [&](rank &self) {
            if (find_component("rocm_cpy") == nullptr) {
                give_up("UCX has not loaded its own ROCm module");
            }
            body(self);
        });
    if (!ours || !theirs) {
        return;
    }
    testing::Test::RecordProperty("cells", static_cast<int>(ours->size()));
    testing::Test::RecordProperty("cells_in_tree",
                                  static_cast<int>(theirs->size()));
    for (const auto &[name, taken] : *theirs) {
        ASSERT_EQ(ours->count(name), 1U) << name;
        EXPECT_GE(static_cast<int>(ours->at(name)), static_cast<int>(taken))
            << name;
    }
}

/// What the devices have done, which is the same evidence for both modules.
struct traffic {
    int64_t tcp = tcp_bytes();
    uint64_t between_gpus = machine_counter("gpu.bytes.d2d");
    uint64_t by_nic = machine_counter("nic.bytes.dmabuf") +
                      machine_counter("nic.bytes.peermem");

    way since(const traffic &start, size_t length, int gpu_ends) const
    {
        // UCP's and ROCr's own traffic hides a few bytes.
        length = std::max(length, 4 * KiB);
        if (tcp - start.tcp >= static_cast<int64_t>(length / 2)) {
            return way::tcp;
        }
        const bool is_direct = between_gpus - start.between_gpus >= length ||
                               by_nic - start.by_nic >= gpu_ends * length;
        return is_direct ? way::direct : way::through_host;
    }
};

std::unique_ptr<memory> memory_of(const std::string &kind, size_t size)
{
    if (kind == "pool") {
        return std::make_unique<pool_memory>(size);
    }
    if (kind == "fragment") {
        return std::make_unique<fragment_memory>(size);
    }
    return std::make_unique<host_memory>(
        size, kind == "pinned" ? host_memory::pinned : host_memory::ordinary);
}

void try_cell(link &both, operation which,
              const std::array<std::string, 2> &kinds, size_t size)
{
    static uint64_t seed = 0;
    rank &self = both.self;
    const int failures = failures_so_far();
    const auto mine = memory_of(kinds.at(self.index()), size);
    const int source = which == operation::get ? 1 : 0;
    seed += 2;
    mine->fill(seed + self.index());
    self.barrier();
    const traffic start;
    self.barrier();
    both.move(which, mine->at(), size);
    const auto gpu_ends =
        std::count_if(kinds.begin(), kinds.end(), [](const std::string &kind) {
            return kind == "pool" || kind == "fragment";
        });
    const way taken = traffic().since(start, size, static_cast<int>(gpu_ends));
    EXPECT_TRUE(mine->holds(seed + source));
    self.send_value(self.other(), failures_so_far() == failures);
    if (self.receive_value<bool>(self.other()) &&
        failures_so_far() == failures && self.index() == 0) {
        print_cell(testing::PrintToString(which) + " " + kinds[0] + " " +
                       kinds[1] + " " + std::to_string(size),
                   taken);
    }
}

void try_ucp(rank &self, link_options options)
{
    link both(self, options);
    for (const operation which : all_operations) {
        // UCX 1.22 has no puts or gets among its older protocols.
        if (which != operation::tag && ucx_minor() > 20 &&
            std::getenv("UCX_PROTO_ENABLE") != nullptr) {
            continue;
        }
        for (const size_t size : {size_t{8}, 64 * KiB, 4 * MiB}) {
            for (const char *kind : {"pool", "host", "pinned"}) {
                try_cell(both, which, {"pool", kind}, size);
                if (kind != std::string("pool")) {
                    try_cell(both, which, {kind, "pool"}, size);
                }
            }
        }
        try_cell(both, which, {"fragment", "fragment"}, 300 * KiB);
    }
}

struct variant {
    const char *name;
    std::vector<std::pair<const char *, const char *>> settings;
};

void PrintTo(const variant &value, std::ostream *stream)
{
    *stream << value.name;
}

const variant variants[] = {
    {"defaults", {}},
    {"its_best",
     {{"UCX_ROCM_COPY_DMABUF", "yes"}, {"UCX_ROCM_IPC_MIN_ZCOPY", "0"}}},
    {"engines_only",
     {{"UCX_ROCM_COPY_D2H_THRESH", "0"},
      {"UCX_ROCM_COPY_H2D_THRESH", "0"},
      {"UCX_ROCM_COPY_ENABLE_ASYNC_ZCOPY", "n"}}},
    {"no_caches",
     {{"UCX_ROCM_COPY_RCACHE", "n"},
      {"UCX_ROCM_IPC_CACHE_IPC_HANDLES", "n"},
      {"UCX_MEMTYPE_CACHE", "n"}}},
    {"older_protocols", {{"UCX_PROTO_ENABLE", "n"}}}};

using parameters = std::tuple<std::string, variant>;

class differential : public testing::TestWithParam<parameters> {
protected:
    static job pair()
    {
        const auto &[transports, chosen] = GetParam();
        job settings = job().ranks(2).env("UCX_WARN_UNUSED_ENV_VARS", "n");
        if (transports == "nic") {
            settings.over_nic().machine({"--nics=1", "--peermem=yes"});
        } else if (transports == "tcp") {
            settings.over_tcp().machine({"--nics=0"});
        } else if (transports == "sm_without_ipc") {
            settings.env("UCX_TLS", "sm,self,rocm_copy");
        }
        for (const auto &[name, value] : chosen.settings) {
            settings.env(name, value);
        }
        return settings;
    }

    static void try_cells(rank &self)
    {
        try_ucp(self, {std::get<0>(GetParam()) == "tcp"});
    }
};

INSTANTIATE_TEST_SUITE_P(
    over, differential,
    testing::Combine(testing::Values("sm", "sm_without_ipc", "tcp", "nic"),
                     testing::ValuesIn(variants)),
    [](const testing::TestParamInfo<parameters> &each) {
        return std::get<0>(each.param) + "_with_" +
               std::get<1>(each.param).name;
    });

TEST_P(differential, ucp_passes_every_cell)
{
    cells_of(pair(), try_cells);
}

TEST_P(differential, ucp_does_no_worse_than_in_tree)
{
    compare(pair(), try_cells);
}

void print_if(bool worked, const std::string &name)
{
    if (worked) {
        print_cell(name, way::direct);
    }
}

void print_bits(uint64_t bits, const std::string &name)
{
    for (int bit = 0; bit < 64; ++bit) {
        print_if((bits >> bit & 1) != 0, name + " " + std::to_string(bit));
    }
}

void list_abilities(const domain &md, const transport &opened,
                    const std::string &name)
{
    uct_md_attr_t attr{};
    require(uct_md_query(md.get(), &attr), "uct_md_query");
    print_bits(attr.cap.flags & ~uint64_t{UCT_MD_FLAG_NEED_RKEY},
               name + " domain flag");
    print_bits(attr.cap.reg_mem_types, name + " registers");
    print_bits(attr.cap.alloc_mem_types, name + " allocates");
    print_bits(attr.cap.detect_mem_types, name + " detects");
    print_bits(attr.cap.access_mem_types, name + " accesses");
    uct_iface_attr_t abilities{};
    require(uct_iface_query(opened.iface(), &abilities), "uct_iface_query");
    print_bits(abilities.cap.flags, name + " interface flag");
    uct_allocated_memory_t made{};
    if (uct_iface_mem_alloc(opened.iface(), MiB, UCT_MD_MEM_ACCESS_ALL, "test",
                            &made) == UCS_OK) {
        print_if(true, name + " uct_iface_mem_alloc");
        uct_iface_mem_free(&made);
    }
}

void try_uct(rank &self, const std::string &name)
{
    const bool copies = name == "rocm_copy";
    const std::string ours = copies ? "rocm_dmabuf" : "rocm_dmabuf_ipc";
    const domain md(find_component(ours) != nullptr ? ours
                    : copies                        ? "rocm_cpy"
                                                    : name);
    transport opened(md, name);
    uct_iface_progress_enable(opened.iface(),
                              UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    list_abilities(md, opened, name);

    const pool_memory target(4 * MiB);
    const registration registered(md, target);
    const auto from_target = [&](const std::string &mine) {
        self.send(self.other(), mine);
        const std::string theirs = self.receive(self.other());
        return copies ? mine : theirs;
    };
    opened.connect(from_target(opened.address()));
    unpacked_key key(md, from_target(registered.pack()));
    auto *remote = reinterpret_cast<char *>(std::stoull(
        from_target(std::to_string(reinterpret_cast<uintptr_t>(target.at())))));
    void *pointer = nullptr;
    print_if(key.pointer_to(remote, pointer) == UCS_OK, name + " uct_rkey_ptr");
    for (const std::string kind : {"pool", "pinned", "host"}) {
        for (const size_t size : {size_t{200}, 4 * MiB}) {
            const auto mine = memory_of(kind, size);
            std::optional<registration> local;
            if (copies) {
                local.emplace(md, *mine);
            }
            const auto run = [&](operation which) {
                return opened.run(which, mine->at(), size, remote, key.get(),
                                  local ? local->get() : nullptr) == UCS_OK;
            };
            mine->fill(size);
            bool worked = run(operation::put);
            mine->fill(0);
            worked = worked && run(operation::get) && mine->holds(size);
            const std::string cell =
                testing::PrintToString(std::tuple(name, kind, size));
            EXPECT_TRUE(worked) << cell;
            print_if(worked, cell);
        }
    }
    self.barrier();
}

TEST(differential_of, uct_passes_every_cell)
{
    for (const char *name : {"rocm_copy", "rocm_ipc"}) {
        cells_of(job().ranks(2), [&](rank &self) { try_uct(self, name); });
    }
}

TEST(differential_of, uct_does_no_worse_than_in_tree)
{
    for (const char *name : {"rocm_copy", "rocm_ipc"}) {
        compare(job().ranks(2), [&](rank &self) { try_uct(self, name); });
    }
}

} // namespace
} // namespace rocm_dmabuf::test
