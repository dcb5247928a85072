// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/exporter.h"

#include "rocm/memory/export.h"
#include "rocm/runtime/exit_guard.h"
#include "rocm/runtime/spare_descriptors.h"
#include "util/error.h"

#include <algorithm>

namespace rocm_dmabuf::share {

remote_key offered_key::narrowed_to(uintptr_t start, size_t size) const
{
    remote_key key = static_cast<const remote_key &>(*this);
    if (size != 0 && contains(start, size)) {
        const auto next = std::upper_bound(seams.begin(), seams.end(), start);
        const auto past = std::lower_bound(next, seams.end(), start + size);
        key.address = next == seams.begin() ? address : *std::prev(next);
        key.length =
            (past == seams.end() ? address + length : *past) - key.address;
    }
    return key;
}

exporter::~exporter()
{
    if (memory_ != nullptr) {
        memory_->unsubscribe(*this);
    }
    server_.reset();
}

bool exporter::start(rocm::tracker &memory)
{
    if (is_inherited()) {
        return false;
    }
    std::call_once(subscribed_, [&] {
        memory.subscribe(*this);
        memory_ = &memory;
    });
    const lock_guard lock(mutex_);
    if (server_ != nullptr) {
        server_->start();
    }
    is_serving_ = true;
    return true;
}

std::optional<std::string> exporter::listen(const std::string &folder)
{
    const lock_guard lock(mutex_);
    if (server_ != nullptr) {
        return folder_problem_;
    }
    folder_problem_.reset();
    std::unique_ptr<folder_socket> in_folder;
    try {
        // This comes first, since anybody can read an abstract socket's name.
        if (!folder.empty()) {
            in_folder = std::make_unique<folder_socket>(folder, name_);
        }
    } catch (const error &failure) {
        folder_problem_ = failure.what();
    }
    auto made = std::make_unique<server>(
        name_, std::move(in_folder), ledger_,
        [this](const request &question, server::enclosures &enclosed) {
            return answer(question, enclosed);
        });
    if (is_serving_) {
        made->start();
    }
    server_ = std::move(made);
    return folder_problem_;
}

random_id exporter::next_token()
{
    if (tokens_left_ == 0) {
        fill_random(tokens_.data(), sizeof(tokens_));
        tokens_left_ = tokens_.size();
    }
    return tokens_[--tokens_left_];
}

const offered_key &exporter::offer(uintptr_t address, size_t length,
                                   std::vector<rocm::allocation> members)
{
    offered_key key{};
    key.version = protocol_version;
    key.shareable =
        !members.empty() &&
                std::all_of(members.begin(), members.end(), rocm::is_exportable)
            ? 1
            : 0;
    key.exporter = name_;
    key.address = address;
    key.length = length;
    for (size_t i = 1; i < members.size(); ++i) {
        key.seams.push_back(members[i].base);
    }

    const lock_guard lock(mutex_);
    key.token = next_token();
    key.registration = ledger_.open_lease();
    try {
        registration &added = registrations_[key.registration.serial];
        added = {key, std::move(members)};
        added.members_left = added.members.size();
        for (const rocm::allocation &member : added.members) {
            dependants_.emplace(member.id, key.registration.serial);
        }
        return added.key;
    } catch (const std::bad_alloc &) {
        ledger_.revoke(key.registration);
        erase(key);
        throw;
    }
}

// An importer claims a key and then checks it, so either it sees the key gone
// or we see its claim.
void exporter::withdraw(const remote_key &key) noexcept
{
    const lease ended = key.registration;
    {
        const lock_guard lock(mutex_);
        const auto found = registrations_.find(ended.serial);
        // A free has done its own waiting.
        const bool may_be_written = found != registrations_.end() &&
                                    found->second.is_known_to_importer &&
                                    !found->second.members.empty();
        if (!may_be_written) {
            erase(key);
            return;
        }
        ledger_.recall(ended);
        erase(key);
        if (!claims_.is_claimed(ended)) {
            ledger_.recycle(ended);
            return;
        }
        ledger_.announce({ended});
    }
    if (!claims_.await_no_claims(ended)) {
        warn_.withdrawal_goes_on_waiting();
        while (!claims_.await_no_claims(ended)) {
        }
    }
    const lock_guard lock(mutex_);
    ledger_.recycle(ended);
}

void exporter::erase(const remote_key &key) noexcept
{
    const auto found = registrations_.find(key.registration.serial);
    if (found != registrations_.end()) {
        revoke(found->second);
        registrations_.erase(found);
    }
}

void exporter::revoke(registration &ended) noexcept
{
    ledger_.revoke(ended.key.registration);
    for (const rocm::allocation &member : ended.members) {
        dependants_.erase({member.id, ended.key.registration.serial});
    }
    ended.members.clear();
}

void exporter::on_vanishing(const rocm::allocation &gone) noexcept
{
    std::optional<recall> lent;
    server *answering = nullptr;
    {
        const lock_guard lock(mutex_);
        lent = take_back(gone);
        answering = server_.get();
    }
    if (!lent) {
        return;
    }
    answering->await_answers();
    bool is_released = false;
    try {
        is_released = claims_.await_release({lent->allocation, lent->whole},
                                            lent->announced);
    } catch (const std::bad_alloc &) {
        // The importers let go all the same, only later.
    }
    if (!is_released) {
        warn_.free_gives_up();
    }
    const lock_guard lock(mutex_);
    ledger_.recycle(lent->allocation);
    ledger_.recycle(lent->whole);
    // Whatever still uses the fragment also claims its block, and must not hold
    // up a neighbour's free.
    const auto block = blocks_.find(lent->start);
    if (!is_released && lent->whole.serial == 0 && block != blocks_.end()) {
        ledger_.revoke(block->second.identity);
        ledger_.announce({block->second.identity});
    }
}

std::optional<exporter::recall>
exporter::take_back(const rocm::allocation &gone) noexcept
{
    for (auto next = dependants_.lower_bound({gone.id, 0});
         next != dependants_.end() && next->first == gone.id;
         next = dependants_.lower_bound({gone.id, 0})) {
        registration &affected = registrations_.find(next->second)->second;
        dependants_.erase(next);
        if (--affected.members_left == 0) {
            revoke(affected);
        }
    }
    const auto known = loans_.find(gone.id);
    if (known == loans_.end()) {
        return std::nullopt;
    }
    const auto [holder, existence] = known->second;
    loans_.erase(known);
    recall ended{ledger_.recall(existence), {}, holder->first, 0};
    if (--holder->second.members == 0) {
        ended.whole = ledger_.recall(holder->second.identity);
        (gone.kind == rocm::memory_kind::pool ? blocks_ : handles_)
            .erase(holder);
    }
    ended.announced = ledger_.announce({ended.allocation, ended.whole});
    return ended;
}

reply exporter::answer(const request &question, server::enclosures &enclosed)
{
    if (question.type == request_type::hello) {
        return greet();
    }
    const rocm::exit_guard guard;
    if (guard.exiting()) {
        return refusal(verdict::stale, "it is exiting");
    }
    try {
        return rocm::spare_descriptors::cover([&] {
            seat given = question.wants_ledger != 0 ? claims_.admit() : seat{};
            // A pool's free waits for the mutex, so no new allocation can take
            // the address while that is exported.
            const lock_guard lock(mutex_);
            reply message = describe(question, enclosed.dmabuf);
            if (message.result == verdict::granted) {
                message.seat = given.number;
                enclosed.seat = std::move(given.file);
            }
            return message;
        });
    } catch (const error &failure) {
        return refusal(verdict::failed, failure.what());
    }
}

reply exporter::greet() const
{
    reply greeting;
    const std::vector<rocm::gpu> &gpus = memory_->rocm().gpus;
    if (gpus.size() > most_gpus) {
        return refusal(verdict::failed, "it has too many GPUs");
    }
    greeting.result = verdict::granted;
    for (const rocm::gpu &each : gpus) {
        greeting.gpus[greeting.gpu_count++] = each.location;
    }
    return greeting;
}

reply exporter::describe(const request &question, unique_fd &dmabuf)
{
    const auto found = registrations_.find(question.registration.serial);
    if (found == registrations_.end() || found->second.members.empty() ||
        !same_token(found->second.key.token, question.token) ||
        !found->second.key.contains(question.address, 1)) {
        return refusal(verdict::stale, stale_key_reason);
    }
    registration &asked = found->second;
    const remote_key &key = asked.key;
    const std::vector<rocm::allocation> &members = asked.members;
    const rocm::allocation &member = *std::prev(std::upper_bound(
        members.begin(), members.end(), question.address,
        [](uintptr_t address, const rocm::allocation &candidate) {
            return address < candidate.base;
        }));
    if (dependants_.count({member.id, key.registration.serial}) == 0) {
        return refusal(verdict::stale, stale_key_reason);
    }
    unique_fd exported;
    loan &lent = loan_of(member, exported);
    auto &[start, holder] = *lent.holder;
    if (!ledger_.holds(holder.identity)) {
        holder.identity = ledger_.open_lease();
    }

    reply granted;
    granted.result = verdict::granted;
    asked.is_known_to_importer = true;
    if (lent.existence.serial == 0) {
        lent.existence = ledger_.open_lease();
    }
    granted.allocation = lent.existence;
    // Never unasked, so that an importer can claim the buffer before it has it.
    if (question.type == request_type::fetch) {
        dmabuf = exported.valid() ? std::move(exported)
                                  : rocm::export_dmabuf(*memory_, member).fd;
        if (question.wants_ipc_handle != 0) {
            granted.ipc_handle =
                rocm::export_ipc_handle(memory_->rocm().hsa, member);
        }
    }
    piece &part = granted.part;
    part.address = std::max(key.address, member.base);
    part.length =
        std::min(key.address + key.length, rocm::page_ceil(member.end())) -
        part.address;
    part.offset = part.address - start;
    part.buffer = holder.identity;
    part.buffer_size = holder.size;
    part.owner = member.owner != nullptr ? member.owner->location
                                         : rocm::unknown_location;
    return granted;
}

// Only an export tells where a buffer object starts and ends.
exporter::loan &exporter::loan_of(const rocm::allocation &member,
                                  unique_fd &dmabuf)
{
    if (const auto known = loans_.find(member.id); known != loans_.end()) {
        return known->second;
    }
    const bool from_pool = member.kind == rocm::memory_kind::pool;
    buffer_map &buffers = from_pool ? blocks_ : handles_;
    // A block lives as long as any fragment of it, so whatever pool memory lies
    // within its addresses is part of it.
    auto holder = blocks_.upper_bound(member.base);
    if (from_pool && holder != blocks_.begin() &&
        member.end() - std::prev(holder)->first <=
            std::prev(holder)->second.size) {
        --holder;
    } else {
        rocm::dmabuf exported = rocm::export_dmabuf(*memory_, member);
        const off_t size = lseek(exported.fd.get(), 0, SEEK_END);
        if (size <= 0) {
            throw errno_error("cannot find the size of a dma-buf");
        }
        holder = buffers.emplace(member.base - exported.offset,
                                 buffer{{}, static_cast<size_t>(size)});
        dmabuf = std::move(exported.fd);
    }
    loan &added = loans_[member.id] = {holder, {}};
    ++holder->second.members;
    return added;
}

} // namespace rocm_dmabuf::share
