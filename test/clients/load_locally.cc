// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Loads the module that $WHEEL_CLIENT names as Python loads an extension, and
// calls its main. It links no UCX of its own.

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

int main(int argc, char **argv)
{
    const char *file = std::getenv("WHEEL_CLIENT");
    if (file == nullptr) {
        std::fputs("WHEEL_CLIENT is not set\n", stderr);
        return 2;
    }
    void *module = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    void *entry = module != nullptr ? dlsym(module, "main") : nullptr;
    if (entry == nullptr) {
        std::fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    return reinterpret_cast<int (*)(int, char **)>(entry)(argc, argv);
}
