#include "config.h"

#include "share/exporter.h"

#include "rocm/export.h"
#include "rocm/process.h"
#include "util/error.h"

#include <algorithm>

namespace rocm_dmabuf::share {

exporter::exporter(rocm::tracker &memory) : memory_(memory)
{
    memory_.subscribe(*this);
}

exporter::~exporter()
{
    server_.reset();
    memory_.unsubscribe(*this);
}

void exporter::start_serving()
{
    const std::lock_guard lock(mutex_);
    if (server_ == nullptr) {
        server_ = std::make_unique<server>(
            name_, ledger_, [this](const request &question, unique_fd &dmabuf) {
                return answer(question, dmabuf);
            });
    }
}

random_id exporter::next_token()
{
    if (tokens_left_ == 0) {
        fill_random(tokens_.data(), sizeof(tokens_));
        tokens_left_ = tokens_.size();
    }
    return tokens_[--tokens_left_];
}

const remote_key &exporter::offer(uintptr_t address, size_t length,
                                  const rocm::coverage &range)
{
    std::vector<rocm::allocation> members = memory_.members(range);
    remote_key key{};
    key.version = protocol_version;
    key.shareable =
        std::all_of(members.begin(), members.end(), rocm::is_exportable) ? 1
                                                                         : 0;
    key.exporter = name_;
    key.address = address;
    key.length = length;

    std::unique_lock lock(mutex_);
    key.token = next_token();
    key.registration = ledger_.open_lease();
    try {
        registration &added = registrations_[key.registration.serial];
        added = {key, std::move(members)};
        for (const rocm::allocation &member : added.members) {
            dependants_.emplace(member.id, key.registration.serial);
        }
        return added.key;
    } catch (const std::bad_alloc &) {
        ledger_.revoke(key.registration);
        lock.unlock();
        withdraw(key);
        throw;
    }
}

void exporter::withdraw(const remote_key &key) noexcept
{
    const std::lock_guard lock(mutex_);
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
    const std::lock_guard lock(mutex_);
    for (auto next = dependants_.lower_bound({gone.id, 0});
         next != dependants_.end() && next->first == gone.id;
         next = dependants_.lower_bound({gone.id, 0})) {
        revoke(registrations_.find(next->second)->second);
    }
    const auto known = buffer_of_.find(gone.id);
    if (known == buffer_of_.end()) {
        return;
    }
    const auto holder = known->second;
    buffer_of_.erase(known);
    if (--holder->second.members == 0) {
        ledger_.revoke(holder->second.identity);
        ledger_.announce();
        (gone.kind == rocm::memory_kind::pool ? blocks_ : handles_)
            .erase(holder);
    }
}

reply exporter::answer(const request &question, unique_fd &dmabuf)
{
    if (question.type == request_type::hello) {
        return greet();
    }
    const rocm::exit_guard guard;
    if (guard.exiting()) {
        return refusal(verdict::stale, "it is exiting");
    }
    try {
        // A free waits for the mutex, so the memory stays while it is exported.
        const std::lock_guard lock(mutex_);
        return describe(question, dmabuf);
    } catch (const error &failure) {
        return refusal(verdict::failed, failure.what());
    }
}

reply exporter::greet() const
{
    reply greeting;
    const std::vector<rocm::gpu> &gpus = memory_.rocm().gpus;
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
        return refusal(verdict::stale, "that memory is not registered");
    }
    const auto &[key, members] = found->second;
    const rocm::allocation &member = *std::prev(std::upper_bound(
        members.begin(), members.end(), question.address,
        [](uintptr_t address, const rocm::allocation &candidate) {
            return address < candidate.base;
        }));
    const auto &[start, holder] = *buffer_of(member, dmabuf);
    if (question.type == request_type::fetch && !dmabuf.valid()) {
        dmabuf = rocm::export_dmabuf(memory_, member).fd;
    }

    reply granted;
    granted.result = verdict::granted;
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

// Only an export tells where a buffer object starts and ends, so the first
// importer to ask about one gets the descriptor unasked.
exporter::buffer_map::iterator
exporter::buffer_of(const rocm::allocation &member, unique_fd &dmabuf)
{
    if (const auto known = buffer_of_.find(member.id);
        known != buffer_of_.end()) {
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
        rocm::dmabuf exported = rocm::export_dmabuf(memory_, member);
        const off_t size = lseek(exported.fd.get(), 0, SEEK_END);
        if (size <= 0) {
            throw errno_error("cannot find the size of a dma-buf");
        }
        holder = buffers.emplace(
            member.base - exported.offset,
            buffer{ledger_.open_lease(), static_cast<size_t>(size)});
        dmabuf = std::move(exported.fd);
    }
    buffer_of_.emplace(member.id, holder);
    ++holder->second.members;
    return holder;
}

} // namespace rocm_dmabuf::share
