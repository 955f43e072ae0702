/* Ranks agree on a status and its message. */
#include <faro/collective.h>
#include <faro/context.h>

#include <stdio.h>
#include <string.h>

/* Only as much of the message travels as it takes. */
typedef struct verdict {
    int32_t status;
    char message[FARO_ERROR_SIZE];
} verdict_t;

/* Replaces `verdict` with that of the lowest rank that has failed, if one has. Success, which is
 * the usual case, costs one small reduction. */
static faro_status_t elect(faro_context_t *ctx, verdict_t *verdict)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    const int64_t mine = verdict->status != FARO_OK ? faro_rank(ctx) : faro_size(ctx);
    int64_t first;
    faro_status_t status =
        faro_comm_allreduce(engine, &mine, &first, 1, FARO_INT64, FARO_REDUCE_MIN);
    if (status != FARO_OK || first == faro_size(ctx)) {
        return status;
    }
    const size_t size = offsetof(verdict_t, message) + strlen(verdict->message) + 1;
    faro_gathered_t *all;
    status = faro_comm_allgather(engine, verdict, first == mine ? size : 0, &all);
    if (status != FARO_OK) {
        return status;
    }
    const size_t received = all->offsets[faro_size(ctx)];
    if (received <= offsetof(verdict_t, message) || received > sizeof *verdict) {
        status = faro_fail(FARO_ERR_MISMATCH, "not every rank has called faro_agree");
    } else {
        memcpy(verdict, all->data, received);
        verdict->message[sizeof verdict->message - 1] = '\0';
    }
    faro_gathered_free(all);
    return status;
}

faro_status_t faro_agree(faro_context_t *ctx, faro_status_t status)
{
    if (ctx == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the context is NULL");
    }
    verdict_t verdict = {.status = FARO_OK};
    if (status < FARO_OK) {
        verdict.status = status;
        (void)snprintf(verdict.message, sizeof verdict.message, "%s", faro_error_message());
    }
    const faro_status_t reached = elect(ctx, &verdict);
    if (reached != FARO_OK) {
        return status < FARO_OK
                   ? faro_fail_while(reached, "%s; then the ranks could not agree", verdict.message)
                   : reached;
    }
    return verdict.status == FARO_OK
               ? FARO_OK
               : faro_fail((faro_status_t)verdict.status, "%s", verdict.message);
}
