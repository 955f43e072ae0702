/* The context, which assembles the layers. */
#ifndef FARO_SHUFFLER_CONTEXT_H
#define FARO_SHUFFLER_CONTEXT_H

#include "opal/progress/loop.h"
#include "opal/stats/meter.h"
#include "opal/util/list.h"
#include "shuffler/device/loan.h"
#include "shuffler/runtime/config.h"
#include "shuffler/runtime/device_notice.h"
#include "shuffler/store/store.h"
#include "shuffler/write/writers.h"

#include <faro/context.h>
#include <faro/mpe.h>

#include <pthread.h>
#include <stdatomic.h>

/* Something of a higher layer that faro_finalize destroys if the program has not. */
typedef struct faro_dependent {
    faro_link_t link; /* in the context's `dependents` */
    /* Takes it off that list, too. Returns whether that cancelled work which had not finished. */
    bool (*destroy)(struct faro_dependent *dependent);
    /* It is inside a callback of the program's, which therefore must not finalize. */
    bool is_calling_back;
    /* If this is set, the next of the device's events to fire clears it, and schedules `task`. */
    atomic_bool awaits_event;
    faro_task_t *task;
} faro_dependent_t;

struct faro_context {
    faro_services_t services;
    faro_config_t config;
    faro_mca_t *mca;
    comm_engine_t *engine;
    faro_exchange_t *exchange;
    int rank;
    int size;
    char components[256];
    char components_with_device[320]; /* once the accelerator has started */
    faro_device_notice_t device_notice;
    faro_loans_t *loans; /* NULL unless the job has several ranks, which are threads */
    /* Both are NULL while statistics are off. */
    faro_meter_t *meter;
    faro_report_t *report;

    faro_spiller_t *spiller;
    faro_open_memory_t open_memory;

    /* What faro_finalize must clear away. Only the loop's own locks are taken under it. */
    pthread_mutex_t lock;
    faro_link_t dependents;
};

/* Which job a context joins. All zeros is the launcher's, or else a job of one. */
typedef struct faro_origin {
    /* One rank of a job of threads. If those are optional, whatever the selected engine makes of
     * this process will do. */
    const struct faro_adopt_threads *threads;
    bool threads_are_optional;
    /* Or a ticket's job. */
    const char *ticket;
    int rank;
} faro_origin_t;

faro_status_t faro_context_create(const faro_options_t *options, const faro_origin_t *origin,
                                  faro_context_t **ctx);
/* Ends the context, waiting for no other rank. What buffers and readers need goes with the last of
 * them. */
faro_status_t faro_context_destroy(faro_context_t *ctx);

static inline bool faro_context_has_other_processes(const faro_context_t *ctx)
{
    return ctx->size > 1 &&
           (ctx->engine->attributes(ctx->engine)->capabilities & FARO_COMM_CAP_ONE_PROCESS) == 0;
}

/* Whether the messages in a chunk for `peer`, or for FARO_ALL_RANKS, get a checksum. */
bool faro_context_checksums(const faro_context_t *ctx, int peer);

/* Adds to the context's dependents, and removes from them. The newest is destroyed first. */
void faro_context_track(faro_context_t *ctx, faro_dependent_t *dependent);
void faro_context_untrack(faro_context_t *ctx, faro_dependent_t *dependent);

#endif
