/* Taking the batches of a streaming shuffle as they arrive. */
#include "shuffler/table/table.h"

/* A failure of the rows does not end a wait for the agreement, so that is made in steps. */
enum { STEP_MS = 100 };

static faro_status_t await_agreement(faro_table_shuffler_t *self, int64_t deadline)
{
    for (;;) {
        const int64_t left = faro_table_ms_until(deadline);
        const bool is_last = left >= 0 && left <= STEP_MS;
        faro_failure_t agreement = {0};
        faro_failure_keep_first(&agreement,
                                faro_agreement_wait(&self->agreement, is_last ? left : STEP_MS));
        const faro_status_t status = faro_table_check_failure(self);
        if (status != FARO_OK) {
            return status;
        }
        if (agreement.status != FARO_ERR_TIMEOUT || is_last) {
            return faro_failure_raise(&agreement);
        }
    }
}

/* No message can be believed before the ranks are known to have one schema. */
static faro_status_t start_taking(faro_table_shuffler_t *self, int64_t deadline)
{
    faro_schema_t *schema;
    faro_status_t status = await_agreement(self, deadline);
    if (status == FARO_OK) {
        status = faro_table_agreed_schema(self, &schema);
    }
    return status == FARO_OK
               ? faro_assembler_create_streaming(schema, faro_rank(self->ctx), &self->assembler)
               : status;
}

static faro_status_t take_batch(faro_table_shuffler_t *self, int64_t deadline,
                                struct ArrowArray *batch)
{
    for (;;) {
        faro_status_t status =
            self->arrivals == NULL
                ? faro_shuffler_take(self->rows, faro_table_ms_until(deadline), &self->arrivals)
                : FARO_OK;
        if (status != FARO_OK) {
            return status;
        }
        status = faro_assembler_next(self->assembler, faro_source_of(self->arrivals), batch);
        if (status != FARO_END) {
            return status;
        }
        faro_reader_close(self->arrivals);
        self->arrivals = NULL;
    }
}

faro_status_t faro_table_shuffler_take(faro_table_shuffler_t *shuffler, int64_t timeout_ms,
                                       uint32_t *partition, int *source, struct ArrowArray *batch)
{
    if (shuffler == NULL || batch == NULL) {
        return faro_fail(FARO_ERR_INVALID,
                         "the table shuffler, or the place for the batch, is NULL");
    }
    if (!shuffler->is_streaming) {
        return faro_fail(FARO_ERR_STATE, "batches can be taken only with the option `streaming`");
    }
    const int64_t deadline = faro_deadline_ns(timeout_ms);
    faro_status_t status = shuffler->assembler == NULL ? start_taking(shuffler, deadline) : FARO_OK;
    if (status == FARO_OK) {
        status = take_batch(shuffler, deadline, batch);
    }
    if (status != FARO_OK) {
        return status;
    }
    const faro_origin_t origin = faro_assembler_origin(shuffler->assembler);
    if (partition != NULL) {
        *partition = origin.partition;
    }
    if (source != NULL) {
        *source = origin.source;
    }
    return FARO_OK;
}
