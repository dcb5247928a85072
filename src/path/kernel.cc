// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "path/kernel.h"

#include "path/amdgpu.h"
#include "path/line_reader.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <utility>
#include <vector>

namespace rocm_dmabuf::path {

namespace {

// Distributions' configs have about 300 KiB, and kallsyms up to 20 MiB.
constexpr size_t config_limit = 8 << 20;
constexpr size_t kallsyms_limit = 128 << 20;

constexpr std::string_view p2pdma_option = "CONFIG_PCI_P2PDMA";
constexpr std::string_view move_notify_option = "CONFIG_DMABUF_MOVE_NOTIFY";

constexpr version move_notify_always_on_since = {7, 1};

bool exists(const kernel_location &kernel, const std::string &file)
{
    return ::access((kernel.root + file).c_str(), F_OK) == 0;
}

/// /proc/config.gz is first because only it is sure to match what is running.
std::vector<std::string> config_files(const std::string &release)
{
    return {"/proc/config.gz",
            "/boot/config-" + release,
            "/usr/lib/modules/" + release + "/config",
            "/lib/modules/" + release + "/config",
            "/usr/lib/ostree-boot/config-" + release,
            "/usr/lib/kernel/config-" + release,
            "/lib/modules/" + release + "/build/.config",
            "/usr/src/linux-headers-" + release + "/.config",
            "/usr/src/kernels/" + release + "/.config",
            "/usr/src/linux-" + release + "/.config"};
}

/// Applies one line to `value`. As in Kconfig, the last setting wins, and any
/// comment but "is not set" says nothing.
void apply_config_line(std::string_view line, std::string_view option,
                       answer &value)
{
    const size_t start = line.find(option);
    if (start == std::string_view::npos) {
        return;
    }
    const std::string_view before = line.substr(0, start);
    const std::string_view after = line.substr(start + option.size());
    if (before.empty() && after == "=y") {
        value = answer::yes;
    } else if ((before.empty() && after == "=n") ||
               (before == "# " && after == " is not set")) {
        value = answer::no;
    }
}

/// The third field of "ADDRESS TYPE NAME [MODULE]".
std::string_view symbol_of(std::string_view line)
{
    const size_t space = line.find(' ');
    if (space == std::string_view::npos || space + 3 >= line.size()) {
        return {};
    }
    line.remove_prefix(space + 3);
    return line.substr(0, line.find('\t'));
}

/// Collects evidence from the best source down. The first answer stands.
class kernel_reader {
public:
    explicit kernel_reader(const kernel_location &kernel) : kernel_(kernel) {}

    kernel_reading read()
    {
        for (const std::string &file : config_files(kernel_.release)) {
            read_config(file);
            if (known(facts_.p2pdma) &&
                (known(facts_.move_notify) || has_no_move_notify_option())) {
                break;
            }
        }
        if (has_no_move_notify_option()) {
            offer(facts_.move_notify, answer::yes,
                  "Linux " + kernel_.release + " always has move notification");
        }
        if (!known(facts_.p2pdma)) {
            read_kallsyms();
        }

        offer(facts_.p2pdma, answer::unknown,
              "no kernel config or kallsyms tells of CONFIG_PCI_P2PDMA" +
                  problems_);
        offer(facts_.move_notify, answer::unknown,
              "no kernel config tells of CONFIG_DMABUF_MOVE_NOTIFY");
        facts_.amdgpu = read_amdgpu(kernel_);
        return {facts_, settled_};
    }

private:
    static bool known(const finding &fact)
    {
        return fact.value != answer::unknown;
    }

    static void offer(finding &fact, answer value, std::string detail)
    {
        if (!known(fact)) {
            fact = {value, std::move(detail)};
        }
    }

    static void offer_option(finding &fact, std::string_view option,
                             answer value, const std::string &file)
    {
        offer(fact, value,
              std::string(option) +
                  (value == answer::yes ? "=y in " : " is not set in ") + file);
    }

