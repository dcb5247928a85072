// SPDX-License-Identifier: BSD-3-Clause
// A firmware command and its answer, which are strings of big-endian bits.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace rocm_dmabuf::sim {

struct field {
    size_t bit;
    unsigned width;
};

/// A field of a structure that starts at that bit.
constexpr field operator+(size_t start, field inner)
{
    return {start + inner.bit, inner.width};
}

enum class opcode {
    query_capabilities = 0x100,
    create_key = 0x200,
    create_completion_queue = 0x400,
    create_queue_pair = 0x500,
    reset_to_init = 0x502,
    init_to_ready_to_receive = 0x503,
    ready_to_send = 0x504,
    to_error = 0x507,
    to_reset = 0x50a,
    query_queue_pair = 0x50b,
    create_dc_target = 0x710,
    query_link_aggregation = 0x842,
    create_shared_receives = 0x90c,
};

/// In the commands that make an object and in those that name one.
constexpr field object_number{0x48, 24};

class command {
public:
    command(const void *in, size_t in_bytes, void *out, size_t out_bytes)
        : in_(static_cast<const uint8_t *>(in)), in_bits_(in_bytes * 8),
          out_(static_cast<uint8_t *>(out)), out_bits_(out_bytes * 8)
    {
        memset(out, 0, out_bytes);
    }

    /// Whether both buffers are long enough.
    bool holds(size_t in_bits, size_t out_bits = header_bits) const
    {
        return in_bits_ >= in_bits && out_bits_ >= out_bits;
    }

    opcode code() const { return static_cast<opcode>(get({0, 16})); }

    /// Bits beyond the end are 0.
    uint64_t get(field which) const
    {
        uint64_t value = 0;
        for (size_t bit = which.bit; bit < which.bit + which.width; ++bit) {
            const bool set = bit < in_bits_ && (in_[bit / 8] & mask(bit)) != 0;
            value = value << 1 | (set ? 1 : 0);
        }
        return value;
    }

    bool has(field which) const { return get(which) != 0; }

    /// Bits beyond the end are dropped.
    void answer(field which, uint64_t value)
    {
        for (size_t bit = which.bit + which.width; bit-- > which.bit;
             value >>= 1) {
            if (bit < out_bits_ && (value & 1) != 0) {
                out_[bit / 8] |= mask(bit);
            }
        }
    }

    /// Answers that a parameter is bad, and returns the errno value for that.
    int refuse()
    {
        constexpr field status{0, 8};
        constexpr uint8_t bad_parameter = 3;
        answer(status, bad_parameter);
        return EREMOTEIO;
    }

    static constexpr size_t header_bits = 0x80;

private:
    static uint8_t mask(size_t bit) { return 0x80 >> bit % 8; }

    const uint8_t *in_;
    size_t in_bits_;
    uint8_t *out_;
    size_t out_bits_;
};

} // namespace rocm_dmabuf::sim
