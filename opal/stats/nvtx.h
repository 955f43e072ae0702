/* Showing ranges to NVIDIA's profilers. Without NVTX's header, or a profiler, nothing happens. */
#ifndef FARO_OPAL_NVTX_H
#define FARO_OPAL_NVTX_H

#include <faro/counters.h>

/* Returns what faro_nvtx_end needs. */
uint64_t faro_nvtx_begin(faro_timer_t timer, uint32_t shuffle);
void faro_nvtx_end(faro_timer_t timer, uint64_t range);

#endif
