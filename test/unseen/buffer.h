// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstddef>
#include <optional>

namespace rocm_dmabuf::test::unseen {

inline constexpr const char *rocr_name = "libhsa-runtime64.so.1";

/// Loads ROCr and starts it, unless that has been done.
void start_rocr();

/// Memory of the host or of a GPU, which lasts as long as the process.
class buffer {
public:
    buffer(size_t size, std::optional<int> gpu);

    char *data() const { return data_; }
    size_t size() const { return size_; }

    /// Writes bytes that depend on `seed` and on their place.
    void fill(size_t length, unsigned seed) const;
    /// Ends the rank unless they are there.
    void check(size_t length, unsigned seed) const;

private:
    char *data_;
    size_t size_;
    bool on_gpu_;
};

} // namespace rocm_dmabuf::test::unseen
