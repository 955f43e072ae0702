/* What a shuffler's state allows, and how a failure enters it. */
#include "shuffler/write/writer.h"

faro_status_t faro_shuffler_check(const faro_shuffler_t *shuffler)
{
    return shuffler != NULL ? FARO_OK : faro_fail(FARO_ERR_INVALID, "the shuffler is NULL");
}

void faro_shuffler_schedule(void *arg)
{
    faro_shuffler_t *shuffler = arg;
    faro_loop_schedule(shuffler->ctx->services.loop, &shuffler->pump);
}

static void record_failure(faro_shuffler_t *shuffler, faro_status_t status, bool is_local)
{
    faro_failure_t *failure = &shuffler->failure;
    pthread_mutex_lock(&shuffler->lock);
    if (!shuffler->has_failed && shuffler->stage < FARO_STAGE_CONCLUDED) {
        failure->status = status;
        if (is_local) {
            faro_text_append(failure->message, sizeof failure->message,
                             "shuffle %u failed on rank %d: ", shuffler->id, shuffler->ctx->rank);
        }
        shuffler->cause = failure->message + strlen(failure->message);
        faro_text_append(failure->message, sizeof failure->message, "%s", faro_error_message());
        shuffler->has_failed = true;
        faro_writers_close(shuffler);
    }
    /* Still under the lock: once it is let go, the callback may destroy the shuffler. */
    faro_shuffler_schedule(shuffler);
    pthread_mutex_unlock(&shuffler->lock);
}

void faro_shuffler_note_failure(void *shuffler, faro_status_t status)
{
    record_failure(shuffler, status, true);
}

faro_status_t faro_shuffler_fail(faro_shuffler_t *shuffler, faro_status_t status)
{
    record_failure(shuffler, status, true);
    return shuffler->has_failed ? faro_failure_raise(&shuffler->failure) : status;
}

void faro_shuffler_fail_as_told(faro_shuffler_t *shuffler, faro_status_t status)
{
    record_failure(shuffler, status, false);
}

faro_status_t faro_shuffler_check_inserting(faro_shuffler_t *shuffler)
{
    if (shuffler->has_failed) {
        /* With no progress thread, this may be the last chance to tell the other ranks soon. The
         * callback may run, and destroy the shuffler. */
        const faro_failure_t failure = shuffler->failure;
        faro_loop_poll(shuffler->ctx->services.loop);
        return faro_failure_raise(&failure);
    }
    return shuffler->stage == FARO_STAGE_INSERTING
               ? FARO_OK
               : faro_fail(FARO_ERR_STATE,
                           "shuffle %u takes no more messages: insert_finished has been called",
                           shuffler->id);
}

faro_status_t faro_shuffler_check_partition(const faro_shuffler_t *shuffler, uint32_t partition)
{
    return partition < shuffler->routes.num_partitions
               ? FARO_OK
               : faro_fail(FARO_ERR_INVALID, "partition %u is out of range: shuffle %u has %u",
                           partition, shuffler->id, shuffler->routes.num_partitions);
}

faro_status_t faro_shuffler_check_readable(faro_shuffler_t *shuffler, uint32_t partition)
{
    faro_status_t status = faro_shuffler_check(shuffler);
    if (status == FARO_OK) {
        status = faro_shuffler_check_partition(shuffler, partition);
    }
    if (status != FARO_OK) {
        return status;
    }
    const int owner = faro_routes_owner(&shuffler->routes, partition);
    if (owner != shuffler->ctx->rank) {
        return faro_fail(FARO_ERR_INVALID, "partition %u belongs to rank %d, not to rank %d",
                         partition, owner, shuffler->ctx->rank);
    }
    if (shuffler->stage < FARO_STAGE_CONCLUDED && !shuffler->has_failed) {
        return faro_fail(FARO_ERR_STATE, "shuffle %u has not finished: wait for it first",
                         shuffler->id);
    }
    return faro_failure_raise(&shuffler->failure);
}
