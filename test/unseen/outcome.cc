// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "unseen/outcome.h"

#include <gtest/gtest.h>

#include <sstream>

namespace rocm_dmabuf::test::unseen {
namespace {

// Loopback is the only real device that a job may use.
std::string devices_of(const machine &node)
{
    std::string devices = "lo";
    for (size_t nic = 0; nic < node.nics.size(); ++nic) {
        devices += ",sim" + std::to_string(nic) + ":1";
    }
    return devices;
}

std::string joined(const strings &words)
{
    std::string text;
    for (const std::string &word : words) {
        text += word + ' ';
    }
    return text;
}

std::string rest_of(std::istream &words)
{
    std::string rest;
    std::getline(words >> std::ws, rest);
    return rest;
}

void read_bytes(std::istream &words, size_t nic_count, outcome &result)
{
    std::string step;
    size_t nic = 0;
    std::string kind;
    words >> step >> nic >> kind;
    nic_bytes &bytes =
        result.steps.try_emplace(step, nic_count).first->second.at(nic);
    words >> (kind == "host"     ? bytes.host
              : kind == "dmabuf" ? bytes.dmabuf
                                 : bytes.peermem);
}

void read_lane(std::istream &words, rank_outcome &rank)
{
    std::string resource;
    std::string peers_domain;
    words >> resource >> peers_domain;
    std::set<std::string> roles;
    for (std::string role; words >> role;) {
        roles.insert(role.substr(0, role.find('#')));
    }
    const std::string device = "/sim";
    if (const size_t at = resource.find(device); at != std::string::npos) {
        rank.lanes.push_back({std::stoul(resource.substr(at + device.size())),
                              resource + " to " + peers_domain, roles});
    }
}

void read_line(const std::string &line, const machine &node, outcome &result)
{
    std::istringstream words(line);
    std::string source;
    std::string first;
    std::string name;
    words >> source >> first >> name;
    rank_outcome &rank = result.ranks[source == "1|" ? 1 : 0];
    if (line == "both ranks succeeded") {
        result.succeeded = true;
    } else if (first != "fact") {
        rank.printed.push_back(line);
    } else if (name == "bytes") {
        read_bytes(words, node.nics.size(), result);
        return;
    } else if (name == "lane") {
        read_lane(words, rank);
    } else {
        rank.facts[name] = rest_of(words);
    }
    result.transcript += line + '\n';
}

} // namespace

uint64_t rank_outcome::number(const std::string &name) const
{
    return std::stoull(facts.at(name));
}

bool rank_outcome::has_domain(const std::string &name) const
{
    return facts.at("domains").find(name + ' ') != std::string::npos;
}

outcome run(const scenario &job)
{
    strings command{PROGRAM_DIR "/two_ranks"};
    for (const int index : {0, 1}) {
        const strings words = job.ranks[index].command(index);
        command.insert(command.end(), words.begin(), words.end());
        if (index == 0) {
            command.emplace_back("--");
        }
    }
    std::istringstream lines(test::job()
                                 .machine(job.node.options())
                                 .without_plugin()
                                 .quick_start()
                                 .may_fail()
                                 .env("UCX_TLS", "all")
                                 .env("UCX_NET_DEVICES", devices_of(job.node))
                                 .output_of(command)
                                 .value_or(""));
    outcome result;
    result.transcript =
        joined(job.node.options()) + "-- " + joined(command) + '\n';
    for (std::string line; std::getline(lines, line);) {
        read_line(line, job.node, result);
    }
    for (size_t index = 0; result.succeeded && index < 2; ++index) {
        SCOPED_TRACE(result.transcript);
        const rank_setup &wanted = job.ranks[index];
        const rank_outcome &rank = result.ranks[index];
        EXPECT_EQ(rank.number("ucx_minor"), uint64_t(minor_of(wanted.ucx)));
        EXPECT_EQ(rank.number("plugin_mapped") != 0, wanted.plugin);
        if (!wanted.plugin) {
            EXPECT_EQ(rank.number("own_module_mapped") != 0, wanted.own_module);
        }
    }
    return result;
}

} // namespace rocm_dmabuf::test::unseen
