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

bool has_domain(const uint8_t *packed, unsigned domain)
{
    return (packed[domain / 8] >> domain % 8 & 1) != 0;
}

struct domain_keys {
    std::map<unsigned, bytes> by_domain;
    size_t end = head_size; ///< of the last one
};

std::optional<domain_keys> read_keys(const uint8_t *packed, size_t size)
{
    domain_keys found;
    for (unsigned domain = 0; domain < domain_count; ++domain) {
        if (!has_domain(packed, domain)) {
            continue;
        }
        if (found.end >= size || packed[found.end] >= size - found.end) {
            return std::nullopt;
        }
        const uint8_t *key = packed + found.end + 1;
        found.by_domain[domain].assign(key, key + packed[found.end]);
        found.end += 1 + packed[found.end];
    }
    return found;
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

std::optional<nic::table_key> as_table_key(const bytes &key)
{
    nic::table_key table;
    if (key.size() != sizeof(table) || !nic::is_table_key(key.data())) {
        return std::nullopt;
    }
    std::memcpy(&table, key.data(), sizeof(table));
    return table.version == nic::key_table_version ? std::optional(table)
                                                   : std::nullopt;
}

} // namespace

void hide_table_keys(uint8_t *packed, size_t size)
{
    auto keys = size >= head_size ? read_keys(packed, size) : std::nullopt;
    if (!keys) {
        return;
    }
    std::map<unsigned, bytes> filed;
    unsigned unused = domain_count;
    for (auto &[domain, key] : keys->by_domain) {
        unsigned place = domain;
        if (std::optional<nic::table_key> table = as_table_key(key)) {
            table->domain = domain;
            table->ucp_key_size = size;
            std::memcpy(key.data(), &*table, key.size());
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
    const auto keys = limit >= head_size && has_domain(packed, domain_count - 1)
                          ? read_keys(packed, limit)
                          : std::nullopt;
    if (!keys) {
        return {};
    }
    std::map<unsigned, bytes> filed;
    size_t stated_size = 0;
    for (const auto &[domain, key] : keys->by_domain) {
        unsigned place = domain;
        const std::optional<nic::table_key> table = as_table_key(key);
        if (table && table->domain < domain_count) {
            place = table->domain;
            stated_size = table->ucp_key_size;
        }
        if (!filed.emplace(place, key).second) {
            return {};
        }
    }
    if (stated_size < keys->end || (size != 0 && size < stated_size)) {
        return {};
    }
    bytes revealed(packed, packed + std::max(size, stated_size));
    write_keys(filed, revealed.data());
    return revealed;
}

} // namespace rocm_dmabuf::uct::abi
