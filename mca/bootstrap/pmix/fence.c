/*
 * Keeping the ranks' fences in step. PMIx pairs them by their order alone, and two things upset it:
 *
 *  - When a client hangs up, even in good order, its server drops it from every fence under way.
 *    So after a restart nobody may fence until each peer is on its new connection.
 *  - When a context fails as it ends, some ranks may have started its closing fence, which cannot
 *    be taken back. The others have to make up for it.
 *
 * Before each fence a rank puts its history. After a restart or a failure it then takes two more
 * steps:
 *
 *     put my history -> [read each peer's -> join the fence that one is still in] -> fence
 */
#include "module.h"

#include <stdio.h>

/* A caller's key has a dot in place of the colon. */
static void make_history_key(const faro_pmix_module_t *module, pmix_key_t key)
{
    (void)snprintf(key, sizeof(pmix_key_t), "faro.%u:%u", module->member.serial,
                   module->num_fences);
}

static void take_history(faro_pmix_fence_t *fence, const pmix_value_t *value)
{
    faro_pmix_history_t history;
    if (value == NULL || value->type != PMIX_BYTE_OBJECT || value->data.bo.size < sizeof history) {
        return;
    }
    memcpy(&history, value->data.bo.bytes, sizeof history);
    if (history.is_running != 0 && history.num_fences > fence->longest.num_fences) {
        fence->longest = history;
    }
}

static bool have_peers_arrived(faro_pmix_module_t *module)
{
    faro_pmix_fence_t *fence = &module->fence;
    pmix_key_t key;
    make_history_key(module, key);
    for (; fence->num_arrived < module->member.size; fence->num_arrived++) {
        /* PRRTE gives the plain error when the wait for another host's key times out. */
        const pmix_status_t code = faro_pmix_fetch(module, fence->num_arrived, key, false);
        if (code == PMIX_ERR_NOT_FOUND || code == PMIX_ERROR) {
            return false;
        }
        take_history(fence, module->last_value);
    }
    return true;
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
    const bool follows_restart = module->num_fences == 0 && module->member.is_restart;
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
    if (!faro_pmix_take_failure() && !follows_restart) {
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

faro_status_t faro_pmix_module_fence_test(void *module)
{
    faro_pmix_module_t *self = module;
    if (self->fence.stage == FARO_PMIX_AWAITING_PEERS) {
        if (!have_peers_arrived(self)) {
            return FARO_ERR_AGAIN;
        }
        start_next(self);
    }
    const faro_status_t status = faro_pmix_fence_test(&self->member);
    if (status == FARO_OK && self->fence.stage == FARO_PMIX_CATCHING_UP) {
        start_next(self);
        return FARO_ERR_AGAIN;
    }
    self->has_collected = status == FARO_OK;
    return status;
}
