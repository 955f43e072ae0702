/* What a shuffler's state allows, and how a failure enters it. */
#include "opal/util/error.h"
#include "shuffler/shuffler.h"

faro_status_t faro_shuffler_check(const faro_shuffler_t *shuffler)
{
    return shuffler != NULL ? FARO_OK : faro_fail(FARO_ERR_INVALID, "the shuffler is NULL");
}

void faro_shuffler_schedule(void *arg)
{
    faro_shuffler_t *shuffler = arg;
    faro_loop_schedule(shuffler->ctx->services.loop, &shuffler->pump.task);
}

/* Returns `status`, or with `raises` the shuffle's failure. */
static faro_status_t record_failure(faro_shuffler_t *shuffler, faro_status_t status, bool is_local,
                                    bool raises)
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
        faro_writers_close(&shuffler->writers);
    }
    status = raises && shuffler->has_failed ? faro_failure_raise(failure) : status;
    /* Still under the lock: once it is let go, the callback may destroy the shuffler. */
    faro_shuffler_schedule(shuffler);
    pthread_mutex_unlock(&shuffler->lock);
    return status;
}

void faro_shuffler_record_failure(void *shuffler, faro_status_t status)
{
    (void)record_failure(shuffler, status, true, false);
}

faro_status_t faro_shuffler_raise(faro_shuffler_t *shuffler, faro_status_t status)
{
    return record_failure(shuffler, status, true, true);
}

faro_status_t faro_shuffler_hear(faro_shuffler_t *shuffler, faro_status_t status)
{
    return status < 0 && status != FARO_ERR_AGAIN ? record_failure(shuffler, status, false, false)
                                                  : status;
}

FARO_SLOW_PATH static faro_status_t refuse_insert(faro_shuffler_t *shuffler)
{
    if (!shuffler->has_failed) {
        return faro_fail(FARO_ERR_STATE,
                         "shuffle %u takes no more messages: insert_finished has been called",
                         shuffler->id);
    }
    /* With no progress thread, this may be the last chance to tell the other ranks soon. The
     * callback may run, and destroy the shuffler. */
    const faro_failure_t failure = shuffler->failure;
    faro_loop_poll(shuffler->ctx->services.loop);
    return faro_failure_raise(&failure);
}

faro_status_t faro_shuffler_check_inserting(faro_shuffler_t *shuffler)
{
    return shuffler->stage == FARO_STAGE_INSERTING && !shuffler->has_failed
               ? FARO_OK
               : refuse_insert(shuffler);
}

faro_status_t faro_shuffler_check_finished(faro_shuffler_t *shuffler)
{
    if (shuffler->stage < FARO_STAGE_CONCLUDED && !shuffler->has_failed) {
        return faro_fail(FARO_ERR_STATE, "shuffle %u has not finished: wait for it first",
                         shuffler->id);
    }
    return faro_failure_raise(&shuffler->failure);
}

faro_status_t faro_shuffler_check_readable(faro_shuffler_t *shuffler, uint32_t partition)
{
    faro_status_t status = faro_shuffler_check(shuffler);
    if (status != FARO_OK ||
        (status = faro_routes_check(&shuffler->routes, shuffler->id, partition)) != FARO_OK) {
        return status;
    }
    if (!faro_routes_is_owner(&shuffler->routes, partition, shuffler->ctx->rank)) {
        return faro_fail(FARO_ERR_INVALID, "partition %u belongs to rank %d, not to rank %d",
                         partition, faro_routes_owner(&shuffler->routes, partition),
                         shuffler->ctx->rank);
    }
    return faro_shuffler_check_finished(shuffler);
}

const char *faro_shuffler_describe(faro_shuffler_t *shuffler, size_t size, char *text)
{
    if (size == 0 || text == NULL) {
        return "";
    }
    text[0] = '\0';
    if (shuffler == NULL) {
        return text;
    }
    faro_text_append(text, size,
                     "shuffle %u on rank %d of %d, %u of %u partitions local: ", shuffler->id,
                     shuffler->ctx->rank, shuffler->ctx->size, shuffler->routes.num_local,
                     shuffler->routes.num_partitions);
    const faro_stage_t stage = shuffler->stage;
    if (shuffler->has_failed) {
        faro_text_append(text, size, "%s", shuffler->failure.message);
    } else if (stage >= FARO_STAGE_CONCLUDED) {
        faro_text_append(text, size, "finished");
    } else {
        if (stage == FARO_STAGE_INSERTING) {
            faro_text_append(text, size, "rank %d has not called insert_finished; ",
                             shuffler->ctx->rank);
        }
        const size_t used = strlen(text);
        shuffler->exchange->describe(shuffler->exchange, shuffler->channel, size - used,
                                     text + used);
    }
    return text;
}

faro_status_t faro_shuffler_explain_wait(faro_shuffler_t *shuffler, faro_status_t status,
                                         int64_t timeout_ms)
{
    char text[FARO_FAILURE_SIZE];
    return status != FARO_ERR_TIMEOUT
               ? status
               : faro_fail(status, "timed out after %lld ms: %s", (long long)timeout_ms,
                           faro_shuffler_describe(shuffler, sizeof text, text));
}
