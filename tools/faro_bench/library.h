/*
 * What `faro_bench engine` needs of a communication library, between two ranks. The loops are
 * written once on top of this, so Faro and the bare libraries run the very same ones.
 */
#ifndef FARO_BENCH_LIBRARY_H
#define FARO_BENCH_LIBRARY_H

#include "tools/faro_bench/workload.h"

/* The most messages that are awaited at once. */
enum { LIBRARY_BURST = 64 };

typedef enum window_kind {
    WINDOW_ORDINARY,  /* the program's own memory, registered */
    WINDOW_ALLOCATED, /* the library's */
    NUM_WINDOW_KINDS
} window_kind_t;

/* Memory on both ranks, which is both the local and the remote end of a transfer. */
typedef struct window {
    window_kind_t kind;
    size_t size;
    void *address; /* given if it is ordinary, else set by `expose` */
} window_t;

typedef struct library {
    const char *name;
    /* These four are collective. FARO_ERR_NOT_SUPPORTED, on both ranks and with the reason, leaves
     * the library or the window out. One window of each kind is exposed at a time. */
    faro_status_t (*open)(job_t *job, void **self);
    faro_status_t (*close)(void *self);
    faro_status_t (*expose)(void *self, window_t *window);
    faro_status_t (*withdraw)(void *self, const window_t *window);

    /* Sends the peer an 8-byte message. */
    faro_status_t (*send)(void *self, uint64_t word);
    /* Polls for the next `count` messages, and adds them to `tally`. The peer sends no more than
     * those before it hears from us. */
    faro_status_t (*await)(void *self, size_t count, tally_t *tally);
    /* Gets or puts the whole window, and returns when the data has arrived. */
    faro_status_t (*transfer)(void *self, const window_t *window, bool put);
} library_t;

extern const library_t library_faro;
extern const library_t library_mpi;
/* A worker in the thread mode that comm/ucx gives its own, and one that is as safe to share between
 * threads as Faro's engine is. */
extern const library_t library_ucp;
extern const library_t library_ucp_multi;

/* A faro_done_fn whose `arg` is a status that starts as COMPLETION_PENDING. */
#define COMPLETION_PENDING FARO_END
static inline void note_completion(comm_engine_t *engine, faro_status_t status, void *arg)
{
    (void)engine;
    *(faro_status_t *)arg = status;
}

/* Whether a polling loop has been at it for so long that the peer may be waiting for the core. */
static inline bool poll_is_long(unsigned *polls)
{
    return ++*polls % 4096 == 0;
}

#endif
