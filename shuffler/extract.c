/* Getting readers from a shuffler: of a partition once it has finished, or of a stream at any time.
 */
#include "shuffler/device/device.h"
#include "shuffler/shuffler.h"

static faro_status_t check_place(faro_reader_t *const *reader)
{
    return reader != NULL ? FARO_OK
                          : faro_fail(FARO_ERR_INVALID, "the place for the reader is NULL");
}

faro_status_t faro_shuffler_extract(faro_shuffler_t *shuffler, uint32_t partition,
                                    faro_reader_t **reader)
{
    return faro_shuffler_extract_in(shuffler, partition, FARO_MEMORY_HOST, NULL, reader);
}

faro_status_t faro_shuffler_extract_in(faro_shuffler_t *shuffler, uint32_t partition,
                                       faro_memory_kind_t kind, faro_stream_t stream,
                                       faro_reader_t **reader)
{
    faro_status_t status = faro_shuffler_check_readable(shuffler, partition);
    if (status == FARO_OK && kind != FARO_MEMORY_HOST) {
        status = faro_device_start(&shuffler->ctx->services, kind);
    }
    if (status != FARO_OK || (status = check_place(reader)) != FARO_OK) {
        return status;
    }
    return faro_incoming_extract(&shuffler->incoming, partition, kind, stream, reader);
}

static bool has_news(void *arg)
{
    const faro_shuffler_t *shuffler = arg;
    return shuffler->incoming.can_take || shuffler->stage >= FARO_STAGE_CONCLUDED;
}

/* FARO_ERR_AGAIN if nothing can be taken yet. */
static faro_status_t take_now(faro_shuffler_t *shuffler, faro_reader_t **reader)
{
    /* Read first: whatever arrived before the end is then seen. */
    const bool is_over = shuffler->stage >= FARO_STAGE_CONCLUDED;
    if (shuffler->has_failed) {
        return faro_failure_raise(&shuffler->failure);
    }
    const faro_status_t status = faro_incoming_take(&shuffler->incoming, reader);
    if (status == FARO_ERR_AGAIN) {
        return is_over ? FARO_END : status;
    }
    if (status == FARO_OK && shuffler->incoming.can_take) {
        faro_loop_wake(shuffler->ctx->services.loop); /* for another thread that waits to take */
    }
    /* Any other failure may have cost messages. */
    return status == FARO_OK || status == FARO_ERR_STATE ? status
                                                         : faro_shuffler_raise(shuffler, status);
}

faro_status_t faro_shuffler_take(faro_shuffler_t *shuffler, int64_t timeout_ms,
                                 faro_reader_t **reader)
{
    faro_status_t status = faro_shuffler_check(shuffler);
    if (status != FARO_OK || (status = check_place(reader)) != FARO_OK) {
        return status;
    }
    if (!shuffler->is_stream) {
        return faro_fail(FARO_ERR_STATE, "shuffle %u was not created with the option `streaming`",
                         shuffler->id);
    }
    faro_loop_t *loop = shuffler->ctx->services.loop;
    /* A program that always finds its own messages must still fetch those of its peers. */
    faro_loop_progress(loop);
    const int64_t deadline_ns = faro_deadline_ns(timeout_ms);
    while ((status = take_now(shuffler, reader)) == FARO_ERR_AGAIN) {
        const int64_t left_ns = deadline_ns - faro_now_ns();
        const int64_t left_ms = deadline_ns == INT64_MAX
                                    ? FARO_FOREVER
                                    : (left_ns + FARO_NS_PER_MS - 1) / FARO_NS_PER_MS;
        status = left_ns <= 0 ? FARO_ERR_TIMEOUT
                              : FARO_TIMED(shuffler->meter, FARO_TIMER_WAIT,
                                           faro_loop_wait(loop, has_news, shuffler, left_ms));
        if (status != FARO_OK) {
            return faro_shuffler_explain_wait(shuffler, status, timeout_ms);
        }
    }
    return status;
}
