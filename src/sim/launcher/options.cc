#include "config.h"

#include "sim/launcher/options.h"

#include "sim/machine/fault_spec.h"
#include "sim/machine/parse.h"
#include "sim/machine/system.h"

#include <algorithm>
#include <filesystem>

namespace rocm_dmabuf::sim {
namespace {

using std::string_view;
using moves = kernel_traits::move_notify;

template <typename type>
using choice = std::pair<string_view, type>;

struct preset {
    const char *release;
    kernel_traits kernel;
    nic_description nic;
    bool dkms;
};

constexpr kernel_traits current_kernel{true, true, moves::option};
constexpr kernel_traits hidden_kernel{false, true, moves::option};
constexpr kernel_traits no_p2pdma_kernel{true, false, moves::option};
constexpr kernel_traits new_kernel{true, true, moves::always_on};
constexpr kernel_traits old_kernel{true, false, moves::missing};
constexpr nic_description dmabuf_nic{true, false};
constexpr nic_description peermem_nic{false, true};
constexpr nic_description host_only_nic{false, false};

constexpr choice<preset> presets[] = {
    {"current", {"6.16.0-sim", current_kernel, dmabuf_nic, false}},
    {"linux-7.2", {"7.2.0-sim", new_kernel, dmabuf_nic, false}},
    {"container", {"6.16.0-sim", hidden_kernel, dmabuf_nic, false}},
    {"no-p2pdma", {"6.16.0-sim", no_p2pdma_kernel, dmabuf_nic, false}},
    {"old-peermem", {"5.4.0-sim", old_kernel, peermem_nic, true}},
    {"neither", {"5.4.0-sim", old_kernel, host_only_nic, false}},
};
constexpr choice<bool> yes_or_no[] = {{"yes", true}, {"no", false}};
constexpr choice<bool> links[] = {{"xgmi", true}, {"pcie", false}};
constexpr choice<bool> drivers[] = {{"mainline", false}, {"dkms", true}};
constexpr choice<bar_size> bars[] = {{"large", bar_size::large},
                                     {"small", bar_size::small},
                                     {"guard", bar_size::guard}};
constexpr choice<uint32_t> architectures[] = {
    {"gfx90a", 90010}, {"gfx908", 90008}, {"gfx942", 90402}};
constexpr choice<const char *> peermem_places[] = {{"mm", "/sys/kernel/mm"},
                                                   {"kernel", "/sys/kernel"},
                                                   {"sys", "/sys"},
                                                   {"none", ""}};
constexpr choice<runtime_model> models[] = {
    {"none", runtime_model::none},
    {"rocm7", runtime_model::rocm7},
    {"rocm7-patched", runtime_model::rocm7_patched}};

/// One "--name=value", and the ways to read its value.
class option {
public:
    explicit option(string_view text) : text_(text) {}

    string_view name() const { return text_.substr(0, text_.find('=')); }
    bool has_value() const { return name().size() < text_.size(); }

    [[noreturn]] void reject(const std::string &problem) const
    {
        throw usage_error(std::string(text_) + ": " + problem);
    }

    string_view value() const
    {
        if (text_.size() <= name().size() + 1) {
            reject("expected " + std::string(name()) + "=VALUE");
        }
        return text_.substr(name().size() + 1);
    }

    int number(int least, int most) const
    {
        const auto parsed = parse_number(value());
        if (!parsed.has_value() || *parsed < static_cast<uint64_t>(least) ||
            *parsed > static_cast<uint64_t>(most)) {
            reject("expected a number from " + std::to_string(least) + " to " +
                   std::to_string(most));
        }
        return *parsed;
    }

    uint64_t size() const
    {
        const auto parsed = parse_size(value());
        if (parsed.value_or(0) == 0) {
            reject("expected a positive size such as 4096, 64M or 16G");
        }
        return *parsed;
    }

    template <typename type, size_t count>
    type one_of(const choice<type> (&choices)[count], string_view word) const
    {
        std::string expected;
        for (const auto &[candidate, meaning] : choices) {
            if (candidate == word) {
                return meaning;
            }
            expected += expected.empty() ? "expected one of " : ", ";
            expected += candidate;
        }
        reject(expected);
    }

    template <typename type, size_t count>
    type one_of(const choice<type> (&choices)[count]) const
    {
        return one_of(choices, value());
    }

    /// A value for every NIC there could be.
    std::vector<string_view> per_nic() const
    {
        std::vector<string_view> values = split(value(), ',');
        if (values.size() > max_nics) {
            reject("more values than there can be NICs");
        }
        const string_view last = values.back();
        values.resize(max_nics, last);
        return values;
    }

    std::string directory() const
    {
        std::error_code error;
        const auto path = std::filesystem::canonical(value(), error);
        if (error || !std::filesystem::is_directory(path, error)) {
            reject(error ? error.message() : "not a directory");
        }
        return path;
    }

