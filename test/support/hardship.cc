// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "support/hardship.h"

#include "support/probes.h"

#include <fcntl.h>

#include <csignal>
#include <filesystem>
#include <fstream>

namespace rocm_dmabuf::test {
namespace {

bool all_threads_stand(pid_t process)
{
    for (const auto &thread : std::filesystem::directory_iterator(
             "/proc/" + std::to_string(process) + "/task")) {
        std::string line;
        if (std::getline(std::ifstream(thread.path() / "stat"), line) &&
            line.at(line.rfind(')') + 2) != 'T') {
            return false;
        }
    }
    return true;
}

} // namespace

no_descriptors::no_descriptors()
{
    limit_descriptors(128);
    for (int fd = 0; (fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) >= 0;) {
        taken_.emplace_back(fd);
    }
}

// The limit on processes does not bind root, but no stack this large fits.
no_threads::no_threads()
{
    pthread_getattr_default_np(&before_);
    pthread_attr_t impossible;
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, size_t{1} << 60);
    EXPECT_EQ(pthread_setattr_default_np(&impossible), 0);
    pthread_attr_destroy(&impossible);
}

no_threads::~no_threads()
{
    pthread_setattr_default_np(&before_);
    pthread_attr_destroy(&before_);
}

stopped_process::stopped_process(pid_t process) : process_(process)
{
    EXPECT_EQ(kill(process, SIGSTOP), 0);
    EXPECT_TRUE(eventually([&] { return all_threads_stand(process); }));
}

stopped_process::~stopped_process()
{
    kill(process_, SIGCONT);
}

} // namespace rocm_dmabuf::test
