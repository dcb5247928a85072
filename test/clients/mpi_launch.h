// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Starts the program in mpi/ under an MPI's own launcher.

#include "support/job.h"
#include "support/probes.h"

namespace rocm_dmabuf::test {

struct mpi_build {
    std::string program;
    std::string prefix; ///< empty if configure has not found it
    strings launcher_options;
    strings wrapper{}; ///< what starts the program in each rank
};

mpi_build open_mpi();
mpi_build mpich();

/// Has the job's ranks take that route, whatever MPI they run.
job on_route(job ranks_of_mpi, route expected,
             const nic_transport &transport = default_nic_transport());

/// Runs the cases that `filter` selects. Large messages must go by `expected`.
void run_mpi(const mpi_build &mpi, job ranks_of_mpi, route expected, int ranks,
             const std::string &filter);

} // namespace rocm_dmabuf::test
