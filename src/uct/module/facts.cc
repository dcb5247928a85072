// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/base/status.h"
#include "uct/module/components.h"
#include "uct/module/patching.h"
#include "util/plugin_facts.h"

[[gnu::visibility("default")]] void
rocm_dmabuf_facts(rocm_dmabuf::facts::reader *read, void *context) noexcept
{
    using namespace rocm_dmabuf;
    if (!uct::is_enabled()) {
        return;
    }
    const auto tell = [&](const char *kind,
                          std::initializer_list<const char *> fields) {
        read(context, kind, fields.begin(), fields.size());
    };
    uct::guarded("cannot report", [&] {
        for (const uct::patch_report &each : uct::patch_reports()) {
            tell(facts::patch,
                 {each.name, each.state, each.reason.c_str(), each.buys});
        }
        return UCS_OK;
    });
}
