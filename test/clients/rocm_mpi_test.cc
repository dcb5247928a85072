// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// What applications do, on an Open MPI or an MPICH that was built for ROCm. The
// checks are in mpi/, and buildlib/rocm-mpi makes such builds.

#include "clients/mpi_launch.h"

namespace rocm_dmabuf::test {
namespace {

struct way {
    std::string name;
    route expected;
    const nic_transport &transport;
};

const way ways[] = {{"inside_a_node", route::ipc, nic_transports[0]},
                    {"rc_verbs", route::dmabuf, nic_transports[0]},
                    {"rc_mlx5", route::dmabuf, nic_transports[3]},
                    {"rocm_rc", route::dmabuf, rocm_rc}};

void PrintTo(const way &value, std::ostream *stream)
{
    *stream << value.name;
}

bool was_built_with(const std::string &option, const std::string &describer)
{
    const char *const script = R"("$1" 2>/dev/null | grep -qe "$0" && exit
        echo "needs an MPI that was built $0"; exit 77)";
    return job()
        .without_plugin()
        .output_of({"sh", "-c", script, option, describer})
        .has_value();
}

class rocm_mpi : public testing::TestWithParam<std::tuple<way, std::string>> {
protected:
    static const way &taken() { return std::get<way>(GetParam()); }
    static std::string suite() { return std::get<std::string>(GetParam()); }

    static bool suite_has(const char *word)
    {
        return suite().find(word) != std::string::npos;
    }

    /// Where the MPI does not use the CPU, the CPU is given no way into VRAM.
    static job job_for(bool uses_cpu)
    {
        job ranks_of_mpi = on_route({}, taken().expected, taken().transport);
        ranks_of_mpi.prefer(
            {"--svm", uses_cpu ? "--bar=large" : "--bar=small"});
        if (uses_cpu) {
            // ROCm 7's hipMallocAsync would make VMM memory, which has none.
            ranks_of_mpi.env("DEBUG_HIP_MEM_POOL_VMHEAP", "0");
        }
        return ranks_of_mpi;
    }

    static void run(const mpi_build &build, const job &ranks_of_mpi)
    {
        run_mpi(build, ranks_of_mpi, taken().expected, 3,
                "on/" + suite() + ".*");
    }
};

INSTANTIATE_TEST_SUITE_P(
    over, rocm_mpi,
    testing::Combine(testing::ValuesIn(ways),
                     testing::Values("messages", "datatypes", "threads",
                                     "collectives", "reductions", "windows",
                                     "window_counters", "window_swaps",
                                     "window_datatypes", "window_reductions")),
    [](const auto &info) {
        return std::get<way>(info.param).name + "_" +
               std::get<std::string>(info.param);
    });

TEST_P(rocm_mpi, open_mpi)
{
    if (!was_built_with("--with-rocm", OPENMPI_PREFIX "/bin/ompi_info")) {
        return;
    }
    job ranks_of_mpi = job_for(suite_has("reductions"));
    if (suite() == "threads") {
        ranks_of_mpi.env("OMPI_MPI_THREAD_LEVEL", "3");
    }
    // UCX's strong fence fails there, with host memory and no plugin too.
    if (taken().name == "rc_verbs" && suite_has("window")) {
        ranks_of_mpi.env("UCX_FENCE_MODE", "weak");
    }
    run(open_mpi(), ranks_of_mpi);
}

TEST_P(rocm_mpi, mpich)
{
    if (!was_built_with("--with-hip", MPICH_PREFIX "/bin/mpichversion")) {
        return;
    }
    if (!on_hardware() && (suite_has("reductions") || suite_has("counters"))) {
        GTEST_SKIP() << "MPICH adds with a GPU kernel, which needs a real GPU";
    }
    job ranks_of_mpi = job_for(suite_has("swaps"));
    if (suite() == "threads") {
        ranks_of_mpi.env("MPIR_CVAR_DEFAULT_THREAD_LEVEL",
                         "MPI_THREAD_MULTIPLE");
    }
    // On UD, its MPI_Finalize may wait that long for a rank that has ended.
    if (taken().transport.is_rocm_rc()) {
        ranks_of_mpi.env("UCX_UD_TIMEOUT", "5s");
    }
    run(mpich(), ranks_of_mpi);
}

} // namespace
} // namespace rocm_dmabuf::test
