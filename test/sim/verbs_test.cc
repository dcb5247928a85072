// SPDX-License-Identifier: BSD-3-Clause
// The NIC: the rules of registration and protection, and completion.
#include "config.h"

#include "gpu.h"
#include "loopback.h"

#include <sys/mman.h>

#include <csignal>

namespace rocm_dmabuf::test {
namespace {

/// An address that has nothing to do with where the memory is.
constexpr uint64_t iova = 0x7000000000;

struct gpu_buffer {
    runtime rocr;
    char *memory = rocr.gpus[0].allocate(whole_buffer);
    unique_fd dmabuf = export_dmabuf(memory);

    ibv_mr *register_with(const nic &adapter, uint64_t offset = page,
                          size_t length = page, uint64_t address = iova,
                          int access = all_access) const
    {
        return ibv_reg_dmabuf_mr(adapter.pd.get(), offset, length, address,
                                 dmabuf.get(), access);
    }

    ibv_mr *register_address(const nic &adapter, size_t offset = 0,
                             size_t length = page) const
    {
        return ibv_reg_mr(adapter.pd.get(), memory + offset, length,
                          all_access);
    }

    uint64_t word_at(size_t offset) const
    {
        return *reinterpret_cast<uint64_t *>(memory + offset);
    }
};

int register_fd(const nic &adapter, int fd)
{
    return error_of(
        ibv_reg_dmabuf_mr(adapter.pd.get(), 0, page, 0, fd, all_access));
}

TEST(sim_verbs, checks_a_dmabuf_registration_as_the_kernel_does)
{
    on_machine({}, [] {
        const nic adapter;
        const gpu_buffer buffer;
        const unique_fd plain(memfd_create("plain", 0));
        ASSERT_EQ(ftruncate(plain.get(), page), 0);
        EXPECT_EQ(register_fd(adapter, -1), EBADF);
        EXPECT_EQ(register_fd(adapter, plain.get()), EINVAL);

        const auto attempt = [&](auto... arguments) {
            return error_of(buffer.register_with(adapter, arguments...));
        };
        EXPECT_EQ(attempt(8, whole_buffer - 8, iova + 8), 0);
        EXPECT_EQ(attempt(8, whole_buffer - 7, iova + 8), EINVAL);
        EXPECT_EQ(attempt(8, page, iova), EINVAL);
        EXPECT_EQ(attempt(-page, 2 * page), EINVAL);
        EXPECT_EQ(attempt(0, 0), EINVAL);
        EXPECT_EQ(attempt(0, page, iova, IBV_ACCESS_REMOTE_WRITE), EINVAL);
        EXPECT_EQ(attempt(0, page, iova, all_access | IBV_ACCESS_ON_DEMAND),
                  EINVAL);
        EXPECT_EQ(counter("nic.registrations.dmabuf"), 1U);
        EXPECT_EQ(counter("nic.registrations.refused"), 7U);
    });
}

TEST(sim_verbs, gives_each_nic_its_own_abilities)
{
    on_machine(
        {"--nics=2", "--nic-dmabuf=yes,no", "--peermem=no,yes",
         "--nic-max-mr=1M"},
        [] {
            const nic first(0);
            const nic second(1);
            const gpu_buffer buffer;
            EXPECT_EQ(error_of(buffer.register_with(first)), 0);
            EXPECT_EQ(error_of(buffer.register_address(first)), EFAULT);
            EXPECT_EQ(register_fd(second, -1), EOPNOTSUPP);
            EXPECT_EQ(error_of(buffer.register_with(second)), EOPNOTSUPP);
            EXPECT_EQ(error_of(buffer.register_address(second)), 0);
            EXPECT_EQ(error_of(buffer.register_with(first, 0, mebibyte + 1)),
                      EINVAL);
            EXPECT_EQ(counter("nic0.registrations.peermem"), 0U);
            EXPECT_EQ(counter("nic1.registrations.peermem"), 1U);
        });
}

TEST(sim_verbs, checks_key_bounds_domain_and_access)
{
    on_machine({}, [] {
        const nic adapter;
        const nic other_domain;
        const gpu_buffer buffer;
        auto open = own(buffer.register_with(adapter));
        const auto closed =
            own(buffer.register_with(adapter, page, page, iova, 0));
        const auto foreign = own(buffer.register_with(other_domain));
        const uint32_t key = open->rkey;
        const uint64_t last = iova + page - sizeof(uint64_t);
        const ibv_sge word = adapter.word_sge();

        EXPECT_EQ(adapter.write_word(last, key), IBV_WC_SUCCESS);
        EXPECT_EQ(counter("nic.bytes.dmabuf"), sizeof(uint64_t));
        EXPECT_EQ(counter("nic.bytes.host"), sizeof(uint64_t));
        EXPECT_EQ(
            adapter.transfer(IBV_WR_ATOMIC_FETCH_AND_ADD, word, last, key),
            IBV_WC_SUCCESS);
        EXPECT_EQ(buffer.word_at(2 * page - sizeof(uint64_t)), 43U);

        EXPECT_EQ(adapter.write_word(last + 1, key), IBV_WC_REM_ACCESS_ERR);
        EXPECT_EQ(adapter.write_word(iova - 1, key), IBV_WC_REM_ACCESS_ERR);
        EXPECT_EQ(adapter.write_word(iova, foreign->rkey),
                  IBV_WC_REM_ACCESS_ERR);
        for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
                                           IBV_WR_ATOMIC_FETCH_AND_ADD}) {
            EXPECT_EQ(adapter.transfer(opcode, word, iova, closed->rkey),
                      IBV_WC_REM_ACCESS_ERR);
        }
        const ibv_sge too_long{word.addr, word.length + 1, word.lkey};
        EXPECT_EQ(adapter.transfer(IBV_WR_RDMA_WRITE, too_long, iova, key),
                  IBV_WC_LOC_PROT_ERR);
        EXPECT_EQ(adapter.transfer(IBV_WR_RDMA_READ, {iova, 1, closed->lkey},
                                   iova, key),
                  IBV_WC_LOC_PROT_ERR);
        EXPECT_EQ(ibv_dealloc_pd(adapter.pd.get()), EBUSY);

        open.reset();
        open = own(buffer.register_with(adapter));
        EXPECT_EQ(adapter.write_word(iova, key), IBV_WC_REM_ACCESS_ERR);
    });
}

