// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/machine/machine.h"

#include "util/unique_fd.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <cerrno>

namespace rocm_dmabuf::sim {
namespace {

std::string state_file(const std::string &directory)
{
    return directory + "/state";
}

// Ranks may run as other users. The directory's secret name keeps out the rest.
bool create_file(const std::string &path, off_t size, struct stat &status)
{
    const unique_fd file(
        open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0));
    return file.valid() && fchmod(file.get(), DEFFILEMODE) == 0 &&
           ftruncate(file.get(), size) == 0 && fstat(file.get(), &status) == 0;
}

bool create_directory(const std::string &path)
{
    return mkdir(path.c_str(), 0) == 0 && chmod(path.c_str(), ACCESSPERMS) == 0;
}

void initialise_robust_lock(pthread_mutex_t &lock)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

} // namespace

ino_t own_pid_namespace()
{
    struct stat status {};
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

machine::machine(const std::string &directory, mapping state)
    : directory_(directory), file_tree_(directory + "/root"),
      state_(std::move(state))
{
}

std::unique_ptr<machine> machine::create(const std::string &directory,
                                         const description &hardware)
{
    struct stat status {};
    if (!create_file(state_file(directory), sizeof(shared_state), status)) {
        return nullptr;
    }
    std::unique_ptr<machine> result = attach(directory);
    if (result == nullptr || !result->populate(hardware)) {
        return nullptr;
    }
    return result;
}

bool machine::populate(const description &hardware) const
{
    state().hardware = hardware;
    initialise_robust_lock(state().fabric_lock);
    initialise_robust_lock(state().holds.lock);
    initialise_robust_lock(state().numbers.lock);

    struct stat status {};
    for (int agent = 0; agent < hardware.gpu_agents(); ++agent) {
        if (!create_file(render_file(agent), 0, status)) {
            return false;
        }
        state().render_inodes[agent] = status.st_ino;
    }
    if (!create_file(kfd_file(), 0, status)) {
        return false;
    }
    state().kfd_inode = status.st_ino;
    state().file_system = status.st_dev;
    return create_file(fabric_file(), 0, status) &&
           create_directory(buffer_directory()) &&
           create_directory(metadata_directory());
}

std::unique_ptr<machine> machine::attach(const std::string &directory)
{
    // The library's own open() needs the machine, so it cannot be used here.
    const unique_fd file(syscall(SYS_openat, AT_FDCWD,
                                 state_file(directory).c_str(),
                                 O_RDWR | O_CLOEXEC));
    if (!file.valid()) {
        return nullptr;
    }
    if (lseek(file.get(), 0, SEEK_END) != sizeof(shared_state)) {
        errno = EPROTO;
        return nullptr;
    }
    mapping state(file.get(), sizeof(shared_state));
    if (!state.valid()) {
        return nullptr;
    }
    return std::unique_ptr<machine>(new machine(directory, std::move(state)));
}

std::string machine::render_file(int agent) const
{
    return directory_ + "/render" + std::to_string(agent);
}

void machine::enrol(process_number &witness) const
{
    for (size_t tries = 0; tries < shared_state::max_processes; ++tries) {
        witness = ++state().last_process;
        process_record &record = process(witness);
        if (alive(record.number)) {
            continue;
        }
        if (record.number.exchange(0) != 0) {
            for (std::atomic<uint64_t> &value : record.counters) {
                value = 0;
            }
        }
        record.pid = getpid();
        record.pid_namespace = own_pid_namespace();
        record.witness = &witness;
        record.number = witness;
        return;
    }
    fatal("more than %zu processes use the devices at once",
          shared_state::max_processes);
}

bool machine::alive(process_number number) const
{
    const process_record &record = process(number);
    if (number == 0 || record.number != number) {
        return false;
    }
    // Unlike kill(), this tells a zombie or a reused PID from the process.
    process_number seen = 0;
    iovec local{&seen, sizeof(seen)};
    iovec remote{const_cast<process_number *>(record.witness), sizeof(seen)};
    const bool forbidden = syscall(SYS_process_vm_readv, record.pid, &local, 1L,
                                   &remote, 1L, 0L) < 0 &&
                           errno != ESRCH && errno != EFAULT;
    return seen == number || forbidden ||
           record.pid_namespace != own_pid_namespace();
}

void machine::count(process_number number, size_t index, uint64_t amount) const
{
    state().counters[index].fetch_add(amount, std::memory_order_relaxed);
    process(number).counters[index].fetch_add(amount,
                                              std::memory_order_relaxed);
}

} // namespace rocm_dmabuf::sim
