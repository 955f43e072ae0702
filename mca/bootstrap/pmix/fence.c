/*
 * Keeping the ranks' fences in step. PMIx pairs them by their order alone, and two things upset it:
 *
 *  - When a client hangs up, even in good order, its server drops it from every fence under way.
 *    So after an MPI has ended, nobody may fence until each peer is on its new connection.
 *  - When a context fails as it ends, some ranks may have started its closing fence, which cannot
 *    be taken back. The others have to make up for it.
 *
 * Before each fence a rank puts its history. In those cases it then takes two more steps:
 *
 *     put my history -> [read each peer's -> join the fence that one is still in] -> fence
 */
#include "module.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/* Long enough for the other ranks to read this one's history before it exits. */
enum { GRACE_S = 3 };

/* A caller's key has a dot in place of the colon. */
static void make_history_key(const faro_pmix_module_t *module, pmix_key_t key)
{
    (void)snprintf(key, sizeof(pmix_key_t), "faro.%u:%u", module->member.serial,
                   module->num_fences);
}

/* PMIx's thread sets `is_settled` when it answers, and the module when it gives up. Whichever comes
 * second frees the lookup. */
struct faro_pmix_lookup {
    pmix_proc_t peer;
    pmix_key_t key;
    bool is_found; /* servers have many codes for a key that is not there yet */
    faro_pmix_history_t history;
    atomic_bool is_settled;
};

static void settle(faro_pmix_lookup_t *lookup)
{
    if (atomic_exchange(&lookup->is_settled, true)) {
        free(lookup);
    }
}

void faro_pmix_give_up_lookup(faro_pmix_fence_t *fence)
{
    if (fence->lookup != NULL) {
        settle(fence->lookup);
        fence->lookup = NULL;
    }
}

static void end_lookup(pmix_status_t code, pmix_value_t *value, void *arg)
{
    faro_pmix_lookup_t *lookup = arg;
    if (code == PMIX_SUCCESS && value != NULL && value->type == PMIX_BYTE_OBJECT &&
        value->data.bo.size >= sizeof lookup->history) {
        memcpy(&lookup->history, value->data.bo.bytes, sizeof lookup->history);
        lookup->is_found = true;
    }
    settle(lookup);
}

/* It has no timeout, because PRRTE may answer no more requests for another host's keys once one has
 * timed out. */
static faro_status_t start_lookup(faro_pmix_module_t *module)
{
    faro_pmix_lookup_t *lookup = calloc(1, sizeof *lookup);
    if (lookup == NULL) {
        return faro_fail_no_memory("bootstrap/pmix");
    }
    lookup->peer = module->member.self;
    lookup->peer.rank = (pmix_rank_t)module->fence.num_arrived;
    make_history_key(module, lookup->key);
    module->fence.lookup = lookup;
    const pmix_status_t code = PMIx_Get_nb(&lookup->peer, lookup->key, NULL, 0, end_lookup, lookup);
    if (code != PMIX_SUCCESS) {
        atomic_store(&lookup->is_settled, true);
    }
    return FARO_OK;
}

/* FARO_ERR_AGAIN until every peer's history has been read. */
static faro_status_t await_peers(faro_pmix_module_t *module)
{
    faro_pmix_fence_t *fence = &module->fence;
    const faro_pmix_lookup_t *lookup = fence->lookup;
    if (lookup != NULL) {
        if (!atomic_load(&lookup->is_settled)) {
            return FARO_ERR_AGAIN;
        }
        if (lookup->history.is_running != 0 &&
            lookup->history.num_fences > fence->longest.num_fences) {
            fence->longest = lookup->history;
        }
        fence->num_arrived += lookup->is_found;
        faro_pmix_give_up_lookup(fence);
    }
    if (fence->num_arrived == module->member.size) {
        return FARO_OK;
    }
    const faro_status_t status = start_lookup(module);
    return status == FARO_OK ? FARO_ERR_AGAIN : status;
}

/* Starts the caller's fence, unless a peer is still in an earlier one. */
static void start_next(faro_pmix_module_t *module)
{
    faro_pmix_fence_t *fence = &module->fence;
    const bool is_behind = faro_pmix_history().num_fences < fence->longest.num_fences;
    fence->stage = is_behind ? FARO_PMIX_CATCHING_UP : FARO_PMIX_FENCING;
    faro_pmix_fence_start(&module->member,
                          is_behind ? fence->longest.collects != 0 : fence->collects);
}

static faro_status_t start(faro_pmix_module_t *module, bool collects)
{
    faro_pmix_give_up_lookup(&module->fence);
    module->num_fences++;
    module->has_collected = false;
    module->fence = (faro_pmix_fence_t){.stage = FARO_PMIX_AWAITING_PEERS, .collects = collects};

    pmix_key_t key;
    make_history_key(module, key);
    const faro_pmix_history_t history = faro_pmix_history();
    const faro_status_t status = faro_pmix_put(key, &history, sizeof history);
    if (status != FARO_OK) {
        return status;
    }
    const pmix_status_t code = PMIx_Commit();
    if (code != PMIX_SUCCESS) {
        return faro_pmix_fail(code, "PMIx_Commit");
    }
    if (!faro_pmix_take_upset()) {
        start_next(module);
    }
    return FARO_OK;
}

faro_status_t faro_pmix_module_fence_start(void *module)
{
    return start(module, true);
}

faro_status_t faro_pmix_module_barrier_start(void *module)
{
    faro_pmix_module_t *self = module;
    return start(self, !self->has_collected);
}

/* As an MPI ended, the server may have counted a whole host's ranks as dead. It then completes no
 * fence, but still answers lookups. Those show that every rank has come, and bring its keys. */
static faro_status_t test_without_server(faro_pmix_module_t *module)
{
    const faro_status_t status = await_peers(module);
    if (status != FARO_OK) {
        return status;
    }
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now); /* fails only for an unknown clock */
    if (module->fence.overdue_at == 0) {
        module->fence.overdue_at = now.tv_sec + GRACE_S;
    }
    if (now.tv_sec <= module->fence.overdue_at) {
        return FARO_ERR_AGAIN;
    }
    faro_pmix_fence_give_up(&module->member);
    return FARO_OK;
}

faro_status_t faro_pmix_module_fence_test(void *module)
{
    faro_pmix_module_t *self = module;
    if (self->fence.stage == FARO_PMIX_AWAITING_PEERS) {
        const faro_status_t status = await_peers(self);
        if (status != FARO_OK) {
            return status;
        }
        start_next(self);
    }
    faro_status_t status = faro_pmix_fence_test(&self->member);
    if (status == FARO_OK && self->fence.stage == FARO_PMIX_CATCHING_UP) {
        start_next(self);
        return FARO_ERR_AGAIN;
    }
    if (status == FARO_ERR_AGAIN && self->member.follows_mpi) {
        status = test_without_server(self);
    }
    self->has_collected = status == FARO_OK;
    return status;
}
