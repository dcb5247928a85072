// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "support/job.h"
#include "support/uct_link.h"

namespace rocm_dmabuf::test {

inline job quick_pair()
{
    return job().ranks(2).quick_start();
}

/// A range of another rank's memory, with the key to it.
struct remote_buffer {
    remote_buffer(const domain &md, rank &self, int from)
        : address(self.receive_value<char *>(from)), packed(self.receive(from)),
          key(md, packed)
    {
    }

    char *address;
    std::string packed;
    unpacked_key key;
};

/// rocm_ipc at the level of UCT, where a test controls every call.
struct ipc_side {
    explicit ipc_side(rank &self) : self(self) {}

    void publish(int to) const { self.send(to, ipc.address()); }

    /// In a job of two: rank 0 imports, and rank 1 exports.
    bool pair_up()
    {
        if (self.index() == 1) {
            publish(0);
            return false;
        }
        // This starts ROCr, so that a key is mapped when it is unpacked.
        gpu_count();
        their_address = self.receive(1);
        ipc.connect(their_address);
        return true;
    }

    /// After a failure that has ended the endpoint.
    void reconnect()
    {
        ipc.disconnect();
        ipc.connect(their_address);
    }

    std::unique_ptr<registration> offer(const memory &lent, int to = 0) const
    {
        auto registered = std::make_unique<registration>(sharing, lent);
        self.send_value(to, lent.at());
        self.send(to, registered->pack());
        return registered;
    }

    ucs_status_t get(const memory &to, const remote_buffer &from) const
    {
        return ipc.run(operation::get, to.at(), to.size(), from.address,
                       from.key.get());
    }

    rank &self;
    std::string their_address;
    const domain counters;
    const domain sharing{"rocm_dmabuf_ipc"};
    transport ipc{sharing, "rocm_ipc"};
};

} // namespace rocm_dmabuf::test
