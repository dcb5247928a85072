// SPDX-License-Identifier: BSD-3-Clause
// DEVX: indirect keys whose entries are all of one size (KSM).
#include "config.h"

#include "sim/mlx5/devx.h"

namespace rocm_dmabuf::sim {
namespace {

constexpr field chosen_index = object_number;
constexpr size_t key_context = 0x80;
constexpr field starts_free = key_context + field{0x1, 1};
constexpr field high_mode = key_context + field{0x3, 3};
constexpr field low_mode = key_context + field{0x16, 2};
constexpr field tag = key_context + field{0x38, 8};
constexpr field domain = key_context + field{0x68, 24};
constexpr field start = key_context + field{0x80, 64};
constexpr field length = key_context + field{0xc0, 64};
constexpr field log_entry_bytes = key_context + field{0x1db, 5};
constexpr field entry_count{0x300, 32};
constexpr std::pair<field, uint32_t> rights[] = {
    {key_context + field{0x11, 1}, IBV_ACCESS_REMOTE_ATOMIC},
    {key_context + field{0x12, 1}, IBV_ACCESS_REMOTE_WRITE},
    {key_context + field{0x13, 1}, IBV_ACCESS_REMOTE_READ},
    {key_context + field{0x14, 1}, IBV_ACCESS_LOCAL_WRITE},
};
constexpr uint64_t ksm_mode = 3;

constexpr size_t first_entry = 0x880;
constexpr size_t entry_bits = 0x80;
constexpr field entry_key{0x20, 32};
constexpr field entry_address{0x40, 64};

class devx_key : public mlx5dv_devx_obj {
public:
    ~devx_key() override { locked_fabric()->indirect_keys.release(id); }

    int create(command &request) override
    {
        const uint64_t count = request.get(entry_count);
        const uint64_t entry_bytes = uint64_t{1}
                                     << request.get(log_entry_bytes);
        if (!request.holds(first_entry + count * entry_bits) ||
            request.get(low_mode) != ksm_mode || request.has(high_mode) ||
            request.has(starts_free) || request.has(chosen_index) ||
            count > 1U << log_max_key_entries || entry_bytes < page_size ||
            request.get(length) > count * entry_bytes ||
            !use_domain(request.get(domain))) {
            return request.refuse();
        }
        entries_.resize(count);
        for (size_t i = 0; i < count; ++i) {
            const size_t entry = first_entry + i * entry_bits;
            entries_[i].key = request.get(entry + entry_key);
            entries_[i].iova = request.get(entry + entry_address);
        }
        const locked_fabric shared;
        indirect_key *key = shared->indirect_keys.claim();
        if (key == nullptr) {
            return ENOMEM;
        }
        id = key->id;
        key->protection_domain = request.get(domain);
        key->access = 0;
        for (const auto &[granted, right] : rights) {
            key->access |= request.has(granted) ? right : 0;
        }
        key->tag = request.get(tag);
        key->iova = request.get(start);
        key->length = request.get(length);
        key->bytes_per_entry = entry_bytes;
        key->entries = reinterpret_cast<uint64_t>(entries_.data());
        key->byte_counter =
            counter_index(nic_counter::indirect_bytes, nic_of(context));
        request.answer(object_number,
                       indirect_key::flag >> indirect_key::tag_bits | id);
        return 0;
    }

private:
    std::vector<key_entry> entries_;
};

} // namespace

devx_object new_indirect_key()
{
    return std::make_unique<devx_key>();
}

} // namespace rocm_dmabuf::sim