TEST(sim_verbs, shows_host_memory_only_at_its_iova_and_with_its_rights)
{
    on_machine({}, [] {
        const nic adapter;
        alignas(page) static std::array<uint64_t, 2> words{7, 8};
        const auto register_at = [&](uint64_t address) {
            return ibv_reg_mr_iova(adapter.pd.get(), words.data(),
                                   sizeof(words), address,
                                   IBV_ACCESS_REMOTE_READ);
        };
        EXPECT_EQ(error_of(register_at(page + 8)), EINVAL);
        const auto region = own(register_at(page));
        const auto read = [&](uint64_t address) {
            return adapter.transfer(IBV_WR_RDMA_READ, adapter.word_sge(),
                                    address, region->rkey);
        };
        EXPECT_EQ(read(page + 8), IBV_WC_SUCCESS);
        EXPECT_EQ(adapter.word, 8U);
        EXPECT_EQ(read(page + 9), IBV_WC_REM_ACCESS_ERR);
        EXPECT_EQ(read(reinterpret_cast<uint64_t>(words.data())),
                  IBV_WC_REM_ACCESS_ERR);
        EXPECT_EQ(adapter.write_word(page, region->rkey),
                  IBV_WC_REM_ACCESS_ERR);
        EXPECT_EQ(words[0], 7U);
    });
}

TEST(sim_verbs, keeps_a_registered_buffer_alive)
{
    on_machine({}, [] {
        const nic adapter;
        gpu_buffer buffer;
        const uint64_t vram = counter("gpu.vram_bytes");
        auto region = own(buffer.register_with(adapter));
        buffer.dmabuf.reset();
        check(hsa_amd_memory_pool_free(buffer.memory));
        EXPECT_EQ(adapter.write_word(iova, region->rkey), IBV_WC_SUCCESS);
        EXPECT_EQ(counter("gpu.vram_bytes"), vram);
        EXPECT_EQ(counter("nic.registrations.live"), 2U);
        region.reset();
        EXPECT_EQ(counter("gpu.vram_bytes"), vram - whole_buffer);
        EXPECT_EQ(counter("nic.registrations.live"), 1U);
    });
}

