// SPDX-License-Identifier: BSD-3-Clause
// What the simulator needs from the operating system.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>

namespace rocm_dmabuf::sim {

using clock = std::chrono::steady_clock;

constexpr uint64_t page_size = 4096;

constexpr uint64_t page_floor(uint64_t value)
{
    return value & ~(page_size - 1);
}

constexpr uint64_t page_ceil(uint64_t value)
{
    return page_floor(value + page_size - 1);
}

constexpr bool starts_with(std::string_view text, std::string_view prefix)
{
    return text.substr(0, prefix.size()) == prefix;
}

/// For what the simulator cannot carry out and has no way to refuse.
[[noreturn]] void fatal(const char *format, ...)
    __attribute__((format(printf, 1, 2)));

/// Owns a shared mapping of a file. It is made with raw system calls, because
/// the kernel's own mappings raise no events in UCX or Open MPI.
class mapping {
public:
    mapping() = default;
    /// On failure the result is not valid and errno says why.
    mapping(int fd, size_t size);
    mapping(mapping &&other) noexcept { *this = std::move(other); }
    mapping &operator=(mapping &&other) noexcept
    {
        std::swap(data_, other.data_);
        std::swap(size_, other.size_);
        return *this;
    }
    ~mapping();

    bool valid() const { return data_ != nullptr; }
    char *data() const { return data_; }
    size_t size() const { return size_; }

    void hide_from_children() const;
    /// Gives up the range without unmapping it.
    void release() { data_ = nullptr; }
    /// Shows the first pages at another address too. Returns an errno value.
    int duplicate(void *address, size_t size, int protection) const;

private:
    char *data_ = nullptr;
    size_t size_ = 0;
};

/// Runs work that opens files only briefly and returns an errno value. The
/// kernel needs no descriptors, so after EMFILE the work is repeated on a
/// thread whose descriptor table is empty.
int with_free_descriptors(const std::function<int()> &work);

/// A descriptor from which the text can be read. Behaves as open() does.
int open_text(std::string_view text, int flags);

/// Starts a thread that takes no signals and lives as long as the process.
void start_device_thread(const char *name, std::function<void()> body);

} // namespace rocm_dmabuf::sim
