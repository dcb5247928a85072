#include "config.h"

#include "path/decision.h"

#include <optional>

namespace rocm_dmabuf::path {

namespace {

/// Something that speaks against dma-buf.
struct obstacle {
    std::string cause;
    std::string remedy;
};

/// What makes a dma-buf registration fail, or forbids it.
std::optional<obstacle> hard_obstacle(mode wanted, const evidence &facts)
{
    if (wanted == mode::no) {
        return obstacle{"UCX_ROCM_COPY_DMABUF=no",
                        "unset UCX_ROCM_COPY_DMABUF"};
    }
    if (!facts.runtime_exports) {
        return obstacle{"ROCr cannot export dma-bufs",
                        "use ROCm 6.1 or later and an amdgpu driver with KFD "
                        "interface 1.12 or later"};
    }
    if (facts.nic.dmabuf.value == answer::no) {
        // Only for drivers that can import is it known whether they pin.
        return obstacle{facts.nic.dmabuf.detail,
                        facts.nic.pins.value != answer::unknown
                            ? "update the NIC's kernel driver and rdma-core"
                            : "use a NIC driver that registers dma-bufs (mlx5, "
                              "bnxt_re, efa, irdma, ionic or mana) and "
                              "rdma-core 34 or later"};
    }
    if (facts.nic.dmabuf.value == answer::unknown) {
        return obstacle{facts.nic.dmabuf.detail,
                        "check that ibv_devinfo can open " + facts.nic_name +
                            ", and the limits in ulimit -n and ulimit -l"};
    }
    return std::nullopt;
}

/// What lets the registration succeed, but moves the buffer to host memory.
/// Every cause is listed, so that one change of kernel cures them all.
std::optional<obstacle> kernel_obstacle(const evidence &facts)
{
    std::string causes;
    std::string needs;
    const auto add = [&](const std::string &cause, const char *need) {
        causes += (causes.empty() ? "" : ", and ") + cause;
        needs += (needs.empty() ? "" : " and ") + std::string(need);
    };

    const kernel_evidence &kernel = facts.kernel;
    if (kernel.p2pdma.value == answer::no) {
        add(kernel.p2pdma.detail, "CONFIG_PCI_P2PDMA=y");
    }
    if (kernel.move_notify.value == answer::no) {
        add(kernel.move_notify.detail, "CONFIG_DMABUF_MOVE_NOTIFY=y");
    }
    if (facts.nic.pins.value == answer::yes &&
        kernel.pins_in_vram.value == answer::no) {
        add(facts.nic.pins.detail + " while " + kernel.pins_in_vram.detail,
            "the amdgpu of Linux 6.15 or later");
    }
    if (causes.empty()) {
        return std::nullopt;
    }
    return obstacle{"the kernel would move the buffer out of VRAM: " + causes,
                    "boot a kernel with " + needs};
}

std::optional<obstacle> find_obstacle(mode wanted, const evidence &facts)
{
    std::optional<obstacle> found = hard_obstacle(wanted, facts);
    if (!found.has_value() && wanted != mode::yes) {
        found = kernel_obstacle(facts);
    }
    return found;
}

decision use_dmabuf(const evidence &facts)
{
    decision result;
    result.chosen = route::dmabuf;
    if (const auto overruled = kernel_obstacle(facts)) {
        result.reason = "UCX_ROCM_COPY_DMABUF=yes, though " + overruled->cause;
        result.remedy = overruled->remedy + ", or unset UCX_ROCM_COPY_DMABUF";
        result.warning = facts.nic_name + ": using dma-buf because " +
                         result.reason + ". To keep it in VRAM, " +
                         result.remedy;
        return result;
    }

    const finding &p2pdma = facts.kernel.p2pdma;
    result.reason =
        "ROCr exports dma-bufs, " + facts.nic.dmabuf.detail + ", and " +
        (p2pdma.value == answer::yes
             ? p2pdma.detail
             : "the kernel's support is unknown (" + p2pdma.detail + ")");
    return result;
}

decision use_peermem(const evidence &facts, const obstacle &against)
{
    decision result;
    result.chosen = route::peermem;
    result.reason =
        facts.peermem.detail + "; no dma-buf because " + against.cause;
    result.remedy = "for dma-buf, " + against.remedy;
    return result;
}

decision use_staging(const evidence &facts, const obstacle &against)
{
    decision result;
    result.chosen = route::staging;
    result.reason = "no dma-buf because " + against.cause +
                    "; no peermem because " + facts.peermem.detail;
    result.remedy = "for dma-buf, " + against.remedy + "; for peermem, ";
    result.remedy += facts.peermem.value == answer::no
                         ? "install AMD's amdgpu-dkms driver and an RDMA stack "
                           "with peer memory support"
                         : "check free VRAM, ulimit -n and ulimit -l";
    result.warning = facts.nic_name +
                     ": staging GPU memory through the host, which is slow: " +
                     result.reason + ". Remedy: " + result.remedy;
    return result;
}

} // namespace

const char *name_of(mode value)
{
    switch (value) {
    case mode::yes:
        return "yes";
    case mode::no:
        return "no";
    case mode::try_first:
        break;
    }
    return "try";
}

const char *name_of(route value)
{
    switch (value) {
    case route::dmabuf:
        return "dma-buf";
    case route::peermem:
        return "peermem";
    case route::staging:
        break;
    }
    return "staging";
}

bool dmabuf_wins(mode wanted, const evidence &facts)
{
    return !find_obstacle(wanted, facts).has_value();
}

decision choose(mode wanted, const evidence &facts)
{
    const std::optional<obstacle> against = find_obstacle(wanted, facts);
    if (!against.has_value()) {
        return use_dmabuf(facts);
    }
    return facts.peermem.value == answer::yes ? use_peermem(facts, *against)
                                              : use_staging(facts, *against);
}

} // namespace rocm_dmabuf::path