TEST(sim_verbs, pins_one_kfd_buffer_through_peermem)
{
    on_machine({"--peermem=yes"}, [] {
        const nic adapter;
        const gpu_buffer buffer;
        const auto region = own(buffer.register_address(adapter, page));
        EXPECT_EQ(adapter.write_word(reinterpret_cast<uint64_t>(region->addr),
                                     region->rkey),
                  IBV_WC_SUCCESS);
        EXPECT_EQ(buffer.word_at(page), adapter.word);
        EXPECT_EQ(counter("nic.bytes.peermem"), sizeof(uint64_t));
        EXPECT_EQ(
            error_of(buffer.register_address(adapter, page, whole_buffer)),
            EFAULT);

        char *vmm = map_handle(buffer.rocr.gpus[0].create_handle(page), page);
        check(buffer.rocr.gpus[0].grant(vmm, page));
        check(buffer.rocr.cpus[0].grant(vmm, page));
        EXPECT_EQ(error_of(ibv_reg_mr(adapter.pd.get(), vmm, page, all_access)),
                  EFAULT);
    });
}

TEST(sim_verbs, injects_faults_but_not_into_the_probe)
{
    on_machine({"--peermem=yes", "--fault=reg-dmabuf:count=1:errno=EIO",
                "--fault=reg-peermem:count=1", "--trace-calls"},
               [] {
                   const nic adapter;
                   const gpu_buffer buffer;
                   EXPECT_EQ(register_fd(adapter, -1), EBADF);
                   EXPECT_EQ(error_of(buffer.register_with(adapter)), EIO);
                   EXPECT_EQ(error_of(buffer.register_with(adapter)), 0);
                   EXPECT_EQ(error_of(buffer.register_address(adapter)),
                             EFAULT);
                   EXPECT_EQ(error_of(buffer.register_address(adapter)), 0);
                   arm("ibv_alloc_pd");
                   EXPECT_EQ(ibv_alloc_pd(adapter.context.get()), nullptr);
                   EXPECT_EQ(errno, ENOMEM);
                   EXPECT_EQ(counter("calls.ibv_alloc_pd"), 2U);
               });
}

TEST(sim_verbs, connects_only_with_every_attribute_and_the_right_lid)
{
    on_machine({"--nics=2"}, [] {
        const nic adapter;
        const owned<ibv_qp> qp = adapter.create_qp();
        ibv_qp_attr attributes{};
        attributes.qp_state = IBV_QPS_INIT;
        EXPECT_EQ(ibv_modify_qp(qp.get(), &attributes, IBV_QP_STATE), EINVAL);
        nic::connect(qp.get(), nic(1).lid(), qp->qp_num);
        nic::post(qp.get(), IBV_WR_SEND, adapter.word_sge());
        EXPECT_EQ(adapter.next_completion().status, IBV_WC_RETRY_EXC_ERR);
    });
}

TEST(sim_verbs, holds_a_send_until_there_is_a_receive)
{
    on_machine({"--nics=2"}, [] {
        const nic sender(0);
        nic receiver(1);
        const owned<ibv_qp> from = sender.create_qp();
        const owned<ibv_qp> to = receiver.create_qp();
        nic::connect(from.get(), receiver.lid(), to->qp_num);
        nic::connect(to.get(), sender.lid(), from->qp_num);
        nic::post(from.get(), IBV_WR_SEND, sender.word_sge());
        ibv_wc entry{};
        EXPECT_EQ(ibv_poll_cq(sender.cq.get(), 1, &entry), 0);

        receiver.word = 0;
        ibv_sge into = receiver.word_sge();
        ibv_recv_wr work{0, nullptr, &into, 1};
        ibv_recv_wr *bad = nullptr;
        ASSERT_EQ(ibv_post_recv(to.get(), &work, &bad), 0);
        EXPECT_EQ(receiver.next_completion().byte_len, sizeof(uint64_t));
        EXPECT_EQ(sender.next_completion().status, IBV_WC_SUCCESS);
        EXPECT_EQ(receiver.word, sender.word);
    });
}

