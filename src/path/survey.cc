// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "path/survey.h"

#include "path/amdgpu.h"
#include "path/probe_domain.h"
#include "path/vram_trial.h"

#include <utility>

namespace rocm_dmabuf::path {

namespace {

nic find_nic(const verbs_table &verbs, const std::string &name)
{
    for (const nic &device : list_nics(verbs).nics) {
        if (device.name == name) {
            return device;
        }
    }
    return {name, "", ""};
}

} // namespace

survey::survey(gpu_runtime runtime)
    : survey(std::move(runtime), running_kernel, load_verbs)
{
}

survey::survey(gpu_runtime runtime,
               std::function<kernel_location()> locate_kernel,
               std::function<verbs_table()> load_verbs)
    : runtime_(std::move(runtime)), locate_kernel_(std::move(locate_kernel)),
      load_verbs_(std::move(load_verbs))
{
}

evidence survey::runtime_evidence(const std::string &nic_name) const
{
    evidence facts;
    facts.nic_name = nic_name;
    facts.runtime_exports = runtime_.exports_dmabuf;
    facts.only_apus = runtime_.only_apus;
    facts.vram_bytes = runtime_.vram_bytes;
    return facts;
}

decision survey::decide(const std::string &nic_name, mode wanted)
{
    evidence facts = runtime_evidence(nic_name);
    if (wanted != mode::no && facts.runtime_exports) {
        facts.nic = abilities(nic_name);
    }
    if (facts.nic.dmabuf.value == answer::yes) {
        facts.kernel = kernel();
        if (!plainly_stays_in_vram(facts)) {
            facts.trial = trial(nic_name);
        }
    }
    if (!dmabuf_wins(wanted, facts)) {
        facts.peermem = peermem(nic_name);
    }
    if (facts.nic.dmabuf.value != answer::yes &&
        facts.peermem.value == answer::yes) {
        facts.kernel.amdgpu = read_amdgpu(locate_kernel_());
    }
    return choose(wanted, facts);
}

decision survey::explain(const std::string &nic_name, mode wanted)
{
    evidence facts = runtime_evidence(nic_name);
    facts.nic = abilities(nic_name);
    facts.kernel = kernel();
    if (wanted != mode::no && !plainly_stays_in_vram(facts)) {
        facts.trial = trial(nic_name);
    }
    facts.peermem = peermem(nic_name);
    return choose(wanted, facts);
}

bool survey::peermem_works(const std::string &nic_name)
{
    return peermem(nic_name).value == answer::yes;
}

nic_list survey::nics()
{
    return list_nics(load_verbs_());
}

kernel_evidence survey::kernel()
{
    const lock_guard lock(mutex_);
    if (kernel_.has_value()) {
        return *kernel_;
    }
    const kernel_reading reading = read_kernel(locate_kernel_());
    if (reading.settled) {
        kernel_ = reading.facts;
    }
    return reading.facts;
}

nic_evidence survey::abilities(const std::string &nic_name)
{
    const lock_guard lock(mutex_);
    nic_evidence &known = abilities_[nic_name];
    if (known.dmabuf.value == answer::unknown) {
        const verbs_table verbs = load_verbs_();
        known = {probe_dmabuf(verbs, nic_name),
                 driver_pins(find_nic(verbs, nic_name))};
    }
    return known;
}

uint64_t survey::largest_region(const std::string &nic_name)
{
    const lock_guard lock(mutex_);
    std::optional<uint64_t> &known = regions_[nic_name];
    if (!known) {
        known = probe_largest_region(load_verbs_(), nic_name);
    }
    return known.value_or(UINT64_MAX);
}

finding survey::peermem(const std::string &nic_name)
{
    const lock_guard lock(mutex_);
    finding &known = peermem_[nic_name];
    if (known.value == answer::unknown) {
        known = gather_peermem(nic_name);
    }
    return known;
}

finding survey::trial(const std::string &nic_name)
{
    if (!runtime_.exports_dmabuf ||
        abilities(nic_name).dmabuf.value != answer::yes) {
        return {answer::unknown, "there is no dma-buf to try"};
    }
    const lock_guard lock(mutex_);
    finding &known = trials_[nic_name];
    if (known.value == answer::unknown) {
        const verbs_table verbs = load_verbs_();
        known = try_registering(runtime_, probe_domain(verbs, nic_name),
                                locate_kernel_().root);
    }
    return known;
}

finding survey::gather_peermem(const std::string &nic_name)
{
    // A registered client is of no use to a driver that never asks it, as
    // soft-RoCE and most drivers in mainline Linux do not.
    const verbs_table verbs = load_verbs_();
    if (driver_uses_peer_clients(find_nic(verbs, nic_name))) {
        if (const auto file = find_peermem_client(locate_kernel_())) {
            return {answer::yes, *file + " exists"};
        }
    }

    finding result = {answer::unknown,
                      "no VRAM could be allocated for a trial registration"};
    if (runtime_.with_trial_buffer != nullptr) {
        runtime_.with_trial_buffer([&](void *address, size_t size) {
            result = probe_peermem(verbs, nic_name, address, size);
        });
    }
    return result;
}

} // namespace rocm_dmabuf::path
