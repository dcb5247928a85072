// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/launcher/environment.h"
#include "sim/launcher/failure.h"
#include "sim/launcher/machine_files.h"
#include "sim/launcher/report.h"
#include "sim/launcher/run_directory.h"
#include "sim/launcher/supervisor.h"
#include "sim/machine/buffer_store.h"

#include <sys/stat.h>

#include <cstdio>

namespace rocm_dmabuf::sim {
namespace {

int simulate(const options &given)
{
    std::optional<report_file> report;
    if (!given.report.empty()) {
        report.emplace(given.report);
    }
    const supervisor processes;

    // Ranks that become another user must still be able to read the files.
    const mode_t inherited_umask = umask(0);
    const run_directory directory(given.run_parent);
    const auto simulated = machine::create(directory.path(), given.hardware);
    if (simulated == nullptr) {
        throw_errno("cannot create the machine in " + directory.path());
    }
    const file_tree tree(simulated->file_tree());
    write_devices(tree, given);
    write_kernel_files(tree, given);
    umask(inherited_umask);

    prepare_environment(directory.path());
    const int status = processes.run(given.command, [&] {
        buffer_usage usage;
        buffer_store(*simulated).collect_all(usage);
        return !simulated->state().kernel_crashed;
    });
    if (report.has_value()) {
        report->write(*simulated);
    }
    return simulated->state().kernel_crashed ? exit_signal_base + SIGKILL
                                             : status;
}

int run(const options &given)
{
    switch (given.requested) {
    case options::action::help:
        fputs(help_text, stdout);
        return 0;
    case options::action::version:
        puts("rocm-dmabuf-sim (" PACKAGE_NAME ") " PACKAGE_VERSION);
        return 0;
    case options::action::run:
        break;
    }
    return simulate(given);
}

} // namespace
} // namespace rocm_dmabuf::sim

int main(int argc, char **argv)
{
    namespace sim = rocm_dmabuf::sim;
    try {
        return sim::run(sim::parse_options({argv + 1, argv + argc}));
    } catch (const sim::usage_error &error) {
        fprintf(stderr, "rocm-dmabuf-sim: %s\nTry 'rocm-dmabuf-sim --help'.\n",
                error.what());
    } catch (const std::exception &error) {
        fprintf(stderr, "rocm-dmabuf-sim: %s\n", error.what());
    }
    return sim::exit_launcher_failed;
}
