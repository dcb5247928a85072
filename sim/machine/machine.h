// SPDX-License-Identifier: BSD-3-Clause
// One simulated machine: a directory that the launcher makes, and the state in
// it that every process maps.
#pragma once

#include "sim/machine/buffer_key.h"
#include "sim/machine/counter_block.h"
#include "sim/machine/description.h"
#include "sim/machine/system.h"

#include <pthread.h>
#include <sys/types.h>

#include <memory>
#include <string>

namespace rocm_dmabuf::sim {

/// Tells the preloaded library where the machine's directory is.
constexpr const char *machine_variable = "ROCM_DMABUF_SIM_MACHINE";

/// Names a process across PID namespaces, and is never reused. Zero is nobody.
using process_number = uint64_t;

struct process_record {
    std::atomic<process_number> number;
    pid_t pid;
    ino_t pid_namespace;
    /// Where the process keeps a copy of its number.
    const process_number *witness;
    counter_block counters;
};

/// A device's use of a buffer that moves it or pins it: see placement.h.
struct hold_record {
    uint64_t ticket;
    process_number process;
    uint64_t buffer;
    uint64_t size;
    uint32_t agent;
    bool from_kfd;
    bool pinned = false;
    bool in_host = false;
    bool peer2peer = true;
    bool by_peermem = false;
};

struct hold_table {
    static constexpr size_t max_holds = 1 << 18;

    pthread_mutex_t lock;
    uint64_t last_ticket;
    std::atomic<size_t> used;
    std::array<hold_record, max_holds> records;
};

/// KFD's GEM handles, for all processes: see gem_numbers.h.
struct number_tables {
    static constexpr size_t max_numbers = 1 << 18;
    static constexpr size_t max_users = 4096;

    struct entry {
        buffer_key buffer;
        bool taken;
        /// An import of the buffer's dma-buf finds this number.
        bool has_dmabuf;
    };
    struct table {
        /// No number below the first is free, and none from the second taken.
        uint32_t lowest_free;
        uint32_t end;
        std::array<entry, max_numbers> entries;
    };
    /// A process will delete this number, whatever it stands for by then.
    struct holder {
        process_number process;
        uint32_t gpu;
        uint32_t number;
    };

    pthread_mutex_t lock;
    std::array<table, max_gpus> of_gpu;
    uint32_t lowest_free_holder;
    uint32_t holders_end;
    std::array<holder, 4 * max_numbers> holders;
    uint32_t users_end;
    std::array<process_number, max_users> users;
};

struct shared_state {
    static constexpr size_t max_processes = 4096;

    description hardware;
    dev_t file_system;
    ino_t kfd_inode;
    std::array<ino_t, max_gpu_agents> render_inodes;
    pthread_mutex_t fabric_lock;
    std::atomic<uint64_t> last_buffer_id;
    std::array<std::atomic<uint64_t>, max_gpu_agents> vram_used;
    std::array<std::atomic<uint64_t>, max_gpu_agents> gtt_used;
    hold_table holds;
    number_tables numbers;
    std::atomic<uint32_t> last_drm_client;
    std::atomic<bool> kernel_crashed;
    counter_block counters;
    std::atomic<process_number> last_process;
    std::array<process_record, max_processes> processes;
};

class machine {
public:
    /// Fills an empty directory. Returns null and sets errno on failure.
    static std::unique_ptr<machine> create(const std::string &directory,
                                           const description &hardware);
    /// Returns null and sets errno on failure.
    static std::unique_ptr<machine> attach(const std::string &directory);

    shared_state &state() const
    {
        return *reinterpret_cast<shared_state *>(state_.data());
    }
    const description &hardware() const { return state().hardware; }

    /// Stands for "/" to the simulated /sys, /dev and kernel files.
    const std::string &file_tree() const { return file_tree_; }
    std::string buffer_directory() const { return directory_ + "/buffers"; }
    std::string metadata_directory() const { return directory_ + "/metadata"; }
    std::string fabric_file() const { return directory_ + "/fabric"; }
    std::string kfd_file() const { return directory_ + "/kfd"; }
    std::string render_file(int agent) const;

    /// Gives the calling process a number, and stores it in the witness, which
    /// must stay in place from then on.
    void enrol(process_number &witness) const;
    process_record &process(process_number number) const
    {
        return state().processes[number % shared_state::max_processes];
    }
    /// False once it has exited, been killed or called exec. A process that
    /// the caller may not inspect is taken to be alive.
    bool alive(process_number number) const;

    void count(process_number number, size_t index, uint64_t amount) const;

private:
    machine(const std::string &directory, mapping state);
    bool populate(const description &hardware) const;

    std::string directory_;
    std::string file_tree_;
    mapping state_;
};

/// The inode that identifies the caller's PID namespace, or 0.
ino_t own_pid_namespace();

} // namespace rocm_dmabuf::sim
