/* The state of one engine, in one struct for each job. The loop's lock guards all of it. */
#ifndef FARO_MCA_COMM_STATE_H
#define FARO_MCA_COMM_STATE_H

#include "mca/comm/base/base.h"
#include "mca/comm/base/datatype/datatype.h"
#include "mca/comm/base/pool.h"
#include "mca/comm/base/wire.h"
#include "opal/progress/loop.h"
#include "opal/util/error.h"

#include <stdatomic.h>

/* A table, and the engine that it belongs to. */
typedef struct faro_comm_view {
    comm_engine_t table;
    faro_comm_base_t *base;
    bool internal;
} faro_comm_view_t;

typedef struct faro_handler {
    faro_am_fn run;
    void *arg;
} faro_handler_t;

typedef struct faro_peer {
    faro_link_t queue;    /* requests with packets to send */
    faro_link_t blocked;  /* in the base's list while that queue waits for progress */
    faro_link_t partials; /* messages of which pieces are missing */

    faro_status_t status;   /* what operations with it fail with, once it is lost */
    char *cause;            /* why it is lost; NULL if there was no memory to say */
    bool first_hand;        /* this rank found it lost, and tells the others */
    bool is_left;           /* lost only because this rank has withdrawn */
    bool unreachable;       /* nothing more is sent to it */
    bool departed;          /* unreachable, perhaps only because it has finalized */
    bool has_dropped_me;    /* it has said so, or that it has left */
    uint8_t failed_notices; /* attempts to tell it of a loss that failed */
    int told;               /* how many of the base's `losses` it need not hear of again */
} faro_peer_t;

typedef enum faro_comm_phase {
    FARO_PHASE_OPEN = 0,
    FARO_PHASE_COUNTING, /* in a round of finalize, which may turn out to be the last */
    FARO_PHASE_CLOSED
} faro_comm_phase_t;

/* progress.c: the call or the turn of progress that holds the lock. */
typedef struct faro_comm_turn {
    bool in_progress;   /* the lock's holder is inside progress */
    bool may_enter;     /* it may call the component */
    bool may_call;      /* a handler may run here and now */
    bool wake_on_leave; /* the current call has left work for progress */
    /* The last turn left nothing to see to, and since then no call has come in, from above or from
     * the component, but those that ran a handler in place. */
    bool is_calm;
    unsigned callbacks; /* of the program's, in the current progress */

    /* These two need no lock. */
    atomic_bool woken;
    atomic_uint_fast64_t turns_with_callbacks;
} faro_comm_turn_t;

/* finalize.c: packets. The first two leave out those of collectives and losses. */
typedef struct faro_comm_counts {
    uint64_t sent;
    uint64_t received;
    uint64_t all_sent;
} faro_comm_counts_t;

/* request.c: what is under way, and the lists that progress must see to. */
typedef struct faro_comm_work {
    faro_entry_pool_t requests;
    faro_entry_pool_t operations;
    faro_link_t completed; /* operations */
    faro_link_t blocked;   /* peers */
    faro_link_t ready;     /* requests */
} faro_comm_work_t;

/* flush.c */
typedef struct faro_comm_flushes {
    faro_link_t waiting; /* requests, oldest first */
    /* Of sends and transfers. */
    uint64_t last_number;
    size_t num_under_way;
} faro_comm_flushes_t;

/* message.c: tags, and the messages that have not been handled. */
typedef struct faro_comm_messages {
    faro_link_t inbox; /* for progress to handle */
    faro_link_t held;  /* until their tag is registered or enabled */
    bool disabled;
    faro_tag_t next_tag;
    faro_handler_t handlers[FARO_TAG_END];
} faro_comm_messages_t;

/* rma/: registered memory. */
typedef struct faro_comm_rma {
    faro_entry_pool_t regions;
    faro_entry_pool_t remotes;
    /* Those that were let go of on a thread that may not enter the component. */
    faro_link_t retired_regions;
    faro_link_t retired_remotes;

    faro_link_t cache; /* the registrations of pooled buffers */
    size_t num_cached;
    faro_task_t eviction;
    size_t num_one_sided; /* the component's gets and puts that are under way */
} faro_comm_rma_t;

/* collective/ */
typedef struct faro_comm_collectives {
    faro_link_t active;
    faro_link_t early_steps; /* that no collective has taken yet */
    uint64_t next_sequence;
} faro_comm_collectives_t;

/* loss.c */
typedef struct faro_comm_losses {
    int count;
    int num_swept;
    int *peers; /* in the order of their loss */
    bool need_attention;
    bool withdrawn;                         /* this rank has left the job */
    bool owes_notices;                      /* a peer has yet to be told of a loss */
    char own_cause[FARO_COMM_PARTING_SIZE]; /* the one that faro_comm_depart gives, or empty */
    faro_link_t watchers;
    faro_failure_t first;
} faro_comm_losses_t;

/* engine.c: what is kept once the engine has ended with operations that its component could not
 * stop. */
typedef struct faro_comm_abandoned {
    faro_buffer_manager_t *buffers;
    faro_comm_base_t *before;
} faro_comm_abandoned_t;

struct faro_comm_base {
    faro_comm_ops_t ops; /* with `arm`, `is_busy`, `abort` and `halt` filled in */
    void *module;
    faro_loop_t *loop;
    int rank;
    int size;
    faro_peer_t *peers;
    int *order;
    size_t eager_size; /* which fits one packet */
    faro_comm_phase_t phase;
    bool is_stacked; /* the component stands in front of another */
    bool orderly;    /* finalize has succeeded */

    faro_comm_turn_t turn;
    faro_comm_counts_t counts;
    faro_comm_work_t work;
    faro_comm_flushes_t flushes;
    faro_comm_rma_t rma;
    faro_comm_collectives_t collectives;
    faro_comm_losses_t losses;
    faro_comm_abandoned_t abandoned;

    faro_comm_view_t program;
    faro_comm_view_t internal;
    faro_comm_attributes_t attributes;
    faro_services_t *services;
    faro_datatypes_t *datatypes;
    faro_comm_messages_t messages; /* last: its table of handlers is large */
};

#endif