    template <size_t capacity>
    void store(std::array<char, capacity> &field, string_view text) const
    {
        if (text.size() >= capacity) {
            reject("too long");
        }
        field.fill('\0');
        text.copy(field.data(), text.size());
    }

private:
    string_view text_;
};

uint32_t kfd_minor_version(const option &given)
{
    constexpr uint64_t newest = 17;
    const auto parts = split(given.value(), '.');
    const uint64_t minor = parse_number(parts.back()).value_or(0);
    if (parts.size() != 2 || parts[0] != "1" || minor < 1 || minor > newest) {
        given.reject("expected 1.1 to 1." + std::to_string(newest));
    }
    return minor;
}

bool apply_gpu_option(const option &given, description &hardware)
{
    const string_view name = given.name();
    if (name == "--gpus") {
        hardware.gpus = given.number(0, max_gpus);
    } else if (name == "--partitions") {
        hardware.partitions = given.number(1, max_partitions);
    } else if (name == "--cpus") {
        hardware.cpus = given.number(1, max_cpus);
    } else if (name == "--vram") {
        hardware.vram_bytes = given.size();
    } else if (name == "--bar") {
        hardware.bar = given.one_of(bars);
    } else if (name == "--link") {
        hardware.xgmi = given.one_of(links);
    } else if (name == "--gfx") {
        hardware.gfx_version = given.one_of(architectures);
    } else if (name == "--svm") {
        hardware.svm = !given.has_value() || given.one_of(yes_or_no);
    } else if (name == "--driver") {
        hardware.dkms = given.one_of(drivers);
    } else if (name == "--kfd-version") {
        hardware.kfd_minor_version = kfd_minor_version(given);
    } else {
        return false;
    }
    return true;
}

std::string file_name(const option &given, string_view name)
{
    if (name.empty() || name[0] == '.' || name.find('/') != string_view::npos) {
        given.reject("expected a name that can be a file's");
    }
    return std::string(name);
}

void set_on_each_nic(const option &given, description &hardware,
                     bool nic_description::*ability)
{
    const auto values = given.per_nic();
    for (size_t nic = 0; nic < values.size(); ++nic) {
        hardware.nics[nic].*ability = given.one_of(yes_or_no, values[nic]);
    }
}

bool apply_nic_option(const option &given, options &result)
{
    const string_view name = given.name();
    if (name == "--nics") {
        result.hardware.nic_count = given.number(0, max_nics);
    } else if (name == "--nic-dmabuf") {
        set_on_each_nic(given, result.hardware, &nic_description::dmabuf);
    } else if (name == "--peermem") {
        set_on_each_nic(given, result.hardware, &nic_description::peermem);
    } else if (name == "--nic-driver") {
        result.nic_drivers.clear();
        for (const string_view driver : given.per_nic()) {
            result.nic_drivers.push_back(file_name(given, driver));
        }
    } else if (name == "--nic-max-mr") {
        result.hardware.nic_max_mr = given.size();
    } else if (name == "--peermem-sysfs") {
        result.peermem_sysfs = given.one_of(peermem_places);
    } else {
        return false;
    }
    return true;
}

void add_fault(const option &given, description &hardware)
{
    std::string problem;
    if (!parse_fault(given.value(), problem).has_value()) {
        given.reject(problem);
    }
    given.store(hardware.faults,
                hardware.faults.data() + std::string(given.value()) + '\n');
}

void set_completion(const option &given, description &hardware)
{
    const auto parts = split(given.value(), ':');
    const auto seed = parse_number(parts.size() == 2 ? parts[1] : "1");
    hardware.late_completion = parts[0] == "late" && parts.size() <= 2;
    if (!seed.has_value() ||
        (!hardware.late_completion && given.value() != "prompt")) {
        given.reject("expected prompt, late or late:SEED");
    }
    hardware.completion_seed = *seed;
}

bool apply_other_option(const option &given, options &result)
{
    const string_view name = given.name();
    description &hardware = result.hardware;
    if (name == "--kernel-release") {
        given.store(hardware.kernel_release, file_name(given, given.value()));
    } else if (name == "--root") {
        given.store(hardware.evidence_root, given.directory());
    } else if (name == "--fault") {
        add_fault(given, hardware);
    } else if (name == "--completion") {
        set_completion(given, hardware);
    } else if (name == "--runtime-model") {
        hardware.model = given.one_of(models);
    } else if (name == "--trace-calls") {
        hardware.trace_calls = !given.has_value() || given.one_of(yes_or_no);
    } else if (name == "--report") {
        result.report = given.value();
    } else if (name == "--run-dir") {
        result.run_parent = given.directory();
    } else if (name == "--help" || name == "-h") {
        result.requested = options::action::help;
    } else if (name == "--version") {
        result.requested = options::action::version;
    } else {
        return name == "--machine";
    }
    return true;
}

/// A preset gives only defaults, so it goes first wherever it stands.
options defaults_for(const std::vector<option> &all)
{
    preset chosen = presets[0].second;
    for (const option &given : all) {
        if (given.name() == "--machine") {
            chosen = given.one_of(presets);
        }
    }
    options result;
    result.kernel = chosen.kernel;
    result.nic_drivers.assign(max_nics, "mlx5_core");
    result.hardware.nics.fill(chosen.nic);
    result.hardware.dkms = chosen.dkms;
    string_view(chosen.release)
        .copy(result.hardware.kernel_release.data(), description::max_release);
    return result;
}

} // namespace

options parse_options(const std::vector<std::string> &arguments)
{
    std::vector<option> all;
    auto next = arguments.begin();
    while (next != arguments.end() && starts_with(*next, "-")) {
        const string_view text = *next++;
        if (text == "--") {
            break;
        }
        all.emplace_back(text);
    }

    options result = defaults_for(all);
    for (const option &given : all) {
        if (!apply_gpu_option(given, result.hardware) &&
            !apply_nic_option(given, result) &&
            !apply_other_option(given, result)) {
            given.reject("unknown option");
        }
    }
    if (result.hardware.gpu_agents() > max_gpu_agents) {
        throw usage_error("--gpus times --partitions must not exceed " +
                          std::to_string(max_gpu_agents));
    }
    result.command.assign(next, arguments.end());
    if (result.command.empty() && result.requested == options::action::run) {
        throw usage_error("no command given");
    }
    return result;
}

} // namespace rocm_dmabuf::sim
