/* Creating, finishing, reading and destroying a table shuffler. */
#include "shuffler/table/table.h"

#include "shuffler/table/receive/stream.h"

#include <faro/collective.h>

#include <stdlib.h>

static faro_status_t read_arguments(faro_table_shuffler_t *self, const struct ArrowSchema *schema,
                                    const faro_table_options_t *given,
                                    faro_table_options_t *options)
{
    faro_status_t status = faro_table_options_read(given, self->num_partitions, options);
    if (status != FARO_OK || schema == NULL) {
        return status;
    }
    status = faro_schema_import(schema, &self->schema);
    return status == FARO_OK
               ? faro_rule_create(self->schema, options, self->num_partitions, &self->rule)
               : status;
}

/* Even if its arguments are refused, a rank opens all its shuffles: only so can the others hear of
 * it, and the ids' uses stay in step. `refusal` then has the first cause. */
static faro_status_t open_shuffles(faro_table_shuffler_t *self, faro_context_t *ctx, uint32_t op_id,
                                   const faro_table_options_t *options, faro_failure_t *refusal)
{
    faro_shuffler_options_t for_rows = FARO_SHUFFLER_OPTIONS_INIT;
    for_rows.owner = options->owner;
    for_rows.owner_arg = options->owner_arg;
    for_rows.streaming = self->is_streaming = options->streaming;
    faro_status_t status =
        faro_shuffler_create(ctx, op_id, self->num_partitions, &for_rows, &self->rows);
    if (status != FARO_OK) {
        faro_failure_keep_first(refusal, status);
        status = faro_shuffler_create(ctx, op_id, 1, NULL, &self->rows);
    }
    if (status != FARO_OK) {
        return status;
    }
    if (refusal->status == FARO_OK) {
        self->rows_sent = calloc(self->num_partitions, sizeof *self->rows_sent);
        faro_failure_keep_first(refusal, self->rows_sent != NULL
                                             ? FARO_OK
                                             : faro_fail_no_memory("a table's partitions"));
    }
    if (refusal->status != FARO_OK) {
        (void)faro_shuffler_fail(self->rows, faro_failure_raise(refusal));
    }
    return faro_agreement_init(&self->agreement, ctx, op_id, self->rows);
}

faro_status_t faro_table_shuffler_create(faro_context_t *ctx, uint32_t op_id,
                                         uint32_t num_partitions, const struct ArrowSchema *schema,
                                         const faro_table_options_t *options,
                                         faro_table_shuffler_t **shuffler)
{
    if (ctx == NULL || shuffler == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the context, or the place for the shuffler, is NULL");
    }
    if (op_id > FARO_MAX_TABLE_ID) {
        return faro_fail(FARO_ERR_INVALID, "the id %u is above FARO_MAX_TABLE_ID", op_id);
    }
    faro_table_shuffler_t *self = malloc(sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("a table shuffler");
    }
    *self = (faro_table_shuffler_t){
        .ctx = ctx, .num_partitions = num_partitions, .lock = PTHREAD_MUTEX_INITIALIZER};
    faro_failure_t refusal = {0};
    faro_table_options_t given;
    faro_failure_keep_first(&refusal, read_arguments(self, schema, options, &given));
    faro_failure_keep_first(&refusal, open_shuffles(self, ctx, op_id, &given, &refusal));
    if (refusal.status == FARO_OK) {
        faro_failure_keep_first(&refusal,
                                faro_agreement_propose(&self->agreement, self->schema, &given));
    }
    if (refusal.status == FARO_OK) {
        *shuffler = self;
        return FARO_OK;
    }
    if (self->rows != NULL) {
        (void)faro_shuffler_fail(self->rows, faro_failure_raise(&refusal));
    }
    (void)faro_table_shuffler_destroy(self);
    return faro_failure_raise(&refusal);
}

faro_status_t faro_table_shuffler_wait(faro_table_shuffler_t *shuffler, int64_t timeout_ms)
{
    faro_status_t status = faro_table_check(shuffler);
    if (status != FARO_OK) {
        return status;
    }
    const int64_t deadline = faro_deadline_ns(timeout_ms);
    status = faro_shuffler_wait(shuffler->rows, timeout_ms);
    return status == FARO_OK
               ? faro_agreement_wait(&shuffler->agreement, faro_table_ms_until(deadline))
               : status;
}

