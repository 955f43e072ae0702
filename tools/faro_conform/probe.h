/*
 * What a check works with: one rank's probe.
 *
 * Every rank runs each check, as straight-line code. A breach that the check can go on from is
 * noted with `expect`, and the ranks pool their notes afterwards. One that it cannot (a refused
 * call, something that never comes) ends the job, so `must` and `await` return only on success.
 */
#ifndef FARO_CONFORM_PROBE_H
#define FARO_CONFORM_PROBE_H

#include "tools/common/basics.h"

#include <faro/faro.h>

#include <pthread.h>
#include <stdatomic.h>

enum { NOTE_SIZE = 400 };
enum { EXIT_BREACH = 1, EXIT_TROUBLE = 2 };

/* Ordered: of the ranks' outcomes the highest stands. */
typedef enum outcome { OUTCOME_KEPT, OUTCOME_SKIPPED, OUTCOME_BREACH, NUM_OUTCOMES } outcome_t;

typedef struct verdict {
    outcome_t outcome;
    int rank;
    char note[NOTE_SIZE];
} verdict_t;

typedef struct probe probe_t;

typedef struct promise {
    const char *area;
    const char *text;
    void (*check)(probe_t *probe);
    int min_ranks;
} promise_t;

struct probe {
    faro_context_t *ctx;
    comm_engine_t *engine;
    int rank;
    int size;
    int next; /* the neighbours in a ring; this rank if it is alone */
    int previous;
    faro_tag_t tag; /* this check's own, and its channels' id */
    bool huge;

    /* The rest is not for checks. */
    pthread_mutex_t lock; /* for what the watchdog reads: from here to `expected` */
    const promise_t *promise;
    verdict_t verdict;
    const char *awaited;
    const atomic_size_t *counter; /* or NULL */
    size_t expected;
    atomic_uint beats;    /* grows with every step that the check takes */
    atomic_uint patience; /* in halves of the timeout */
    atomic_int callbacks; /* running now */
    bool tainted;         /* some rank has seen a breach */
    struct block *blocks;
    struct listener *listener;
};

enum { PATIENCE_SHORT = 1, PATIENCE_USUAL = 2, PATIENCE_FOR_PEERS = 4, PATIENCE_LONG = 60 };

/* Each table ends with a row that has no text. */
extern const promise_t message_promises[];
extern const promise_t progress_promises[];
extern const promise_t collective_promises[];
extern const promise_t datatype_promises[];
extern const promise_t transfer_promises[];
extern const promise_t region_promises[];
extern const promise_t exchange_promises[];
extern const promise_t life_promises[];
/* After this one the engine carries nothing, not even verdicts. */
extern const promise_t finalize_promise;

/* Judging, from any thread. The first breach of a check is the one that is reported. */
bool expect(probe_t *probe, bool holds, const char *format, ...) FARO_PRINTF(3, 4);
void expect_refusal(probe_t *probe, faro_status_t status, const char *what);
void expect_status(probe_t *probe, faro_status_t status, faro_status_t wanted, const char *what);
void must(probe_t *probe, faro_status_t status, const char *what);
void skip(probe_t *probe, const char *reason);

/* Says what the rank is about to wait for, in case it never comes. `counter` may be NULL. */
void awaiting(probe_t *probe, const char *what, const atomic_size_t *counter, size_t expected);
/* One round of progress, or a short sleep if there is nothing to do. */
void step(probe_t *probe);
void await(probe_t *probe, const char *what, const atomic_size_t *counter, size_t expected);
/* Runs progress for a moment, to give something that must not happen its chance. */
void linger(probe_t *probe);
/* A barrier. */
void meet(probe_t *probe);

/* Zeroed memory. A broken engine may call back late, so small blocks last as long as the context.
 * Blocks of KEPT_SIZE and more go after a check that found no breach. */
enum { KEPT_SIZE = 64 * 1024 };
void *scratch(probe_t *probe, size_t size);
void free_scratch(probe_t *probe, size_t min_size);

/* Bytes that depend on the seed and on their offset. */
void fill(void *bytes, size_t size, uint64_t seed, size_t offset);
void *filled(probe_t *probe, size_t size, uint64_t seed);
void expect_filled(probe_t *probe, const void *bytes, size_t size, uint64_t seed, size_t offset,
                   const char *what);

/* Registers the check's tag, until the check ends. The handler may be NULL. Returns the number of
 * messages that it has been through. */
typedef void (*handler_fn)(probe_t *probe, const faro_am_t *message, void *arg);
const atomic_size_t *listen_for(probe_t *probe, handler_fn handler, void *arg);
void stop_listening(probe_t *probe);
/* Sends a copy of a few bytes on the check's tag, as a header. */
void tell(probe_t *probe, int peer, const void *header, size_t size);

/* The `arg` of on_done, which holds an operation to completing once, with FARO_OK. */
typedef struct operation {
    probe_t *probe;
    atomic_size_t completions;
    atomic_size_t *group;                    /* or NULL: also counts the completion */
    void (*then)(probe_t *probe, void *arg); /* or NULL: runs inside the completion */
    void *arg;
} operation_t;

operation_t *operation(probe_t *probe, void (*then)(probe_t *probe, void *arg), void *arg);
void on_done(comm_engine_t *engine, faro_status_t status, void *arg);
void await_done(operation_t *op, const char *what);

#endif
