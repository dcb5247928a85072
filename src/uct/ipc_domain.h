#pragma once

#include "share/exporter.h"
#include "uct/abi/declarations.h"

namespace rocm_dmabuf::uct {

/// The memory domain of rocm_ipc. It is apart from rocm_dmabuf because UCP
/// would otherwise send host memory through that transport too.
struct ipc_domain : abi::md {
    /// One for the process, while any of these domains is open.
    std::shared_ptr<share::exporter> exporter;
};

inline const share::remote_key &key_of(uct_rkey_t rkey)
{
    return *reinterpret_cast<const share::remote_key *>(rkey);
}

} // namespace rocm_dmabuf::uct
