// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Settings as people type them, in the environment and in ucx.conf.

#include "support/job.h"
#include "support/job_folder.h"
#include "support/ucp_link.h"

namespace rocm_dmabuf::test {
namespace {

void expect_route(job &pair, route expected)
{
    pair.ranks(2).quick_start().run([&](rank &self) {
        link both(self);
        both.transfer(operation::tag, pool_memory(MiB), 0, MiB, expected);
    });
}

job with_both_paths()
{
    return job().over_nic().machine({"--peermem=yes"});
}

TEST(settings, turn_dmabuf_off_in_any_spelling)
{
    for (const char *typed : {"OFF", " False "}) {
        expect_route(with_both_paths().env("UCX_ROCM_COPY_DMABUF", typed),
                     route::peermem);
    }
}

TEST(settings, come_from_a_ucx_conf_that_was_saved_on_windows)
{
    const job_folder folder;
    std::ofstream(folder.path + "/ucx.conf")
        << "\xef\xbb\xbfUCX_ROCM_COPY_DMABUF = \"Off\"  # a trial\r\n"
           "UCX_ROCM_DMABUF_NEAREST_NIC=True \r\n";
    expect_route(with_both_paths()
                     .env("UCX_CONFIG_DIR", folder.path)
                     .may_log("unused environment variables?: UCX_CONFIG_DIR")
                     .may_log("set UCX_WARN_UNUSED_ENV_VARS=n"),
                 route::peermem);
}

TEST(settings, all_take_what_people_type)
{
    expect_route(job()
                     .env("UCX_ROCM_DMABUF_ENABLE", "TRUE")
                     .env("UCX_ROCM_DMABUF_HOOKS", " Auto")
                     .env("UCX_ROCM_DMABUF_IPC", "auto")
                     .env("UCX_ROCM_DMABUF_NEAREST_NIC", "OFF")
                     .env("UCX_ROCM_DMABUF_SPANS", "true")
                     .env("UCX_ROCM_DMABUF_SOCKET_DIR", "/dev/shm ")
                     .env("UCX_ROCM_COPY_ENABLE_ASYNC_ZCOPY", "false")
                     .env("UCX_ROCM_COPY_H2D_THRESH", "64 KiB")
                     .env("UCX_ROCM_COPY_LAT", "5 us")
                     .env("UCX_ROCM_COPY_SIGPOOL_MAX_ELEMS", "INF")
                     .env("UCX_ROCM_IPC_SIGPOOL_MAX_ELEMS", "0")
                     .env("UCX_ROCM_IPC_BATCH_COPIES", "On")
                     .env("UCX_ROCM_IPC_CACHE_IPC_HANDLES", "'1'"),
                 route::ipc);
}

TEST(settings, switch_the_plugin_off_in_any_spelling)
{
    for (const auto &[typed, domains] : {std::pair{"False ", 0}, {"ON", 1}}) {
        job()
            .quick_start()
            .env("UCX_ROCM_DMABUF_ENABLE", typed)
            .logs("Memory domain: rocm_dmabuf$", domains)
            .output_of({ucx_program("ucx_info"), "-d"});
    }
}

TEST(settings, that_cannot_be_read_give_one_message_each_and_their_default)
{
    job pair;
    for (const auto &[name, accepted] :
         {std::pair{"UCX_ROCM_DMABUF_ENABLE", "yes or no"},
          {"UCX_ROCM_DMABUF_HOOKS", "auto, table or reloc"},
          {"UCX_ROCM_DMABUF_SPANS", "auto, yes or no"},
          {"UCX_ROCM_COPY_D2H_THRESH", "a size such as .*"},
          {"UCX_ROCM_COPY_LAT", "a time such as 5us, up to 1ms"},
          {"UCX_ROCM_COPY_SIGPOOL_MAX_ELEMS", "a whole number or inf"},
          {"UCX_ROCM_IPC_CACHE_IPC_HANDLES", "yes or no"},
          {"UCX_ROCM_IPC_CACHE_MAX_REGIONS", "a whole number, inf or auto"}}) {
        pair.env(name, "%s lots")
            .logs(std::string("ERROR .*") + name + " must be " + accepted +
                      ", not '%s lots'; using .",
                  2);
    }
    expect_route(pair, route::ipc);
}

TEST(settings, that_would_crash_or_turn_a_transport_off_are_refused_too)
{
    for (const auto &[latency, size] : {std::pair{"5", "auto"},
                                        {"inf", "inf"},
                                        {"-1", "-1"},
                                        {"1e400", "4t"}}) {
        expect_route(job()
                         .env("UCX_ROCM_IPC_LAT", latency)
                         .env("UCX_ROCM_COPY_LAT", latency)
                         .env("UCX_ROCM_IPC_MIN_ZCOPY", size)
                         .logs("ERROR .*_LAT must be .*; using 5us", 4)
                         .logs("ERROR .*_MIN_ZCOPY must be .*; using 0", 2),
                     route::ipc);
    }
}

TEST(settings, work_at_the_ends_of_their_ranges)
{
    for (const char *latency : {"0", "1ms"}) {
        job()
            .env("UCX_ROCM_IPC_LAT", latency)
            .env("UCX_ROCM_COPY_LAT", latency)
            .ranks(2)
            .quick_start()
            .run([](rank &self) {
                link(self).transfer_all(pool_memory(16 * MiB), 0, 16 * MiB,
                                        route::ipc);
            });
    }
}

} // namespace
} // namespace rocm_dmabuf::test
