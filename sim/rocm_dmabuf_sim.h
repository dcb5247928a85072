// SPDX-License-Identifier: BSD-3-Clause
/* Control of the simulated machine from a program that runs on it.
 *
 * There is no library to link. Look the functions up with
 * dlsym(RTLD_DEFAULT, ...): they are absent on a real machine. All are
 * thread-safe. rocm-dmabuf-sim(1) lists the counters and the fault syntax. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Reads a counter of the whole machine. Returns 0, ENOENT for an unknown name,
 * or another errno value. */
int rocm_dmabuf_sim_counter(const char *name, uint64_t *value);

/* The same, for the calling process alone. */
int rocm_dmabuf_sim_process_counter(const char *name, uint64_t *value);

/* Arms a fault in the calling process, as --fault does. Returns 0 or EINVAL. */
int rocm_dmabuf_sim_fault(const char *spec);

/* Disarms every fault in the calling process, those of --fault included. */
void rocm_dmabuf_sim_clear_faults(void);

/* Stops (non-zero) or resumes the calling process's GPU queues. Once a hold has
 * returned, no copy is under way. */
void rocm_dmabuf_sim_hold_engines(int hold);

#ifdef __cplusplus
}
#endif
