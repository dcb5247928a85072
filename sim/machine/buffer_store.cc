// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/machine/buffer_store.h"

#include "sim/machine/parse.h"
#include "sim/machine/placement.h"

#include <dirent.h>
#include <fcntl.h>
#include <libdrm/amdgpu.h>
#include <linux/kfd_ioctl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <climits>

namespace rocm_dmabuf::sim {
namespace {

int lock_file(int fd, int operation)
{
    while (flock(fd, operation) != 0) {
        if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

/// Turns an open file into a reference. ENOENT if it was collected first.
int reference(const unique_fd &file)
{
    if (!file.valid()) {
        return errno;
    }
    if (const int error = lock_file(file.get(), LOCK_SH); error != 0) {
        return error;
    }
    struct stat status {};
    return fstat(file.get(), &status) == 0 && status.st_nlink > 0 ? 0 : ENOENT;
}

/// Keeps collectors apart: each would take another's lock for a reference.
class locked_directory {
public:
    explicit locked_directory(const std::string &path)
        : directory_(opendir(path.c_str())),
          error_(directory_ == nullptr ? errno
                                       : lock_file(dirfd(directory_), LOCK_EX))
    {
    }
    locked_directory(const locked_directory &) = delete;
    ~locked_directory()
    {
        if (directory_ != nullptr) {
            // Closing is not enough if another thread has forked meanwhile.
            flock(dirfd(directory_), LOCK_UN);
            closedir(directory_);
        }
    }

    int error() const { return error_; }
    const dirent *next() const { return readdir(directory_); }

private:
    DIR *directory_;
    int error_;
};

} // namespace

bool buffer_key::vram() const
{
    return (flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM) != 0;
}

std::optional<buffer_key> buffer_key::from_path(std::string_view path)
{
    const auto fields = split(path.substr(path.rfind('/') + 1), '.');
    if (fields.size() != 3) {
        return std::nullopt;
    }
    const auto id = parse_number(fields[0]);
    const auto agent = parse_number(fields[1]);
    const auto flags = parse_number(fields[2]);
    if (!id.has_value() || !agent.has_value() || !flags.has_value() ||
        *agent >= max_gpu_agents) {
        return std::nullopt;
    }
    return buffer_key{*id, static_cast<uint32_t>(*agent),
                      static_cast<uint32_t>(*flags)};
}

std::string buffer_store::path(const buffer_key &key) const
{
    return machine_.buffer_directory() + '/' + std::to_string(key.id) + '.' +
           std::to_string(key.agent) + '.' + std::to_string(key.flags);
}

std::string buffer_store::metadata_path(const buffer_key &key) const
{
    return machine_.metadata_directory() + '/' + std::to_string(key.id);
}

std::atomic<uint64_t> &buffer_store::usage_of(const buffer_key &key) const
{
    shared_state &state = machine_.state();
    return (key.vram() ? state.vram_used : state.gtt_used)[key.agent];
}

/// amdgpu_amdkfd_reserve_mem_limit(). An evicted buffer still counts.
bool buffer_store::reserve(const buffer_key &key, uint64_t size) const
{
    uint64_t limit = UINT64_MAX;
    if (key.vram()) {
        limit = machine_.hardware().vram_bytes -
                placement(machine_).totals(key.agent).off_the_limit;
        // The limit is KFD's alone, and keeps ESTIMATE_PT_SIZE() back.
        constexpr uint64_t kept_for_page_tables = 8 << 20;
        limit += key.from_kfd() ? 0 : kept_for_page_tables;
    }
    std::atomic<uint64_t> &used = usage_of(key);
    uint64_t before = used;
    while (before <= limit && size <= limit - before) {
        if (used.compare_exchange_weak(before, before + size)) {
            return true;
        }
    }
    return false;
}

int buffer_store::create_empty(buffer_key &key, unique_fd &file) const
{
    int error = 0;
    do {
        key.id = ++machine_.state().last_buffer_id;
        file.reset(::open(path(key).c_str(),
                          O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE));
        error = reference(file);
    } while (error == ENOENT && file.valid());
    if (error == 0 && fchmod(file.get(), DEFFILEMODE) != 0) {
        return errno;
    }
    return error;
}

int buffer_store::create(buffer_key &key, uint64_t size, unique_fd &file) const
{
    if (const int error = create_empty(key, file); error != 0) {
        return error;
    }
    if (!reserve(key, size)) {
        buffer_usage usage;
        collect_all(usage);
        if (!reserve(key, size)) {
            return ENOMEM;
        }
    }
    if (ftruncate(file.get(), size) != 0) {
        usage_of(key) -= size;
        return ENOMEM;
    }
    return 0;
}

int buffer_store::open(const buffer_key &key, unique_fd &file) const
{
    file.reset(::open(path(key).c_str(), O_RDWR | O_CLOEXEC));
    return reference(file);
}

int buffer_store::identify(int fd, buffer_key &key) const
{
    struct stat opened {};
    if (fstat(fd, &opened) != 0) {
        return EBADF;
    }
    const std::string link = "/proc/thread-self/fd/" + std::to_string(fd);
    std::array<char, PATH_MAX> target{};
    if (readlink(link.c_str(), target.data(), target.size() - 1) < 0) {
        return EINVAL;
    }
    const auto named = buffer_key::from_path(target.data());
    struct stat stored {};
    if (!named.has_value() || stat(path(*named).c_str(), &stored) != 0 ||
        stored.st_dev != opened.st_dev || stored.st_ino != opened.st_ino) {
        return EINVAL;
    }
    key = *named;
    return 0;
}

int buffer_store::read_metadata(const buffer_key &key,
                                amdgpu_bo_metadata &data) const
{
    data = {};
    return with_free_descriptors([&] {
        const unique_fd file(
            ::open(metadata_path(key).c_str(), O_RDONLY | O_CLOEXEC));
        if (!file.valid()) {
            return errno == ENOENT ? 0 : errno;
        }
        return read(file.get(), &data, sizeof(data)) < 0 ? errno : 0;
    });
}

int buffer_store::write_metadata(const buffer_key &key,
                                 const amdgpu_bo_metadata &data) const
{
    return with_free_descriptors([&] {
        const unique_fd file(::open(metadata_path(key).c_str(),
                                    O_WRONLY | O_CREAT | O_CLOEXEC, 0));
        if (!file.valid() || write(file.get(), &data, sizeof(data)) < 0) {
            return errno;
        }
        // This fails if another user made the file, and so has done it.
        fchmod(file.get(), DEFFILEMODE);
        return 0;
    });
}

int buffer_store::collect_one(const buffer_key &key, buffer_usage &usage) const
{
    const std::string name = path(key);
    const unique_fd file(::open(name.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file.valid()) {
        return errno == EMFILE ? EMFILE : 0;
    }
    const bool referenced = lock_file(file.get(), LOCK_EX | LOCK_NB) != 0;
    const uint64_t size = lseek(file.get(), 0, SEEK_END);
    if (referenced) {
        ++usage.buffers;
        usage.vram_bytes += key.vram() ? size : 0;
    } else if (unlink(name.c_str()) == 0) {
        unlink(metadata_path(key).c_str());
        usage_of(key) -= size;
    }
    return 0;
}

int buffer_store::collect(const std::vector<buffer_key> &keys) const
{
    return with_free_descriptors([&] {
        const locked_directory directory(machine_.buffer_directory());
        int error = directory.error();
        buffer_usage usage;
        for (size_t i = 0; error == 0 && i < keys.size(); ++i) {
            error = collect_one(keys[i], usage);
        }
        return error;
    });
}

int buffer_store::collect_all(buffer_usage &usage) const
{
    return with_free_descriptors([&] {
        const locked_directory directory(machine_.buffer_directory());
        int error = directory.error();
        usage = {};
        while (error == 0) {
            const dirent *entry = directory.next();
            if (entry == nullptr) {
                break;
            }
            if (const auto key = buffer_key::from_path(entry->d_name);
                key.has_value()) {
                error = collect_one(*key, usage);
            }
        }
        return error;
    });
}

} // namespace rocm_dmabuf::sim
