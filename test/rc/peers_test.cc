// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// rocm_rc under UCP, between two ranks.

#include "rc/loopback.h"
#include "support/other_ucx.h"

#include <netinet/in.h>

#include <atomic>
#include <thread>

namespace rocm_dmabuf::test {
namespace {

constexpr size_t large = 4 * MiB;

/// VMM memory takes dma-buf, and pool memory peermem, which costs that driver
/// less VRAM.
void move_both_kinds(rank &self, link_options options = {})
{
    gpu_link both(self, options);
    const growth by_rdma("nic.rdma_bytes");
    both.transfer_all(vmm_memory(large, 4), 4099, large / 2, route::dmabuf);
    both.transfer_all(pool_memory(large), 4099, large / 2, route::peermem);
    EXPECT_GE(by_rdma(), (options.stages_gets() ? 2 : 3) * large);
}

void move_as_usual(rank &self)
{
    move_both_kinds(self);
}

void die_if_second(link &both)
{
    both.self.barrier();
    if (both.self.index() == 1) {
        raise(SIGKILL);
    }
    both.self.while_waiting = nullptr;
    both.self.await_exit(1);
    both.abandon();
}

ucp_ep_h endpoint_of(const worker &own, const ucp_ep_params_t &params)
{
    ucp_ep_h made = nullptr;
    require(ucp_ep_create(own.get(), &params, &made), "ucp_ep_create");
    return made;
}

ucp_ep_h accept_one(rank &self, const worker &own)
{
    const sockaddr_in loopback{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    ucp_ep_params_t accepted{};
    accepted.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST;
    ucp_listener_params_t params{};
    params.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                        UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;
    params.sockaddr = {reinterpret_cast<const sockaddr *>(&loopback),
                       sizeof(loopback)};
    params.conn_handler = {
        [](ucp_conn_request_h request, void *to) {
            static_cast<ucp_ep_params_t *>(to)->conn_request = request;
        },
        &accepted};
    ucp_listener_h listener = nullptr;
    require(ucp_listener_create(own.get(), &params, &listener), "listen");
    ucp_listener_attr_t bound{UCP_LISTENER_ATTR_FIELD_SOCKADDR, {}};
    require(ucp_listener_query(listener, &bound), "query the listener");
    self.send_value(self.other(), bound.sockaddr);
    while (accepted.conn_request == nullptr) {
        ucp_worker_progress(own.get());
    }
    ucp_ep_h made = endpoint_of(own, accepted);
    ucp_listener_destroy(listener);
    return made;
}

ucp_ep_h connect_to_listener(rank &self, const worker &own)
{
    const auto address = self.receive_value<sockaddr_storage>(self.other());
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR;
    params.flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER;
    params.sockaddr = {reinterpret_cast<const sockaddr *>(&address),
                       sizeof(sockaddr_in)};
    return endpoint_of(own, params);
}

TEST(pollara, moves_gpu_memory_with_no_copy)
{
    pollara_pair().run(move_as_usual);
    pollara_pair().env("UCX_RNDV_SCHEME", "put_zcopy").run(move_as_usual);
    pollara_pair()
        .env("UCX_ROCM_DMABUF_PATCHES", "core")
        .env("UCX_ROCM_DMABUF_SPANS", "yes")
        .run([](rank &self) {
            gpu_link both(self);
            both.transfer_all(vmm_memory(large), 0, large, route::dmabuf);
        });
}

TEST(pollara, does_so_on_each_release_of_ucx)
{
    for (const std::string &prefix : other_ucx_prefixes()) {
        pollara_pair()
            .preload_plugin()
            .env("LD_LIBRARY_PATH", prefix + "/lib")
            .may_log(
                "UCP API version is incompatible|'rc_verbs' is not available")
            .run(move_as_usual);
    }
}

TEST(pollara, does_so_for_a_thread_that_sleeps_and_handles_errors)
{
    pollara_pair().machine({"--completion=late"}).run([](rank &self) {
        link_options options = handling_errors();
        options.wakeup = true;
        move_both_kinds(self, options);
    });
}

TEST(pollara, does_so_if_rocr_starts_after_the_ranks_have_connected)
{
    pollara_pair().env("UCX_TLS", "ud,rocm_rc,rocm_copy").run([](rank &self) {
        link both(self);
        const growth by_rdma("nic.rdma_bytes");
        both.transfer_all(host_memory(large), 0, large, std::nullopt);
        EXPECT_EQ(by_rdma(), 0U);
        both.transfer_all(vmm_memory(large), 0, large, route::dmabuf);
    });
}

TEST(pollara, does_so_with_ucps_older_protocols)
{
    pollara_pair().env("UCX_PROTO_ENABLE", "n").run([](rank &self) {
        gpu_link both(self);
        both.transfer(operation::tag, vmm_memory(large, 2), 0, large,
                      route::dmabuf);
    });
}

TEST(pollara, leaves_a_nodes_own_traffic_to_rocm_ipc)
{
    pollara_pair().env("UCX_TLS", "^tcp,rc_verbs").run([](rank &self) {
        gpu_link both(self);
        const pool_memory mine(large, self.index());
        // Before 1.19, UCP gives puts and gets to a NIC if there is one.
        if (ucx_minor() < 19) {
            both.transfer(operation::tag, mine, 0, large, route::ipc);
        } else {
            both.transfer_all(mine, 0, large, route::ipc);
        }
        EXPECT_EQ(machine_counter("nic.rdma_bytes"), 0U);
    });
}

TEST(pollara, connects_threads_while_others_transfer)
{
    pollara_pair().run([](rank &self) {
        link_options options;
        options.threads = true;
        gpu_link both(self, options);
        const vmm_memory mine(large);
        // The peer's asynchronous thread makes and connects an endpoint for
        // each.
        self.send(self.other(), both.local.address());
        const std::string peer = self.receive(self.other());
        std::atomic<bool> is_done{false};
        std::thread connector([&] {
            for (int round = 0; round < 5; ++round) {
                worker spare(both.ucp);
                EXPECT_EQ(spare.flush(spare.connect(peer)), UCS_OK);
            }
            is_done = true;
        });
        for (bool are_done = false; !are_done;) {
            both.transfer_all(mine, 0, large, route::dmabuf);
            const bool own = is_done;
            self.send_value(self.other(), own);
            are_done = self.receive_value<bool>(self.other()) && own;
        }
        connector.join();
    });
}

TEST(pollara, serves_a_client_that_connects_to_a_listener)
{
    pollara_pair()
        .env("UCX_TLS", "^sm,rocm_ipc,rc_verbs")
        .env("UCX_NET_DEVICES", "sim0:1,lo")
        .run([](rank &self) {
            const vmm_memory mine(large);
            mine.fill(self.index());
            const context ucp;
            worker own(ucp);
            self.while_waiting = [&] { ucp_worker_progress(own.get()); };
            ucp_ep_h ep = self.index() == 0 ? connect_to_listener(self, own)
                                            : accept_one(self, own);
            const route_meter meter;
            self.barrier();
            EXPECT_EQ(own.wait(self.index() == 0
                                   ? own.send(ep, mine.at(), large)
                                   : own.receive(mine.at(), large)),
                      UCS_OK);
            EXPECT_TRUE(meter.shows(route::dmabuf, large));
            EXPECT_TRUE(mine.holds(0));
            self.barrier();
            const ucp_request_param_t plain{};
            own.wait(ucp_ep_close_nbx(ep, &plain));
            self.barrier();
            self.while_waiting = nullptr;
        });
}

TEST(peer_that_lacks_it, is_served_through_host_memory)
{
    for (const char *setting :
         {"UCX_ROCM_DMABUF_RC", "UCX_IB_GPU_DIRECT_RDMA"}) {
        for (const int lacking : {0, 1}) {
            pollara_pair()
                .may_log("UCX_ROCM_DMABUF_RC=no")
                .run([&](rank &self) {
                    if (self.index() == lacking) {
                        setenv(setting, "no", 1);
                    }
                    gpu_link both(self);
                    both.transfer_all(pool_memory(large), 1, MiB, std::nullopt);
                    both.transfer_all(vmm_memory(large, 8), 1, MiB,
                                      std::nullopt);
                    EXPECT_EQ(machine_counter("nic.rdma_bytes"), 0U);
                });
        }
    }
}

TEST(peer_that_lacks_it, keeps_ucxs_own_rc_beside_yes)
{
    job()
        .ranks(2)
        .over_nic()
        .quick_start()
        .env("UCX_TLS", "^sm,tcp,rocm_ipc")
        .run([](rank &self) {
            if (self.index() == 0) {
                setenv("UCX_ROCM_DMABUF_RC", "yes", 1);
            }
            gpu_link both(self);
            both.transfer_all(vmm_memory(large, 2), 0, large, route::dmabuf);
        });
}

TEST(killed_peer, fails_every_request)
{
    if (handling_errors().stages_gets()) {
        GTEST_SKIP() << "this UCX's gets use no registration";
    }
    pollara_pair()
        .machine({"--completion=late"})
        .kills(1)
        .may_log("Endpoint timeout")
        .run([](rank &self) {
            gpu_link both(self, handling_errors());
            const vmm_memory mine(large);
            const mapping mapped(both.ucp, mine);
            self.send(self.other(), mapped.pack());
            const remote_region theirs(both.ep(), self.receive(self.other()));
            EXPECT_EQ(both.local.flush(both.ep()), UCS_OK);
            die_if_second(both);
            std::vector<void *> requests;
            // More than the transport queues.
            for (size_t i = 0; i < 20000; ++i) {
                const size_t at = i % 500 * 8 * KiB;
                requests.push_back(
                    theirs.get(mine.at(at), 4 * KiB, at, mapped.get()));
            }
            for (void *request : requests) {
                ASSERT_NE(both.local.wait(request), UCS_OK);
            }
            EXPECT_EQ(both.local.peer_error(), UCS_ERR_ENDPOINT_TIMEOUT);
        });
}

// UD alone would take 30 s.
TEST(killed_peer, is_found_by_the_keepalive)
{
    pollara_pair()
        .env("UCX_KEEPALIVE_INTERVAL", "10ms")
        .kills(1)
        .timeout(20)
        .run([](rank &self) {
            gpu_link both(self, handling_errors());
            EXPECT_EQ(both.local.flush(both.ep()), UCS_OK);
            die_if_second(both);
            while (both.local.peer_error() == UCS_OK) {
                ucp_worker_progress(both.local.get());
            }
            EXPECT_EQ(both.local.peer_error(), UCS_ERR_ENDPOINT_TIMEOUT);
        });
}

// A short put has returned success by then, and there is no error handler.
TEST(lost_put, fails_the_next_flush)
{
    for (const bool whole_worker : {false, true}) {
        pollara_pair()
            .logs("ERROR .*a transfer through sim0 failed: the peer's NIC "
                  "refused the key",
                  1)
            .may_log("error during flush|flush failed")
            .run([&](rank &self) {
                link_options options;
                options.without_cache = true;
                gpu_link both(self, options);
                const vmm_memory mine(large);
                EXPECT_EQ(both.local.flush(both.ep()), UCS_OK);
                const std::string dead = mapping(both.ucp, mine).pack();
                self.send(self.other(), dead);
                const remote_region theirs(both.ep(),
                                           self.receive(self.other()));
                if (self.index() == 0) {
                    const uint64_t word = 7;
                    const ucp_request_param_t plain{};
                    EXPECT_EQ(both.local.wait(theirs.put(&word, 8)), UCS_OK);
                    while (ucp_worker_progress(both.local.get()) != 0) {
                    }
                    EXPECT_NE(whole_worker
                                  ? both.local.wait(ucp_worker_flush_nbx(
                                        both.local.get(), &plain))
                                  : both.local.flush(both.ep()),
                              UCS_OK);
                }
                self.barrier();
                _exit(status_of_this_rank());
            });
    }
}

// The NIC fails the write, and UD would still carry the news that it is done.
TEST(failed_rendezvous, is_no_success_for_the_receiver)
{
    pollara_pair()
        .env("UCX_RNDV_SCHEME", "put_zcopy")
        .logs("a transfer through sim0 failed: the NIC refused the local key",
              1)
        .may_log("freed while registered|was not matched|Input/output|was not "
                 "returned to mpool")
        .run([](rank &self) {
            gpu_link both(self);
            vmm_memory mine(large);
            both.transfer(operation::tag, mine, 0, large, route::dmabuf);
            both.abandon();
            if (self.index() == 0) {
                self.while_waiting = nullptr;
                void *sent = both.local.send(both.ep(), mine.at(), large);
                mine.unmap(0);
                EXPECT_NE(both.local.wait(sent), UCS_OK);
                self.barrier();
            } else {
                void *received = both.local.receive(mine.at(), large);
                self.barrier();
                while (ucp_worker_progress(both.local.get()) != 0) {
                }
                EXPECT_NE(ucp_request_check_status(received), UCS_OK);
            }
            self.barrier();
            _exit(status_of_this_rank());
        });
}

} // namespace
} // namespace rocm_dmabuf::test
