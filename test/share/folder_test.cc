// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Processes that have network namespaces of their own meet in a folder.

#include "share/ipc_pair.h"
#include "share/socket.h"
#include "share/socket_folder.h"
#include "support/job_folder.h"
#include "util/error.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>

namespace rocm_dmabuf::test {
namespace {

namespace fs = std::filesystem;

const char *const setting = "UCX_ROCM_DMABUF_SOCKET_DIR";

class socket_folder : public testing::Test {
protected:
    size_t files() const
    {
        return std::distance(fs::directory_iterator(folder), {});
    }

    static std::string refusal_of(const std::string &path)
    {
        try {
            return "accepted as " + share::vet_socket_folder(path);
        } catch (const error &failure) {
            return failure.what();
        }
    }

    const job_folder temporary;
    const std::string folder = temporary.path;
    job pods = job().ranks(2).prefer({"--nics=0"}).quick_start();
};

void transfer_between_pods(rank &self, route expected)
{
    if (self.index() == 1 && unshare(CLONE_NEWNET) != 0) {
        skip_job("this user may not create a network namespace");
    }
    link both(self);
    both.transfer_all(pool_memory(4 * MiB), 1, 3 * MiB, expected);
    both.transfer_all(vmm_memory(4 * MiB, 2), 1, 3 * MiB, expected);
}

TEST_F(socket_folder, needs_no_setting)
{
    pods.run([](rank &self) { transfer_between_pods(self, route::ipc); });
}

TEST_F(socket_folder, may_have_another_name_in_each_process)
{
    pods.run([&](rank &self) {
        ASSERT_EQ(chdir(folder.c_str()), 0);
        setenv(setting, self.index() == 0 ? "." : (folder + "//").c_str(), 1);
        transfer_between_pods(self, route::ipc);
    });
    // A skip kills the other rank, which then cannot remove its socket.
    EXPECT_TRUE(IsSkipped() || files() == 0);
}

TEST_F(socket_folder, that_is_not_shared_gives_one_warning_in_each_process)
{
    pods.logs("WARN .*rocm_ipc is not used.*another network "
              "namespace.*share.*SOCKET_DIR",
              2)
        .run([&](rank &self) {
            setenv(setting, self.index() == 0 ? "" : folder.c_str(), 1);
            transfer_between_pods(self, route::staging);
        });
}

TEST_F(socket_folder, that_one_process_cannot_write_to_is_used_by_neither)
{
    pods.env(setting, folder)
        .logs("WARN .*SOCKET_DIR cannot be used: .*Read-only", 1)
        .logs("WARN .*rocm_ipc is not used", 2)
        .run([&](rank &self) {
            const char *path = folder.c_str();
            if (self.index() == 1 &&
                (unshare(CLONE_NEWNS) != 0 ||
                 mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) !=
                     0 ||
                 mount(path, path, nullptr, MS_BIND, nullptr) != 0 ||
                 mount(nullptr, path, nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY,
                       nullptr) != 0)) {
                skip_job("this user may not mount");
            }
            transfer_between_pods(self, route::staging);
        });
}

TEST_F(socket_folder, that_is_bad_is_reported_and_costs_only_other_namespaces)
{
    pods.env(setting, "/nonexistent")
        .logs("WARN .*SOCKET_DIR cannot be used: cannot find '/nonexistent'", 2)
        .run([](rank &self) {
            link both(self);
            both.transfer_all(pool_memory(MiB), 0, MiB, route::ipc);
        });
}

TEST_F(socket_folder, loses_the_socket_of_a_killed_process_to_the_next_one)
{
    pods.env(setting, folder).ranks(1);
    job(pods).kills(0).run([](rank &self) {
        const ipc_side side(self);
        raise(SIGKILL);
    });
    job(pods).run([&](rank &self) {
        EXPECT_EQ(files(), 1U);
        const fs::path left = *fs::directory_iterator(folder);
        const ipc_side side(self);
        EXPECT_FALSE(fs::exists(left));
        EXPECT_EQ(files(), 1U);
    });
}

TEST_F(socket_folder, keeps_live_sockets_and_other_files)
{
    const share::random_id name = share::make_random_id();
    const share::folder_socket live(folder, name);
    const share::socket_address not_yet_listening(
        folder + "/" + share::socket_name(share::make_random_id()));
    const unique_fd starting = share::open_socket();
    ASSERT_EQ(
        bind(starting.get(), not_yet_listening.get(), not_yet_listening.length),
        0);
    std::ofstream(folder + "/" + share::socket_name({})) << "no socket";

    const share::folder_socket next(folder, share::make_random_id());
    EXPECT_EQ(files(), 4U);
    EXPECT_EQ(fs::status(folder + "/" + share::socket_name(name)).permissions(),
              fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(socket_folder, is_refused_if_others_could_replace_a_socket)
{
    const std::string inner = folder + "/inner";
    ASSERT_EQ(mkdir(inner.c_str(), 0700), 0);
    for (const mode_t mode : {0777, 0770}) {
        chmod(folder.c_str(), mode);
        EXPECT_EQ(
            count_lines(refusal_of(folder), "other users may replace.*chmod"),
            1);
        EXPECT_EQ(refusal_of(inner), refusal_of(folder));
    }
    chmod(folder.c_str(), 01777);
    EXPECT_EQ(refusal_of(inner), "accepted as " + inner);
    if (chown(folder.c_str(), 12345, 0) == 0) {
        EXPECT_EQ(refusal_of(inner), folder + " belongs to another user");
    }
}

TEST_F(socket_folder, is_refused_if_it_is_a_file_or_too_long)
{
    std::ofstream(folder + "/file") << "text";
    EXPECT_EQ(refusal_of(folder + "/file"), folder + "/file is not a folder");
    std::string longest = folder + "/";
    longest.resize(58, 'x');
    fs::create_directory(longest);
    fs::create_directory(longest + "x");
    const share::random_id name = share::make_random_id();
    const share::folder_socket made(share::vet_socket_folder(longest), name);
    EXPECT_TRUE(fs::is_socket(longest + "/" + share::socket_name(name)));
    EXPECT_EQ(refusal_of(longest + "x"),
              longest + "x is longer than 58 characters");
}

TEST_F(socket_folder, gets_no_request_through_a_planted_link_or_socket)
{
    const share::random_id other = share::make_random_id();
    const share::folder_socket listening(folder, other);
    const std::string path = folder + "/" + share::socket_name(other);
    const auto expect_unheard = [&](const share::random_id &wanted) {
        EXPECT_THROW(share::call(wanted, {}, folder), error);
        EXPECT_LT(accept(listening.listener(), nullptr, nullptr), 0);
    };
    const share::random_id linked = share::make_random_id();
    fs::create_symlink(path, folder + "/" + share::socket_name(linked));
    expect_unheard(linked);
    if (chown(path.c_str(), 12345, 0) == 0) {
        expect_unheard(other);
    }
}

} // namespace
} // namespace rocm_dmabuf::test
