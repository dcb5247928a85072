#include "config.h"

#include "share/peer.h"

#include "rocm/process.h"
#include "share/socket.h"
#include "util/error.h"
#include "util/format.h"

namespace rocm_dmabuf::share {
namespace {

// A free wakes the watcher at once; a death wakes nobody.
constexpr std::chrono::milliseconds death_check_period{250};

} // namespace

peer::peer(const rocm::system &rocm, rocm::topology &links, import_cache &cache,
           const random_id &name)
    : rocm_(rocm), links_(links), cache_(cache), name_(name)
{
}

peer::~peer()
{
    if (owned_ledger_ == nullptr) {
        return;
    }
    // One wake-up could come just before the watcher goes to sleep.
    for (closing_ = true; watching_; std::this_thread::yield()) {
        owned_ledger_->wake();
    }
    watcher_.join();
    cache_.drop_all(*owned_ledger_);
}

void peer::check_alive() const
{
    const ledger_view *book = ledger_;
    if (book != nullptr && !book->exporter_alive()) {
        throw error(fault::peer_gone, "the peer has exited");
    }
}

void peer::check_registered(const lease &registration) const
{
    check_alive();
    const ledger_view *book = ledger_;
    if (book != nullptr && !book->holds(registration)) {
        throw error(fault::stale_key, "the remote key is stale: the peer has "
                                      "freed or deregistered that memory");
    }
}

rocm::place peer::locate(const remote_key &key, uintptr_t address,
                         size_t length)
{
    if (key.exporter != name_) {
        throw error(fault::invalid_argument,
                    "the remote key is another process's");
    }
    if (!key.contains(address, length)) {
        throw error(fault::out_of_range,
                    describe_range(address, length) +
                        " lie outside the remote key's " +
                        describe_range(key.address, key.length));
    }
    check_registered(key.registration);
    piece part{};
    rocm::place found;
    found.import = find_mapped(key, address, part);
    if (found.import == nullptr) {
        found.import = fetch(key, address, part);
    }
    found.memory = found.import->memory();
    const size_t skipped = address - part.address;
    found.address = found.memory.base + part.offset + skipped;
    found.length = std::min(length, part.length - skipped);
    return found;
}

void peer::map_all(const remote_key &key)
{
    for (size_t done = 0; done < key.length;) {
        done += locate(key, key.address + done, key.length - done).length;
    }
}

std::optional<piece> peer::find_piece(const remote_key &key, uintptr_t address)
{
    const std::lock_guard lock(pieces_mutex_);
    const auto found = pieces_.lower_bound({key.registration.serial, address});
    if (found == pieces_.end() ||
        found->first.first != key.registration.serial ||
        address < found->second.part.address) {
        return std::nullopt;
    }
    return found->second.part;
}

void peer::add_piece(const remote_key &key, const piece &part)
{
    const std::lock_guard lock(pieces_mutex_);
    if (pieces_.size() >= prune_at_) {
        for (auto next = pieces_.begin(); next != pieces_.end();) {
            next = owned_ledger_->holds(next->second.registration)
                       ? std::next(next)
                       : pieces_.erase(next);
        }
        prune_at_ = 2 * pieces_.size() + 64;
    }
    pieces_[{key.registration.serial, part.address + part.length - 1}] = {
        part, key.registration};
}

import_cache::buffer_ptr peer::find_mapped(const remote_key &key,
                                           uintptr_t address, piece &part)
{
    const std::optional<piece> known = find_piece(key, address);
    if (!known) {
        return nullptr;
    }
    part = *known;
    return cache_.find(*ledger_, part.buffer);
}

import_cache::buffer_ptr peer::fetch(const remote_key &key, uintptr_t address,
                                     piece &part)
{
    const std::lock_guard lock(fetch_mutex_);
    if (import_cache::buffer_ptr mapped = find_mapped(key, address, part)) {
        return mapped;
    }
    const bool was_evicted = part.length != 0;
    unique_fd dmabuf =
        ask(was_evicted ? request_type::fetch : request_type::describe, key,
            address, part);
    import_cache::buffer_ptr buffer = cache_.find(*ledger_, part.buffer);
    if (buffer == nullptr) {
        if (!dmabuf.valid()) {
            dmabuf = ask(request_type::fetch, key, address, part);
        }
        cache_.trim(part.buffer_size);
        buffer = std::make_shared<rocm::imported_buffer>(
            rocm_, links_, dmabuf.get(), part.owner);
        cache_.insert(*ledger_, part.buffer, buffer);
    }
    if (buffer->memory().size != part.buffer_size) {
        throw error(fault::io, "the peer gave two sizes for one buffer");
    }
    add_piece(key, part);
    return buffer;
}

unique_fd peer::ask(request_type type, const remote_key &key, uintptr_t address,
                    piece &part)
{
    request question;
    question.type = type;
    question.wants_ledger = owned_ledger_ == nullptr ? 1 : 0;
    question.token = key.token;
    question.registration = key.registration;
    question.address = address;
    parcel answer = call(name_, question);
    part = answer.message.part;
    if (address - part.address >= part.length) {
        throw error(fault::io, "the peer described some other address");
    }
    if (owned_ledger_ == nullptr) {
        auto book = std::make_unique<ledger_view>(answer.ledger.get());
        watching_ = true;
        watcher_ = rocm::start_thread("rocm_ipc_watch", [this, &view = *book] {
            watch(view);
            watching_ = false;
        });
        owned_ledger_ = std::move(book);
        ledger_ = owned_ledger_.get();
    }
    return std::move(answer.dmabuf);
}

void peer::watch(const ledger_view &book)
{
    std::optional<uint32_t> swept;
    for (bool alive = true; alive && !closing_;) {
        alive = book.exporter_alive();
        const uint32_t epoch = book.epoch();
        if (alive && epoch == swept) {
            book.wait(epoch, death_check_period);
            continue;
        }
        const rocm::exit_guard guard;
        if (guard.exiting()) {
            return;
        }
        cache_.sweep(book);
        swept = epoch;
    }
}

} // namespace rocm_dmabuf::share
