// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "clients/mpi_launch.h"

#include "clients/programs.h"

namespace rocm_dmabuf::test {
namespace {

// The dynamic loader's status is 127 if MPI needs what this UCX lacks.
bool loads(const std::string &program)
{
    return job()
        .output_of({"sh", "-c",
                    "LD_BIND_NOW=1 \"$0\"; status=$?; "
                    "[ $status = 127 ] || exit $status; "
                    "echo this MPI cannot run on this UCX; exit 77",
                    program})
        .has_value();
}

} // namespace

mpi_build open_mpi()
{
    strings options{
        "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
        "--prtemca",           "prte_if_include", "lo"};
    for (const auto &[name, value] : {std::pair{"btl", "self"},
                                      {"pml", "ucx"},
                                      {"osc", "ucx"},
                                      {"pml_ucx_tls", "any"},
                                      {"pml_ucx_devices", "any"}}) {
        options.insert(options.end(), {"--mca", name, value});
    }
    return {test_program("openmpi_exchange"), OPENMPI_PREFIX, options};
}

mpi_build mpich()
{
    return {test_program("mpich_exchange"),
            MPICH_PREFIX,
            {"-launcher", "fork", "-hosts", "localhost", "-iface", "lo",
             "-genv", "MPIR_CVAR_CH4_NETMOD", "ucx", "-genv",
             "MPIR_CVAR_NOLOCAL", "1"}};
}

job on_route(job ranks_of_mpi, route expected, const nic_transport &transport)
{
    if (expected != route::ipc) {
        ranks_of_mpi.over_nic(transport).env(
            "UCX_TLS", transport.tls + std::string(",self,rocm_copy"));
    }
    return ranks_of_mpi;
}

void run_mpi(const mpi_build &mpi, job ranks_of_mpi, route expected, int ranks,
             const std::string &filter)
{
    if (mpi.prefix.empty()) {
        GTEST_SKIP() << "configure has not found this MPI";
    }
    if (sanitized) {
        GTEST_SKIP() << "MPI's launchers have no sanitizer";
    }
    if (!loads(mpi.program)) {
        return;
    }
    // A launcher may listen on more interfaces than it is told to use.
    // A real NIC may not work in another namespace.
    strings command;
    if (!on_hardware() || expected != route::dmabuf) {
        command.push_back(test_program("own_network"));
    }
    command.push_back(mpi.prefix + "/bin/mpiexec");
    command.insert(command.end(), mpi.launcher_options.begin(),
                   mpi.launcher_options.end());
    command.insert(command.end(), {"-n", std::to_string(ranks)});
    command.insert(command.end(), mpi.wrapper.begin(), mpi.wrapper.end());
    command.insert(command.end(), {mpi.program, "--gtest_brief=1",
                                   testing::PrintToString(expected)});
    ranks_of_mpi.env("GTEST_FILTER", filter)
        .env("GTEST_COLOR", "no")
        .logs("every rank passed [1-9][0-9]* tests", 1)
        .output_of(command);
}

} // namespace rocm_dmabuf::test
