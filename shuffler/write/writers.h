/* A shuffler's set of writers, as the shuffler sees it. */
#ifndef FARO_SHUFFLER_WRITERS_H
#define FARO_SHUFFLER_WRITERS_H

#include "opal/stats/meter.h"
#include "opal/util/list.h"
#include "opal/util/services.h"
#include "shuffler/format/log.h"
#include "shuffler/format/routes.h"

#include <pthread.h>
#include <stdatomic.h>

/* What all the writers of a context hold that cannot spill. It starts as zeros. */
typedef struct faro_open_memory {
    atomic_size_t blocks;
    atomic_size_t external_payloads;
    atomic_size_t lane_tables; /* how many */
} faro_open_memory_t;

/* Where writers get their blocks and put their records. Each call may spill, and turn the loop. */
typedef struct faro_sink {
    /* Says why the shuffle takes no more messages, if it does not. */
    faro_status_t (*check)(faro_shuffler_t *shuffler);
    /* As faro_shuffler_fail, but it does not turn the loop. */
    faro_status_t (*fail)(faro_shuffler_t *shuffler, faro_status_t status);
    /* A block that is to go to `owner` as it is. */
    faro_status_t (*allocate)(faro_shuffler_t *shuffler, int owner, size_t size,
                              faro_buffer_t **block);
    /* A failure of these two has failed the shuffle. The first takes the chunk's buffers. */
    faro_status_t (*add_chunk)(faro_shuffler_t *shuffler, int owner, faro_sealed_t *chunk);
    faro_status_t (*add_records)(faro_shuffler_t *shuffler, int owner,
                                 const faro_records_t *records);
} faro_sink_t;

/* The shuffler fills in all but the last group, and calls faro_writers_init. */
typedef struct faro_writers {
    faro_shuffler_t *shuffler;
    const faro_sink_t *sink;
    const faro_services_t *services;
    const faro_routes_t *routes;
    faro_open_memory_t *open;
    faro_meter_t *meter;
    uint32_t id;
    size_t block_size;
    size_t device_block_size;
    bool is_stream;

    pthread_mutex_t lock;
    void *tree;
    faro_link_t all;
    uint32_t num_of_threads;
    bool is_closed;
} faro_writers_t;

void faro_writers_init(faro_writers_t *writers);
void faro_writers_cleanup(faro_writers_t *writers);

/* The writer with this number, and the calling thread's own, which it then has cached under
 * `serial`. Each is made on first use. */
faro_status_t faro_writers_get(faro_writers_t *writers, uint32_t number, faro_writer_t **writer);
faro_status_t faro_writers_get_own(faro_writers_t *writers, uint64_t serial,
                                   faro_writer_t **writer);
/* Flushes the calling thread's own writer, if it has one that is open. */
faro_status_t faro_writers_flush_own(faro_writers_t *writers);

faro_status_t faro_writers_check_no_open_slot(faro_writers_t *writers);
/* Every insert asks the sink's `check` from now on. */
void faro_writers_close(faro_writers_t *writers);
/* Seals every block of the closed writers. */
faro_status_t faro_writers_seal(faro_writers_t *writers);

/* A callback may run in the middle of an insert, so between these two the thread counts as another,
 * with writers of its own. */
void faro_writers_enter_callback(void);
void faro_writers_leave_callback(void);

#endif