size_t faro_table_shuffler_local_partitions(const faro_table_shuffler_t *shuffler,
                                            const uint32_t **partitions)
{
    return faro_shuffler_local_partitions(shuffler != NULL ? shuffler->rows : NULL, partitions);
}

faro_status_t faro_table_shuffler_partition_sizes(faro_table_shuffler_t *shuffler, uint64_t *rows,
                                                  uint64_t *bytes)
{
    faro_status_t status = faro_table_check(shuffler);
    if (status == FARO_OK) {
        status = faro_shuffler_partition_sizes(shuffler->rows, NULL, bytes);
    }
    return status == FARO_OK && rows != NULL
               ? faro_comm_allreduce(faro_comm_engine(shuffler->ctx), shuffler->rows_sent, rows,
                                     shuffler->num_partitions, FARO_UINT64, FARO_REDUCE_SUM)
               : status;
}

faro_status_t faro_table_agreed_schema(faro_table_shuffler_t *shuffler, faro_schema_t **schema)
{
    if (!atomic_load(&shuffler->agreement.is_over)) {
        const faro_status_t status = faro_table_check_failure(shuffler);
        return status != FARO_OK
                   ? status
                   : faro_fail(FARO_ERR_STATE, "this rank has not heard all ranks' schemas: wait "
                                               "for the table's shuffle first");
    }
    *schema = shuffler->schema != NULL ? shuffler->schema : shuffler->agreement.schema;
    return faro_failure_raise(&shuffler->agreement.failure);
}

faro_status_t faro_table_shuffler_schema(faro_table_shuffler_t *shuffler,
                                         struct ArrowSchema *schema)
{
    if (shuffler == NULL || schema == NULL) {
        return faro_fail(FARO_ERR_INVALID,
                         "the table shuffler, or the place for the schema, is NULL");
    }
    faro_schema_t *known = shuffler->schema;
    const faro_status_t status =
        known == NULL ? faro_table_agreed_schema(shuffler, &known) : FARO_OK;
    return status == FARO_OK ? faro_schema_export(known, schema) : status;
}

faro_status_t faro_table_shuffler_extract(faro_table_shuffler_t *shuffler, uint32_t partition,
                                          struct ArrowArrayStream *stream)
{
    if (shuffler == NULL || stream == NULL) {
        return faro_fail(FARO_ERR_INVALID,
                         "the table shuffler, or the place for the stream, is NULL");
    }
    if (shuffler->assembler != NULL) {
        return faro_fail(FARO_ERR_STATE, "batches have been taken: the rest must be taken too");
    }
    faro_schema_t *schema;
    const faro_status_t status = faro_table_agreed_schema(shuffler, &schema);
    return status == FARO_OK ? faro_table_stream_open(shuffler->rows, faro_rank(shuffler->ctx),
                                                      partition, schema, stream)
                             : status;
}

faro_status_t faro_table_shuffler_shutdown(faro_table_shuffler_t *shuffler, const char *reason)
{
    const faro_status_t status = faro_table_check(shuffler);
    return status == FARO_OK ? faro_shuffler_shutdown(shuffler->rows, reason) : status;
}

faro_status_t faro_table_shuffler_destroy(faro_table_shuffler_t *shuffler)
{
    if (shuffler == NULL) {
        return FARO_OK;
    }
    const faro_status_t status = faro_agreement_cleanup(&shuffler->agreement);
    if (status != FARO_OK) {
        return status;
    }
    faro_table_writers_destroy(shuffler);
    faro_assembler_destroy(shuffler->assembler);
    faro_reader_close(shuffler->arrivals);
    /* It is refused only where the call above would have been. */
    (void)faro_shuffler_destroy(shuffler->rows);
    free(shuffler->rows_sent);
    free(shuffler->rule);
    faro_schema_release(shuffler->schema);
    free(shuffler);
    return FARO_OK;
}
