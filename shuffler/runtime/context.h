/* The context, which assembles the layers. */
#ifndef FARO_SHUFFLER_CONTEXT_H
#define FARO_SHUFFLER_CONTEXT_H

#include "opal/stats/meter.h"
#include "opal/util/list.h"
#include "shuffler/runtime/config.h"
#include "shuffler/runtime/device_notice.h"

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
    /* Both are NULL while statistics are off. */
    faro_meter_t *meter;
    faro_report_t *report;

    /* What all writers' open blocks hold. */
    atomic_size_t open_bytes;
    atomic_size_t open_annex_bytes;

    /* What faro_finalize must clear away. Only the loop's own locks are taken under it. */
    pthread_mutex_t lock;
    faro_link_t shufflers;
    faro_link_t readers;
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
/* Frees the context, waiting for no other rank. */
faro_status_t faro_context_destroy(faro_context_t *ctx);

static inline bool faro_context_has_other_processes(const faro_context_t *ctx)
{
    return ctx->size > 1 &&
           (ctx->engine->attributes(ctx->engine)->capabilities & FARO_COMM_CAP_ONE_PROCESS) == 0;
}

/* Adds to one of the context's lists, and removes from it. */
void faro_context_track(faro_context_t *ctx, faro_link_t *list, faro_link_t *link);
void faro_context_untrack(faro_context_t *ctx, faro_link_t *link);

#endif
