// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "unseen/facts.h"

#include "sim/rocm_dmabuf_sim.h"

#include <dlfcn.h>
#include <hsa/hsa.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>

namespace rocm_dmabuf::test::unseen {
namespace {

bool is_mapped(const char *library)
{
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        if (line.find(library) != std::string::npos) {
            return true;
        }
    }
    return false;
}

bool rocr_is_started()
{
    void *rocr = dlopen(rocr_name, RTLD_NOW | RTLD_NOLOAD);
    if (rocr == nullptr) {
        return false;
    }
    const auto ask = reinterpret_cast<decltype(&hsa_system_get_info)>(
        dlsym(rocr, "hsa_system_get_info"));
    uint16_t major = 0;
    return ask(HSA_SYSTEM_INFO_VERSION_MAJOR, &major) == HSA_STATUS_SUCCESS;
}

template <typename Handle>
std::istringstream printed(void (*print)(Handle, FILE *), Handle object)
{
    char *text = nullptr;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    print(object, stream);
    std::fclose(stream);
    std::istringstream lines(text);
    std::free(text);
    return lines;
}

/// In the order of their numbers, with a space after each.
std::string domains_of(ucp_context_h context)
{
    std::string names;
    std::istringstream lines = printed(ucp_context_print_info, context);
    for (std::string line; std::getline(lines, line);) {
        std::array<char, 64> name{};
        if (std::sscanf(line.c_str(), "# md %*d : component %*d %63s",
                        name.data()) == 1) {
            names += std::string(name.data()) + ' ';
        }
    }
    return names;
}

std::map<std::string, uint64_t> nic_counters()
{
    const auto read = reinterpret_cast<decltype(&rocm_dmabuf_sim_counter)>(
        dlsym(RTLD_DEFAULT, "rocm_dmabuf_sim_counter"));
    if (read == nullptr) {
        give_up("this needs the simulator");
    }
    std::map<std::string, uint64_t> counters;
    for (int nic = 0;; ++nic) {
        for (const char *kind : {"dmabuf", "peermem", "host"}) {
            const std::string name =
                "nic" + std::to_string(nic) + ".bytes." + kind;
            uint64_t count = 0;
            if (read(name.c_str(), &count) != 0) {
                return counters;
            }
            counters[std::to_string(nic) + ' ' + kind] = count;
        }
    }
}

} // namespace

void tell(const std::string &name, const std::string &value)
{
    std::printf("fact %s %s\n", name.c_str(), value.c_str());
    std::fflush(stdout);
}

void tell(const std::string &name, uint64_t value)
{
    tell(name, std::to_string(value));
}

void tell_of_process()
{
    unsigned major = 0;
    unsigned minor = 0;
    unsigned release = 0;
    ucp_get_version(&major, &minor, &release);
    tell("ucx_minor", minor);
    tell("threads",
         std::distance(std::filesystem::directory_iterator("/proc/self/task"),
                       {}));
    tell("plugin_mapped", is_mapped("/libuct_rocmdmabuf.so"));
    tell("own_module_mapped", is_mapped("/libuct_rocm.so"));
    tell("rocr_mapped", is_mapped("/libhsa-runtime64"));
    tell("rocr_started", rocr_is_started());
}

// The plugin's domains shift the numbers of the others, so lanes are told by
// name: "TRANSPORT/DEVICE.PATH PEERS_DOMAIN ROLE...".
void tell_of_lanes(rank &self, const connection &link)
{
    const std::string domains = domains_of(link.context());
    tell("domains", domains);
    self.send(self.other(), domains);
    std::istringstream received(self.receive(self.other()));
    const std::vector<std::string> peers_domains(
        std::istream_iterator<std::string>(received), {});
    if (link.to_peer() == nullptr) {
        return;
    }
    std::istringstream lines = printed(ucp_ep_print_info, link.to_peer());
    for (std::string line; std::getline(lines, line);) {
        std::array<char, 64> resource{};
        unsigned domain = 0;
        int roles = 0;
        if (std::sscanf(line.c_str(),
                        "# lane[%*d]: %*d:%63s md[%*d] -> md[%u]%*s seg %*u%n",
                        resource.data(), &domain, &roles) == 2) {
            tell("lane", std::string(resource.data()) + ' ' +
                             peers_domains.at(domain) + line.substr(roles));
        }
    }
}

nic_meter::nic_meter() : before_(nic_counters()) {}

void nic_meter::tell_of(const std::string &step) const
{
    for (const auto &[name, count] : nic_counters()) {
        if (count != before_.at(name)) {
            std::ostringstream value;
            value << step << ' ' << name << ' ' << count - before_.at(name);
            tell("bytes", value.str());
        }
    }
}

} // namespace rocm_dmabuf::test::unseen
