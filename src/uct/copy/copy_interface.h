// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/memory/export_check.h"
#include "rocm/runtime/spare_descriptors.h"
#include "uct/base/domain.h"
#include "uct/base/interface.h"
#include "uct/ucp/staging.h"

namespace rocm_dmabuf::uct {

/// The memory domain rocm_dmabuf.
struct copy_domain : own_domain {
    plugin &shared;
    std::optional<rocm::export_demand> offers_dmabuf{};
    rocm::spare_descriptors spare{};
    metrics::publisher::subscription published =
        shared.metrics_file.subscribe();
};

/// A memory handle of the rocm_dmabuf domain.
struct copy_memh {
    std::optional<rocm::host_region> host;  ///< if it is host memory
    std::optional<held_memory::handle> gpu; ///< if it is GPU memory
    rocm::pool_buffer owned;                ///< if mem_alloc made it
};

/// The transport rocm_copy: copies within this process.
class copy_interface final : public interface {
public:
    copy_interface(abi::md *domain, uct_worker_h worker,
                   const uct_iface_params_t &params,
                   const copy_settings &settings);

    void query(uct_iface_attr_t &attr) const override;
    cost estimate(const abi::perf_attr &operation) override;
    void get_device_address(void * /*address*/) const override {}
    void get_address(void *address) const override;
    std::optional<std::string> obstacle_to(const void *device,
                                           const void *iface) override;
    bool leads_to(const endpoint &ep, const void *iface) const override;

    /// Returns when the bytes are there.
    void copy_short(const transfer &wanted);

private:
    void connect(endpoint &ep, const void *iface) override;
    void before_engines() override { staging_.find(&super); }
    bool ignores_failures(const endpoint &ep) const override
    {
        return staging_.may_include(&ep);
    }
    rocm::place locate_local(const transfer &wanted, size_t done) override;
    rocm::place locate_remote(endpoint &ep, const transfer &wanted, size_t done,
                              operation &started) override;
    bool copy_by_cpu(const transfer &wanted);
    [[gnu::noinline]] void copy_in_parts(const transfer &wanted,
                                         bool local_is_host);

    const bool pipelines_rma_;
    uint64_t address_ = 0;
    ucp::staging_endpoints staging_;
    size_t endpoints_made_ = 0;
};

} // namespace rocm_dmabuf::uct