    bool has_no_move_notify_option() const
    {
        const std::optional<version> number = parse_version(kernel_.release);
        return number.has_value() && *number >= move_notify_always_on_since;
    }

    bool succeeded(const std::string &file, const read_result &result)
    {
        if (result.error != 0 && result.error != ENOENT &&
            result.error != ENOTDIR) {
            // Without descriptors every file fails alike: one is enough.
            if (settled_) {
                problems_ += "; " + file + ": " + result.problem();
            }
            settled_ = settled_ && !is_transient(result.error);
        }
        return result.error == 0;
    }

    void read_config(const std::string &file)
    {
        answer p2pdma = answer::unknown;
        answer move_notify = answer::unknown;
        const read_result result = read_lines(
            kernel_.root + file, config_limit, [&](std::string_view line) {
                apply_config_line(line, p2pdma_option, p2pdma);
                apply_config_line(line, move_notify_option, move_notify);
                return true;
            });
        if (succeeded(file, result)) {
            offer_option(facts_.p2pdma, p2pdma_option, p2pdma, file);
            offer_option(facts_.move_notify, move_notify_option, move_notify,
                         file);
        }
    }

    void read_kallsyms()
    {
        const std::string file = "/proc/kallsyms";
        std::string p2pdma_symbol;
        bool has_old_name = false;
        bool has_new_name = false;
        const read_result result = read_lines(
            kernel_.root + file, kallsyms_limit, [&](std::string_view line) {
                const std::string_view name = symbol_of(line);
                if (name == "pci_p2pdma_distance_many" ||
                    name == "pci_p2pdma_add_resource") {
                    p2pdma_symbol = name;
                }
                has_old_name |= name == "dma_buf_move_notify";
                has_new_name |= name == "dma_buf_invalidate_mappings";
                return p2pdma_symbol.empty() || !(has_old_name || has_new_name);
            });
        if (!succeeded(file, result)) {
            return;
        }

        if (!p2pdma_symbol.empty()) {
            offer(facts_.p2pdma, answer::yes, file + " lists " + p2pdma_symbol);
        } else if (has_old_name || has_new_name) {
            // An absence counts only in a list that is seen to be the real one.
            offer(facts_.p2pdma, answer::no,
                  file + " lacks the functions of CONFIG_PCI_P2PDMA");
        }
        // The old name proves nothing: it exists with the option off.
        if (has_new_name) {
            offer(facts_.move_notify, answer::yes,
                  file + " lists dma_buf_invalidate_mappings");
        }
    }

    const kernel_location &kernel_;
    kernel_evidence facts_;
    std::string problems_;
    bool settled_ = true;
};

} // namespace

kernel_location running_kernel()
{
    utsname name = {};
    return {"", ::uname(&name) == 0 ? name.release : ""};
}

kernel_reading read_kernel(const kernel_location &kernel)
{
    return kernel_reader(kernel).read();
}

std::optional<std::string> find_peermem_client(const kernel_location &kernel)
{
    for (const char *parent : {"/sys/kernel/mm", "/sys/kernel", "/sys"}) {
        std::string file = std::string(parent) + "/memory_peers/amdkfd/version";
        if (exists(kernel, file)) {
            return file;
        }
    }
    return std::nullopt;
}

// Only AMD's own build of amdgpu has the client, and only that has a version.
bool may_have_peermem(const kernel_location &kernel)
{
    if (find_peermem_client(kernel)) {
        return true;
    }
    if (!exists(kernel, "/sys/module/amdgpu/version")) {
        return false;
    }
    bool is_listed = false;
    bool is_empty = true;
    read_lines(kernel.root + "/proc/kallsyms", kallsyms_limit,
               [&](std::string_view line) {
                   is_empty = false;
                   is_listed =
                       symbol_of(line) == "ib_register_peer_memory_client";
                   return !is_listed;
               });
    return is_listed || is_empty;
}

} // namespace rocm_dmabuf::path
