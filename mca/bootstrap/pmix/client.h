/* The process's one PMIx client, which the bootstraps of all its contexts share. */
#ifndef FARO_BOOTSTRAP_PMIX_CLIENT_H
#define FARO_BOOTSTRAP_PMIX_CLIENT_H

#include <faro/bootstrap_plugin.h>

#include <pmix.h>

typedef enum faro_pmix_fence_state {
    FARO_PMIX_FENCE_WAITING, /* for its turn */
    FARO_PMIX_FENCE_RUNNING,
    FARO_PMIX_FENCE_DONE
} faro_pmix_fence_state_t;

/* The fences that a process has started. */
typedef struct faro_pmix_history {
    uint32_t num_fences;
    /* Of the last one, as 0 or 1. */
    uint16_t collects;
    uint16_t is_running;
} faro_pmix_history_t;

/* One bootstrap's share of the client. */
typedef struct faro_pmix_member {
    /* Set by faro_pmix_join. */
    pmix_proc_t self;
    int size;
    unsigned serial;  /* how many joined before it in this process */
    bool follows_mpi; /* an MPI had ended PMIx before this client started it */

    /* The client's own, under its lock. */
    struct faro_pmix_member *next;
    faro_bootstrap_t *bootstrap;
    faro_pmix_fence_state_t fence_state;
    bool fence_collects;
    pmix_status_t fence_status;
} faro_pmix_member_t;

/* PMIx starts with the first member, and ends when the process exits. Dead ranks are reported to
 * `bootstrap` until the member leaves. */
faro_status_t faro_pmix_join(faro_pmix_member_t *member, faro_bootstrap_t *bootstrap);
void faro_pmix_leave(faro_pmix_member_t *member, bool has_closing_fence);

faro_pmix_history_t faro_pmix_history(void);
/* Whether the order of fences may have been upset since this was last asked: see fence.c. */
bool faro_pmix_take_upset(void);

/* As the slots of <faro/bootstrap_plugin.h>. A fence that `collects` brings all keys again. */
void faro_pmix_fence_start(faro_pmix_member_t *member, bool collects);
faro_status_t faro_pmix_fence_test(faro_pmix_member_t *member);
/* The member hears no more of it. If it has begun, later fences still wait for its end. */
void faro_pmix_fence_give_up(faro_pmix_member_t *member);

#define faro_pmix_fail(code, call)                                                                 \
    faro_fail(FARO_ERR_TRANSPORT, "%s failed: %s", call, PMIx_Error_string(code))

#endif
