// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What the cases of the MPI program share. It is built once for each MPI.

#include "clients/hip.h"
#include "support/job.h"

#include <mpi.h>

#include <optional>

namespace rocm_dmabuf::test {

/// This rank's place in MPI_COMM_WORLD, which the cases use as a ring.
struct place {
    int self;
    int ranks;
    int next;
    int previous;
    int gpu;
};

const place &world();

/// Tells which way all ranks' bytes have gone since it was made. Every call is
/// collective.
class traffic {
public:
    traffic();

    /// That many bytes went from GPU to GPU by the job's route.
    void expect_route(size_t bytes) const;
    /// That many went through host memory, and none from GPU to GPU.
    void expect_host_memory(size_t bytes) const;
    void expect_no_staging() const;

private:
    uint64_t staged_;
    uint64_t ipc_;
    uint64_t registrations_;
    // Only the simulator counts these.
    std::optional<uint64_t> direct_;
    std::optional<uint64_t> rdma_;
    std::optional<uint64_t> host_;
};

} // namespace rocm_dmabuf::test
