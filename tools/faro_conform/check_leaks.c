/* The promise that a registration ends with its region. What it costs shows in the process. */
#include "window.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CYCLES = 1000, PASSES = 4, PAGE = 4096, PLACES = 16, LEAST_LEAK = 16 };

static size_t heap_in_use(void)
{
#if defined(__GLIBC__) && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 33)
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
#else
    return 0;
#endif
}

/* The bytes that are pinned or locked. */
static size_t pages_in_use(void)
{
    FILE *status = fopen("/proc/self/status", "re");
    if (status == NULL) {
        return 0;
    }
    size_t bytes = 0;
    for (char line[256]; fgets(line, sizeof line, status) != NULL;) {
        if (strncmp(line, "VmPin:", 6) == 0 || strncmp(line, "VmLck:", 6) == 0) {
            bytes += strtoull(line + 6, NULL, 10) * KIB;
        }
    }
    fclose(status);
    return bytes;
}

/* Returns the size of the handle. */
static size_t register_and_end(probe_t *probe, char *bytes)
{
    char handle[FARO_COMM_MAX_HANDLE];
    size_t size;
    faro_region_t *region = register_bytes(probe, bytes, PAGE);
    must(probe, probe->engine->mem_pack(probe->engine, region, sizeof handle, handle, &size),
         "mem_pack");
    unregister(probe, region);
    return size;
}

/* Pools and caches grow for a while, but a leak shows in every pass. */
void check_registrations_end(probe_t *probe)
{
    if (probe->rank != 0) {
        return;
    }
    char *bytes = scratch(probe, (size_t)PLACES * PAGE);
    const size_t first_size = register_and_end(probe, bytes);
    size_t least_growth = SIZE_MAX;
    for (int pass = 0; pass < PASSES; pass++) {
        const size_t before = heap_in_use() + pages_in_use();
        for (size_t i = 0; i < CYCLES; i++) {
            (void)register_and_end(probe, bytes + i % PLACES * PAGE);
            probe->beats++;
        }
        linger(probe);
        const size_t after = heap_in_use() + pages_in_use();
        const size_t growth = after > before ? after - before : 0;
        least_growth = growth < least_growth ? growth : least_growth;
    }
    expect(probe, least_growth / CYCLES < LEAST_LEAK, "each region leaks about %zu bytes",
           least_growth / CYCLES);
    /* A handle loses its key when the component has run out. */
    expect(probe, register_and_end(probe, bytes) >= first_size,
           "registrations leak: none is left after %d regions, one at a time", PASSES * CYCLES);
}
