/* What the checks of get and put share: regions that neighbours have shown to each other. */
#ifndef FARO_CONFORM_WINDOW_H
#define FARO_CONFORM_WINDOW_H

#include "probe.h"

typedef faro_status_t (*transfer_fn)(comm_engine_t *engine, const faro_transfer_t *transfer);

typedef struct window {
    faro_region_t *region; /* ours, open to the previous rank */
    faro_remote_t *remote; /* the next rank's, or NULL once it has been released */
} window_t;

faro_region_t *register_bytes(probe_t *probe, void *bytes, size_t size);
void unregister(probe_t *probe, faro_region_t *region);

/* Both are collective. Closing unregisters the region. */
window_t window_open(probe_t *probe, faro_region_t *region);
void window_close(probe_t *probe, window_t *window);

/* A transfer of `size` bytes from the start of both regions, which completes `op`. */
faro_transfer_t transfer_of(faro_region_t *local, const window_t *window, size_t size,
                            operation_t *op);
/* Starts it with the engine's `get` or `put`, and awaits its completion. */
void run_transfer(probe_t *probe, transfer_fn start, const faro_transfer_t *transfer);

/* The check behind --huge. */
void check_past_4_gib(probe_t *probe);
/* check_one_sided.c. No shuffler may exist yet, or its progress thread would serve the target. */
void check_put_is_not_early(probe_t *probe);
void check_one_sided(probe_t *probe);
/* check_leaks.c */
void check_registrations_end(probe_t *probe);

#endif
