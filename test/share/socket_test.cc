// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Whom the exporter's socket serves, and what a bad client can cost it.

#include "share/ipc_pair.h"
#include "share/server.h"
#include "support/job.h"
#include "util/error.h"

#include <poll.h>
#include <sys/mman.h>

#include <atomic>
#include <csignal>

namespace rocm_dmabuf::test {
namespace {

share::remote_key parse(const std::string &packed)
{
    return share::parse_key(packed.data(), packed.size()).value();
}

share::request fetch_of(const share::remote_key &key)
{
    share::request question;
    question.type = share::request_type::fetch;
    question.wants_ledger = 1;
    question.token = key.token;
    question.registration = key.registration;
    question.address = key.address;
    return question;
}

unique_fd connect_to(const share::remote_key &key)
{
    const share::socket_address address(key.exporter);
    unique_fd socket = share::open_socket();
    while (connect(socket.get(), address.get(), address.length) != 0) {
        if (errno != EAGAIN) {
            give_up("cannot connect");
        }
    }
    return socket;
}

// Nothing if the exporter just hangs up.
std::optional<share::reply> answer_on(const unique_fd &socket)
{
    pollfd wanted{socket.get(), POLLIN, 0};
    share::reply bytes;
    ssize_t size = -1;
    while (size < 0) {
        poll(&wanted, 1, -1);
        size = recv(socket.get(), &bytes, sizeof(bytes), 0);
    }
    return share::parse_reply(&bytes, size);
}

std::optional<share::reply> answer_to(const share::remote_key &key,
                                      const std::string &message)
{
    const unique_fd socket = connect_to(key);
    send(socket.get(), message.data(), message.size(), MSG_NOSIGNAL);
    return answer_on(socket);
}

std::string bytes_of(const share::request &question)
{
    return {reinterpret_cast<const char *>(&question), sizeof(question)};
}

void expect_refusal(const std::optional<share::reply> &answer,
                    share::verdict expected)
{
    ASSERT_TRUE(answer);
    EXPECT_EQ(answer->result, expected);
    EXPECT_EQ(answer->has_dmabuf + answer->has_ledger, 0);
    EXPECT_EQ(answer->part.length, 0U);
}

/// Rank 1 lends 1 MiB out of a larger buffer, with few descriptors to spare.
void with_exporter(const std::function<void(const share::remote_key &)> &client)
{
    job().ranks(2).run([&](rank &self) {
        if (self.index() == 0) {
            client(parse(self.receive(1)));
            self.barrier();
            return;
        }
        const ipc_side side(self);
        const pool_memory lent(4 * MiB);
        const registration registered(side.sharing, lent.at(MiB), MiB);
        const size_t before = open_descriptors();
        limit_descriptors(before + share::server::most_waiting + 8);
        self.send(0, registered.pack());
        self.barrier();
        EXPECT_TRUE(eventually([&] { return open_descriptors() == before; }));
    });
}

void expect_service(const share::remote_key &key)
{
    const share::parcel answer = share::call(key.exporter, fetch_of(key));
    EXPECT_EQ(answer.message.part.offset, MiB);
    EXPECT_EQ(answer.message.part.length, MiB);
    EXPECT_EQ(lseek(answer.dmabuf.get(), 0, SEEK_END), 4 * MiB);
}

TEST(exporter, serves_only_the_token_and_only_the_registered_range)
{
    with_exporter([](const share::remote_key &key) {
        const uint64_t exports = machine_counter("gpu.exports");
        const std::function<void(share::request &)> changes[] = {
            [](auto &question) { question.token[15] ^= 1; },
            [](auto &question) { question.token = {}; },
            [](auto &question) { ++question.registration.serial; },
            [](auto &question) { --question.address; },
            [](auto &question) { question.address += MiB; },
            [](auto &question) { question.address = UINT64_MAX; }};
        for (const auto &change : changes) {
            share::request question = fetch_of(key);
            change(question);
            expect_refusal(answer_to(key, bytes_of(question)),
                           share::verdict::stale);
        }
        share::request hello;
        hello.wants_ledger = 1;
        EXPECT_FALSE(share::call(key.exporter, hello).ledger.valid());
        EXPECT_EQ(machine_counter("gpu.exports"), exports);
        expect_service(key);
    });
}

TEST(exporter, hands_out_a_ledger_that_cannot_be_changed)
{
    with_exporter([](const share::remote_key &key) {
        const share::parcel answer = share::call(key.exporter, fetch_of(key));
        EXPECT_EQ(mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED,
                       answer.ledger.get(), 0),
                  MAP_FAILED);
        EXPECT_NE(ftruncate(answer.ledger.get(), 0), 0);
    });
}

TEST(exporter, refuses_malformed_requests)
{
    with_exporter([](const share::remote_key &key) {
        const std::string good = bytes_of(fetch_of(key));
        strings bad{"x", good.substr(1), good + "x", std::string(60000, 'x')};
        for (const size_t field : {offsetof(share::request, magic),
                                   offsetof(share::request, version),
                                   offsetof(share::request, type)}) {
            bad.push_back(good);
            bad.back()[field] += 9;
        }
        for (const std::string &message : bad) {
            expect_refusal(answer_to(key, message), share::verdict::refused);
        }
        expect_service(key);
    });
}

TEST(exporter, refuses_another_user_who_has_the_key)
{
    with_exporter([](const share::remote_key &key) {
        if (setuid(12345) != 0) {
            skip_job("only root can become another user");
        }
        expect_refusal(answer_to(key, bytes_of(fetch_of(key))),
                       share::verdict::refused);
    });
}

TEST(exporter, is_not_held_up_by_silent_clients)
{
    with_exporter([](const share::remote_key &key) {
        std::vector<unique_fd> silent(200);
        for (unique_fd &each : silent) {
            each = connect_to(key);
        }
        expect_service(key);
        for (const unique_fd &each : silent) {
            EXPECT_FALSE(answer_on(each));
        }
    });
}

TEST(exporter, keeps_serving_through_a_flood_from_another_thread)
{
    with_exporter([](const share::remote_key &key) {
        std::atomic<bool> flooding{true};
        std::thread flood([&] {
            for (int i = 0; i < 20000; ++i) {
                send(connect_to(key).get(), "junk", 4, MSG_NOSIGNAL);
            }
            flooding = false;
        });
        do {
            expect_service(key);
        } while (flooding);
        flood.join();
    });
}

TEST(importer, gives_up_on_an_exporter_that_never_answers)
{
    const share::random_id name = share::make_random_id();
    const share::socket_address address(name);
    const unique_fd deaf = share::open_socket();
    ASSERT_EQ(bind(deaf.get(), address.get(), address.length), 0);
    ASSERT_EQ(listen(deaf.get(), 1), 0);
    try {
        share::call(name, {});
        ADD_FAILURE() << "somebody answered";
    } catch (const error &failure) {
        EXPECT_EQ(failure.kind(), error_kind::timed_out);
    }
}

} // namespace
} // namespace rocm_dmabuf::test
