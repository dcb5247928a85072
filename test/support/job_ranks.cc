// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Inside a job: forks the ranks, and makes one status of their ends.

#include "support/job.h"

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

namespace rocm_dmabuf::test {

void job::run_ranks(const std::function<void(rank &)> &body) const
{
    std::fflush(nullptr);
    std::vector<rank> members = rank::connect_all(ranks_);
    std::vector<pid_t> children;
    for (rank &member : members) {
        children.push_back(fork());
        if (children.back() == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            if (view_ != gpu_view::all) {
                const bool second =
                    view_ == gpu_view::own && member.index() % 2 != 0;
                setenv("ROCR_VISIBLE_DEVICES", second ? "1" : "0", 1);
            }
            {
                rank self = std::move(member);
                members.clear();
                SCOPED_TRACE("rank " + std::to_string(self.index()));
                body(self);
            }
            std::exit(status_of_this_rank());
        }
    }
    members.clear();
    const int result = await_ranks(children);
    std::fflush(nullptr);
    _exit(result);
}

// A skip explains why other ranks were stranded, and nothing else.
int job::await_ranks(const std::vector<pid_t> &children) const
{
    bool failed = false;
    bool skipped = false;
    bool stranded = false;
    for (size_t left = children.size(); left > 0; --left) {
        int status = 0;
        const auto index =
            std::find(children.begin(), children.end(), wait(&status)) -
            children.begin();
        const int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
        const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        if (code == skip_status) {
            skipped = true;
        } else if (code == stranded_status) {
            stranded = true;
        } else if (index != killed_rank_ && signal == SIGABRT &&
                   killer_ == SIGABRT) {
            // UCX aborts the peer of a dead rank, and wait may report it first.
            std::printf("rank %td aborted too\n", index);
        } else if (index == killed_rank_ ? signal != killer_ : code != 0) {
            std::printf("rank %td ended with status %#x\n", index, status);
            failed = true;
            if (signal != 0) {
                break; // the others might wait for it for ever
            }
        } else if (signal == SIGABRT) {
            break;
        }
    }
    if (failed) {
        return 1;
    }
    return skipped ? skip_status : int{stranded};
}

} // namespace rocm_dmabuf::test
