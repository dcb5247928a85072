// SPDX-License-Identifier: BSD-3-Clause
// Lets dlsym() find the function that a model adds to ROCr.
#include "config.h"

#include "sim/process/process.h"
#include "sim/rocr/batch_copy.h"

#include <dlfcn.h>

namespace rocm_dmabuf::sim {
namespace {

using lookup_function = void *(void *, const char *);

lookup_function *real_dlsym()
{
    static std::atomic<void *> found;
    if (found == nullptr) {
        found = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    }
    return reinterpret_cast<lookup_function *>(found.load());
}

// Not strcmp(), which a sanitizer replaces and is still looking up.
bool names_batch_copy(const char *name)
{
    const char *wanted = batch_copy_name;
    for (; *wanted != '\0' && *wanted == *name; ++wanted) {
        ++name;
    }
    return *wanted == *name;
}

void *find_batch_copy(void *scope, const char *name)
{
    void *own = real_dlsym()(scope, name);
    return own == nullptr && real_dlsym()(scope, "hsa_init") != nullptr
               ? reinterpret_cast<void *>(batch_copy)
               : own;
}

} // namespace

extern "C" [[gnu::used]] lookup_function *choose_dlsym(void *scope,
                                                       const char *name)
{
    return scope != RTLD_NEXT && names_batch_copy(name) &&
                   find_machine() != nullptr &&
                   hardware().model != runtime_model::none
               ? find_batch_copy
               : real_dlsym();
}

// The real one goes by its caller's address, so it has to be jumped to.
asm(R"(
    .pushsection .text
    .globl dlsym
    .type dlsym, @function
dlsym:
    .cfi_startproc
    endbr64
    sub $24, %rsp
    .cfi_adjust_cfa_offset 24
    mov %rdi, (%rsp)
    mov %rsi, 8(%rsp)
    call choose_dlsym@PLT
    mov (%rsp), %rdi
    mov 8(%rsp), %rsi
    add $24, %rsp
    .cfi_adjust_cfa_offset -24
    jmp *%rax
    .cfi_endproc
    .size dlsym, . - dlsym
    .popsection
)");

} // namespace rocm_dmabuf::sim
