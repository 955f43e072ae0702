/* One context's bootstrap. */
#ifndef FARO_BOOTSTRAP_PMIX_MODULE_H
#define FARO_BOOTSTRAP_PMIX_MODULE_H

#include "client.h"

typedef enum faro_pmix_stage {
    FARO_PMIX_AWAITING_PEERS,
    FARO_PMIX_CATCHING_UP,
    FARO_PMIX_FENCING
} faro_pmix_stage_t;

/* The fence that the caller has started last. */
typedef struct faro_pmix_fence {
    faro_pmix_stage_t stage;
    bool collects;
    int num_arrived;             /* peers whose history has been read */
    faro_pmix_history_t longest; /* of those that are still in an earlier fence */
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
/* Sets `last_value`. With `at_once`, the launcher answers from what this host has. */
pmix_status_t faro_pmix_fetch(faro_pmix_module_t *module, int peer, const pmix_key_t key,
                              bool at_once);

/* fence.c: the slots. */
faro_status_t faro_pmix_module_fence_start(void *module);
faro_status_t faro_pmix_module_barrier_start(void *module);
faro_status_t faro_pmix_module_fence_test(void *module);

#endif
