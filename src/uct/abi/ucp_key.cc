// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/abi/ucp_key.h"

#include "nic/key_table.h"

#include <cstring>
#include <map>
#include <optional>

namespace rocm_dmabuf::uct::abi {
namespace {

using bytes = std::vector<uint8_t>;

constexpr unsigned domain_count = 64;
constexpr size_t head_size = sizeof(uint64_t) + 1;

uint64_t map_of(const uint8_t *packed)
{
    uint64_t map = 0;
    std::memcpy(&map, packed, sizeof(map));
    return map;
}

// Of ucs_memory_type_t.
constexpr uint8_t host_type = 0;
constexpr uint8_t rocm_type = 3;

/// A system device, a distance to each of 64 others, and an end mark.
constexpr size_t longest_tail = 1 + 64 * 3 + 1;

/// What a hidden key has in place of its marker.
struct label {
    uint8_t version;
    uint8_t domain : 7;
    uint8_t passes_as_host : 1;
    uint16_t ucp_key_size;
};
static_assert(sizeof(label) == sizeof(nic::table_key::marker));

/// Returns where the last key ends, or nothing if that lies beyond `size`.
template <typename Visit>
std::optional<size_t> for_each_key(const uint8_t *packed, size_t size,
                                   Visit visit)
{
    if (size < head_size) {
        return std::nullopt;
    }
    size_t end = head_size;
    for (uint64_t left = map_of(packed); left != 0; left &= left - 1) {
        if (end >= size || packed[end] >= size - end) {
            return std::nullopt;
        }
        visit(__builtin_ctzll(left), packed + end + 1, packed[end]);
        end += 1 + packed[end];
    }
    return end;
}

struct domain_keys {
    std::map<unsigned, bytes> by_domain;
    size_t end; ///< of the last one
};

std::optional<domain_keys> read_keys(const uint8_t *packed, size_t size)
{
    std::map<unsigned, bytes> found;
    const std::optional<size_t> end = for_each_key(
        packed, size, [&](unsigned domain, const uint8_t *key, size_t length) {
            found[domain].assign(key, key + length);
        });
    return end ? std::optional(domain_keys{std::move(found), *end})
               : std::nullopt;
}

void write_keys(const std::map<unsigned, bytes> &keys, uint8_t *packed)
{
    uint64_t map = 0;
    uint8_t *next = packed + head_size;
    for (const auto &[domain, key] : keys) {
        map |= uint64_t{1} << domain;
        *next = key.size();
        next = std::copy(key.begin(), key.end(), next + 1);
    }
    std::memcpy(packed, &map, sizeof(map));
}

bool points_to_table(const uint8_t *key, size_t length)
{
    return length == sizeof(nic::table_key) && nic::is_table_key(key);
}

std::optional<label> label_of(const bytes &key)
{
    if (key.size() != sizeof(nic::table_key)) {
        return std::nullopt;
    }
    label found{};
    std::memcpy(&found, key.data(), sizeof(found));
    return found.version == nic::key_table_version &&
                   found.domain < domain_count
               ? std::optional(found)
               : std::nullopt;
}

} // namespace

bool has_table_keys(const uint8_t *packed, size_t size)
{
    bool found = false;
    for_each_key(packed, size,
                 [&](unsigned /*domain*/, const uint8_t *key, size_t length) {
                     found = found || points_to_table(key, length);
                 });
    return found;
}

bool shows_no_key(const uint8_t *packed)
{
    // Hidden keys are a run of ones from the top.
    const uint64_t absent = ~map_of(packed);
    return absent != 0 && (absent & (absent + 1)) == 0;
}

void pass_as_host_memory(uint8_t *packed)
{
    packed[head_size - 1] = host_type;
    if (map_of(packed) != 0) {
        uint8_t *first_key = packed + head_size + 1;
        label hidden{};
        std::memcpy(&hidden, first_key, sizeof(hidden));
        hidden.passes_as_host = 1;
        std::memcpy(first_key, &hidden, sizeof(hidden));
    }
}

void hide_table_keys(uint8_t *packed, size_t size)
{
    std::optional<domain_keys> keys = read_keys(packed, size);
    if (!keys) {
        return;
    }
    std::map<unsigned, bytes> filed;
    unsigned unused = domain_count;
    for (auto &[domain, key] : keys->by_domain) {
        unsigned place = domain;
        if (points_to_table(key.data(), key.size())) {
            const label hidden{nic::key_table_version,
                               static_cast<uint8_t>(domain % domain_count), 0,
                               static_cast<uint16_t>(size)};
            std::memcpy(key.data(), &hidden, sizeof(hidden));
            place = --unused;
        }
        if (!filed.emplace(place, key).second) {
            return;
        }
    }
    write_keys(filed, packed);
}

bytes reveal_table_keys(const uint8_t *packed, size_t size)
{
    const size_t limit = size != 0 ? size : SIZE_MAX;
    std::optional<domain_keys> keys = read_keys(packed, limit);
    if (!keys) {
        return {};
    }
    // A NIC's own key can look like a label. So the hidden ones must run down
    // from the highest domain, and agree on a size that fits.
    std::map<unsigned, bytes> filed;
    size_t stated_size = 0;
    uint8_t type = memory_type_of(packed);
    for (unsigned place = domain_count; keys->by_domain.count(--place) != 0;) {
        bytes &key = keys->by_domain[place];
        const std::optional<label> hidden = label_of(key);
        if (!hidden ||
            (!filed.empty() && hidden->ucp_key_size != stated_size)) {
            break;
        }
        stated_size = hidden->ucp_key_size;
        type = hidden->passes_as_host != 0 ? rocm_type : type;
        std::memcpy(key.data(), &nic::invalid_key, sizeof(nic::invalid_key));
        if (!filed.emplace(unsigned{hidden->domain}, key).second) {
            return {};
        }
        keys->by_domain.erase(place);
    }
    filed.merge(keys->by_domain);
    if (!keys->by_domain.empty() || stated_size < keys->end ||
        stated_size > std::min(limit, keys->end + longest_tail)) {
        return {};
    }
    bytes revealed(packed, packed + std::max(size, stated_size));
    write_keys(filed, revealed.data());
    revealed[head_size - 1] = type;
    return revealed;
}

} // namespace rocm_dmabuf::uct::abi
