// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/memory/export_check.h"
#include "rocm/runtime/spare_descriptors.h"
#include "share/exporter.h"
#include "share/import_cache.h"
#include "uct/base/domain.h"
#include "uct/ipc/pointers.h"

namespace rocm_dmabuf::uct {

/// The memory domain of rocm_ipc. It is apart from rocm_dmabuf because UCP
/// would otherwise send host memory to host memory through that transport too.
struct ipc_domain : own_domain {
    /// One for the process, while any of these domains is open. Null if the
    /// process can have no GPU.
    std::shared_ptr<share::exporter> exporter;
    share::import_cache::budget_ptr imports =
        std::make_shared<share::import_cache::budget>();
    rocm::spare_descriptors spare{};
    rocm::export_demand exports{};
};

} // namespace rocm_dmabuf::uct
