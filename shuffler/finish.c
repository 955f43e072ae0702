/* The end of a shuffler's inserts, and waiting for its outcome. */
#include "shuffler/shuffler.h"

faro_status_t faro_shuffler_insert_finished(faro_shuffler_t *shuffler)
{
    faro_status_t status = faro_shuffler_check(shuffler);
    if (status == FARO_OK) {
        status = faro_shuffler_check_inserting(shuffler);
    }
    if (status != FARO_OK) {
        return status;
    }
    pthread_mutex_lock(&shuffler->lock);
    status = faro_writers_check_no_open_slot(&shuffler->writers);
    const bool may_seal =
        status == FARO_OK && shuffler->stage == FARO_STAGE_INSERTING && !shuffler->has_failed;
    if (may_seal) {
        shuffler->stage = FARO_STAGE_SEALING;
        faro_writers_close(&shuffler->writers);
    }
    pthread_mutex_unlock(&shuffler->lock);
    if (!may_seal) {
        return status != FARO_OK ? status : faro_shuffler_check_inserting(shuffler);
    }

    status = faro_writers_seal(&shuffler->writers);
    faro_outbox_flush(shuffler->outbox);
    faro_loop_t *loop = shuffler->ctx->services.loop;
    pthread_mutex_lock(&shuffler->lock);
    if (shuffler->stage == FARO_STAGE_SEALING) {
        shuffler->stage = FARO_STAGE_DRAINING;
    }
    /* Still under the lock: once it is let go, the callback may destroy the shuffler. */
    faro_shuffler_schedule(shuffler);
    pthread_mutex_unlock(&shuffler->lock);

    faro_failure_t failure = {0};
    faro_failure_keep_first(&failure, status);
    faro_loop_poll(loop);
    return faro_failure_raise(&failure);
}

static bool is_reported(void *arg)
{
    const faro_shuffler_t *shuffler = arg;
    return shuffler->stage == FARO_STAGE_REPORTED;
}

static bool is_in_own_callback(faro_shuffler_t *shuffler)
{
    pthread_mutex_lock(&shuffler->lock);
    const bool inside =
        shuffler->destroyed != NULL && pthread_equal(shuffler->reporter, pthread_self());
    pthread_mutex_unlock(&shuffler->lock);
    return inside;
}

faro_status_t faro_shuffler_wait(faro_shuffler_t *shuffler, int64_t timeout_ms)
{
    faro_status_t status = faro_shuffler_check(shuffler);
    if (status == FARO_OK && !is_in_own_callback(shuffler)) {
        status = FARO_TIMED(
            shuffler->meter, FARO_TIMER_WAIT,
            faro_loop_wait(shuffler->ctx->services.loop, is_reported, shuffler, timeout_ms));
    }
    return status == FARO_OK ? faro_failure_raise(&shuffler->failure)
                             : faro_shuffler_explain_wait(shuffler, status, timeout_ms);
}

bool faro_shuffler_finished(const faro_shuffler_t *shuffler)
{
    if (shuffler == NULL) {
        return false;
    }
    if (shuffler->stage < FARO_STAGE_CONCLUDED) {
        faro_loop_progress(shuffler->ctx->services.loop);
    }
    return shuffler->stage >= FARO_STAGE_CONCLUDED;
}

faro_status_t faro_shuffler_shutdown(faro_shuffler_t *shuffler, const char *reason)
{
    const faro_status_t status = faro_shuffler_check(shuffler);
    if (status == FARO_OK) {
        faro_loop_t *loop = shuffler->ctx->services.loop;
        faro_error_set("it was cancelled%s%s", reason != NULL ? ": " : " by faro_shuffler_shutdown",
                       reason != NULL ? reason : "");
        faro_shuffler_record_failure(shuffler, FARO_ERR_CANCELLED);
        faro_loop_poll(loop);
    }
    return status;
}

faro_status_t faro_shuffler_fail(faro_shuffler_t *shuffler, faro_status_t status)
{
    if (shuffler == NULL || status >= 0) {
        return faro_fail(FARO_ERR_INVALID, "the shuffler is NULL, or the status is no error");
    }
    /* The callback may destroy the shuffler as soon as it has failed. */
    faro_loop_t *loop = shuffler->ctx->services.loop;
    faro_failure_t failure = {0};
    faro_failure_keep_first(&failure, faro_shuffler_raise(shuffler, status));
    faro_loop_poll(loop);
    return faro_failure_raise(&failure);
}
