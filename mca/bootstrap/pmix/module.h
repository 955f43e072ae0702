/* One context's bootstrap. */
#ifndef FARO_BOOTSTRAP_PMIX_MODULE_H
#define FARO_BOOTSTRAP_PMIX_MODULE_H

#include "client.h"

#include <time.h>

typedef enum faro_pmix_stage {
    FARO_PMIX_AWAITING_PEERS,
    FARO_PMIX_CATCHING_UP,
    FARO_PMIX_FENCING
} faro_pmix_stage_t;

/* A request for one peer's history. */
typedef struct faro_pmix_lookup faro_pmix_lookup_t;

/* The fence that the caller has started last. */
typedef struct faro_pmix_fence {
    faro_pmix_stage_t stage;
    bool collects;
    int num_arrived;             /* peers whose history has been read */
    faro_pmix_lookup_t *lookup;  /* for the next peer, or NULL */
    faro_pmix_history_t longest; /* of those that are still in an earlier fence */
    time_t overdue_at;           /* on the monotonic clock, once all have arrived; or 0 */
} faro_pmix_fence_t;

typedef struct faro_pmix_module {
    faro_pmix_member_t member;
    unsigned num_fences; /* that the caller has started */
    faro_pmix_fence_t fence;
    bool has_collected; /* the last fence has completed */
    pmix_value_t *last_value;
} faro_pmix_module_t;

/* component.c */
faro_status_t faro_pmix_put(const pmix_key_t key, const void *value, size_t size);

/* fence.c */
void faro_pmix_give_up_lookup(faro_pmix_fence_t *fence);
faro_status_t faro_pmix_module_fence_start(void *module);
faro_status_t faro_pmix_module_barrier_start(void *module);
faro_status_t faro_pmix_module_fence_test(void *module);

#endif