TEST(sim_verbs, reaches_a_sleeping_peer_and_notices_its_death)
{
    on_machine({}, [] {
        struct address {
            uint32_t qp;
            ibv_sge word;
        } remote{};
        nic local;
        const owned<ibv_qp> qp = local.create_qp();
        std::array<int, 2> ends{};
        ASSERT_EQ(pipe(ends.data()), 0);
        const pid_t child = start_child([&] {
            nic peer;
            peer.word = 7;
            const owned<ibv_qp> own_qp = peer.create_qp();
            nic::connect(own_qp.get(), peer.lid(), qp->qp_num);
            const address own_address{own_qp->qp_num, peer.word_sge()};
            ASSERT_GT(write(ends[1], &own_address, sizeof(own_address)), 0);
            pause();
        });
        ASSERT_GT(read(ends[0], &remote, sizeof(remote)), 0);
        nic::connect(qp.get(), local.lid(), remote.qp);
        nic::post(qp.get(), IBV_WR_RDMA_READ, local.word_sge(),
                  remote.word.addr, remote.word.lkey);
        EXPECT_EQ(local.next_completion().status, IBV_WC_SUCCESS);
        EXPECT_EQ(local.word, 7U);
        EXPECT_EQ(counter("nic.bytes.host"), 2 * sizeof(uint64_t));
        EXPECT_EQ(process_counter("nic.bytes.host"), sizeof(uint64_t));

        // The peer has posted no receive, and is not reaped until the end.
        nic::post(qp.get(), IBV_WR_SEND, local.word_sge());
        kill(child, SIGKILL);
        EXPECT_EQ(local.next_completion().status, IBV_WC_RETRY_EXC_ERR);
        EXPECT_TRUE(
            eventually([] { return counter("nic.registrations.live") == 1; }));
        wait_for(child);
    });
}

TEST(sim_verbs, ignores_clean_up_in_a_forked_child)
{
    on_machine({}, [] {
        nic adapter;
        const auto clean_up = [&] { adapter.word_region.reset(); };
        EXPECT_EQ(wait_for(start_child(clean_up)), 0);
        const ibv_sge word = adapter.word_sge();
        EXPECT_EQ(adapter.write_word(word.addr, word.lkey), IBV_WC_SUCCESS);
    });
}

TEST(sim_verbs, reads_the_data_late_and_wakes_a_sleeper)
{
    on_machine({"--completion=late"}, [] {
        nic adapter;
        uint64_t target = 0;
        const auto region = own(
            ibv_reg_mr(adapter.pd.get(), &target, sizeof(target), all_access));
        const owned<ibv_qp> qp = adapter.loopback();
        EXPECT_TRUE(eventually([&] {
            adapter.word = 1;
            EXPECT_EQ(ibv_req_notify_cq(adapter.cq.get(), 0), 0);
            nic::post(qp.get(), IBV_WR_RDMA_WRITE, adapter.word_sge(),
                      reinterpret_cast<uint64_t>(&target), region->rkey);
            adapter.word = 2;
            ibv_cq *cq = nullptr;
            void *user_data = nullptr;
            EXPECT_EQ(ibv_get_cq_event(adapter.events.get(), &cq, &user_data),
                      0);
            ibv_ack_cq_events(cq, 1);
            adapter.next_completion();
            return target == 2;
        }));
    });
}

TEST(sim_verbs, reorders_only_between_queue_pairs_when_late)
{
    on_machine({"--completion=late:3"}, [] {
        constexpr uint64_t requests = 16;
        const nic adapter;
        const std::array<owned<ibv_qp>, 2> pairs = {adapter.loopback(),
                                                    adapter.loopback()};
        const ibv_sge word = adapter.word_sge();
        EXPECT_TRUE(eventually([&] {
            for (uint64_t id = 0; id < requests; ++id) {
                nic::post(pairs[id % 2].get(), IBV_WR_RDMA_READ, word,
                          word.addr, word.lkey, id);
            }
            std::array<uint64_t, 2> next = {0, 1};
            bool overtaken = false;
            for (uint64_t i = 0; i < requests; ++i) {
                const uint64_t id = adapter.next_completion().wr_id;
                EXPECT_EQ(id, std::exchange(next[id % 2], id + 2));
                overtaken = overtaken || id != i;
            }
            return overtaken;
        }));
    });
}

} // namespace
} // namespace rocm_dmabuf::test
