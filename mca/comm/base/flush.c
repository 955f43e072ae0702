/*
 * flush: waiting until what the caller has started has left this rank.
 *
 * Sends and transfers are numbered as they begin. A flush counts those that are under way, and ends
 * once they have ended and the component holds back no packet that it has copied.
 */
#include "mca/comm/base/collective/collective.h"
#include "mca/comm/base/request.h"

#include <faro/collective.h>

static faro_request_t *request_at(faro_link_t *link)
{
    return FARO_CONTAINER_OF(link, faro_request_t, entry.link);
}

void faro_flush_count_out(const faro_request_t *request)
{
    faro_comm_flushes_t *flushes = &request->base->flushes;
    flushes->num_under_way--;
    FARO_LIST_FOR_EACH (link, &flushes->waiting) {
        faro_request_t *flush = request_at(link);
        flush->missing -= request->number <= flush->flushes_up_to;
    }
}

unsigned faro_flushes_attend(faro_comm_base_t *base)
{
    unsigned count = 0;
    FARO_LIST_FOR_EACH (link, &base->flushes.waiting) {
        faro_request_t *flush = request_at(link);
        if (base->losses.first.status != FARO_OK) {
            faro_request_fail(flush, faro_failure_raise(&base->losses.first));
        } else if (flush->missing == 0 && !base->ops.is_busy(base->module)) {
            faro_request_settle(flush);
        } else {
            break;
        }
        count++;
    }
    return count;
}

faro_status_t faro_flush_start(comm_engine_t *engine, faro_done_fn done, void *arg)
{
    faro_comm_base_t *base = faro_comm_enter(engine);
    const faro_status_t status = faro_comm_check_open(base);
    if (status != FARO_OK) {
        return faro_comm_leave(base, status);
    }
    faro_request_t *flush = faro_request_create(base, base->rank);
    if (flush == NULL) {
        return faro_comm_leave(base, FARO_ERR_NO_MEMORY);
    }
    flush->engine = engine;
    flush->done = done;
    flush->arg = arg;
    flush->missing = base->flushes.num_under_way;
    flush->flushes_up_to = base->flushes.last_number;
    faro_list_push_back(&base->flushes.waiting, &flush->entry.link);
    return faro_comm_leave(base, FARO_OK);
}

faro_status_t faro_comm_flush(comm_engine_t *engine)
{
    faro_status_t status = faro_comm_check_may_block(engine, "a flush");
    if (status != FARO_OK) {
        return status;
    }
    faro_waiter_t waiter = {.done = false};
    status = faro_flush_start(engine, faro_waiter_done, &waiter);
    return status == FARO_OK ? faro_waiter_wait(engine, &waiter) : status;
}
