/* A table shuffler's writers, and the calls that insert. */
#include "shuffler/table/table.h"

#include <stdlib.h>

/* Finds or makes the table's writer around one of the shuffler's. */
static faro_status_t wrap(faro_table_shuffler_t *table, faro_writer_t *inner,
                          faro_table_writer_t **writer)
{
    pthread_mutex_lock(&table->lock);
    faro_table_writer_t *found = table->writers;
    while (found != NULL && found->writer != inner) {
        found = found->next;
    }
    if (found == NULL && (found = malloc(sizeof *found)) != NULL) {
        const uint32_t serial = table->writers != NULL ? table->writers->serial + 1 : 0;
        *found = (faro_table_writer_t){table, inner, serial, .next = table->writers};
        table->writers = found;
    }
    pthread_mutex_unlock(&table->lock);
    if (found == NULL) {
        return faro_fail_no_memory("a table's writer");
    }
    *writer = found;
    return FARO_OK;
}

static faro_status_t check_request(const faro_table_shuffler_t *shuffler,
                                   faro_table_writer_t *const *writer)
{
    return writer != NULL ? faro_table_check(shuffler)
                          : faro_fail(FARO_ERR_INVALID, "the place for the writer is NULL");
}

faro_status_t faro_table_shuffler_writer(faro_table_shuffler_t *shuffler, uint32_t number,
                                         faro_table_writer_t **writer)
{
    faro_writer_t *inner;
    faro_status_t status = check_request(shuffler, writer);
    if (status == FARO_OK) {
        status = faro_shuffler_writer(shuffler->rows, number, &inner);
    }
    return status == FARO_OK ? wrap(shuffler, inner, writer) : status;
}

faro_status_t faro_table_shuffler_thread_writer(faro_table_shuffler_t *shuffler,
                                                faro_table_writer_t **writer)
{
    faro_writer_t *inner;
    faro_status_t status = check_request(shuffler, writer);
    if (status == FARO_OK) {
        status = faro_shuffler_thread_writer(shuffler->rows, &inner);
    }
    return status == FARO_OK ? wrap(shuffler, inner, writer) : status;
}

void faro_table_writers_destroy(faro_table_shuffler_t *shuffler)
{
    while (shuffler->writers != NULL) {
        faro_table_writer_t *writer = shuffler->writers;
        shuffler->writers = writer->next;
        faro_sender_destroy(writer->sender);
        free(writer);
    }
}

static faro_status_t check_open(faro_table_shuffler_t *table)
{
    const faro_status_t status = faro_table_check_failure(table);
    return status == FARO_OK && atomic_load(&table->is_closed)
               ? faro_fail(FARO_ERR_STATE,
                           "the table takes no more rows: insert_finished has been called")
               : status;
}

static faro_status_t send_batch(faro_table_writer_t *writer, struct ArrowArray *batch,
                                const uint32_t *partitions)
{
    faro_table_shuffler_t *table = writer->table;
    if (batch == NULL || batch->release == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the batch is NULL, or has been released");
    }
    if (table->schema == NULL) {
        return faro_fail(FARO_ERR_STATE, "this rank gave no schema, and so cannot insert");
    }
    if (writer->sender == NULL) {
        const faro_outlet_t outlet = {.shuffler = table->rows,
                                      .writer = writer->writer,
                                      .memory = faro_buffer_manager(table->ctx),
                                      .schema = table->schema,
                                      .num_partitions = table->num_partitions,
                                      .serial = writer->serial,
                                      .rows_sent = table->rows_sent};
        const faro_status_t status =
            faro_sender_create(&outlet, table->rule, &table->num_senders, &writer->sender);
        if (status != FARO_OK) {
            return status;
        }
    }
    return faro_sender_insert(writer->sender, batch, partitions);
}

/* Rows that are lost must not go unnoticed. A rank that has closed its input has lost none. */
static faro_status_t fail_shuffle(faro_table_shuffler_t *table, faro_status_t status)
{
    return status == FARO_OK || table == NULL || atomic_load(&table->is_closed)
               ? status
               : faro_shuffler_fail(table->rows, status);
}

/* A producer's `release` may call Faro, and so replace this thread's message. */
static faro_status_t release_batch(struct ArrowArray *batch, faro_status_t status)
{
    if (status == FARO_OK) {
        faro_array_release(batch);
        return FARO_OK;
    }
    faro_failure_t failure = {0};
    faro_failure_keep_first(&failure, status);
    faro_array_release(batch);
    return faro_failure_raise(&failure);
}

faro_status_t faro_table_writer_insert(faro_table_writer_t *writer, struct ArrowArray *batch,
                                       const uint32_t *partitions)
{
    if (writer == NULL) {
        return release_batch(batch, faro_fail(FARO_ERR_INVALID, "the writer is NULL"));
    }
    faro_status_t status = check_open(writer->table);
    if (status == FARO_OK) {
        status = fail_shuffle(writer->table, send_batch(writer, batch, partitions));
    }
    return release_batch(batch, status);
}

faro_status_t faro_table_shuffler_insert(faro_table_shuffler_t *shuffler, struct ArrowArray *batch)
{
    faro_table_writer_t *writer;
    const faro_status_t status = faro_table_shuffler_thread_writer(shuffler, &writer);
    return status == FARO_OK ? faro_table_writer_insert(writer, batch, NULL)
                             : release_batch(batch, fail_shuffle(shuffler, status));
}

static faro_status_t stream_failure(struct ArrowArrayStream *stream, int error)
{
    const char *text = stream->get_last_error(stream);
    return text != NULL ? faro_fail(FARO_ERR_SYSTEM, "the input stream failed: %s", text)
                        : faro_fail_errno(error, "the input stream failed");
}

/* Batches do not say what their types are, so the stream must. */
static faro_status_t check_stream_schema(const faro_table_shuffler_t *table,
                                         struct ArrowArrayStream *stream)
{
    struct ArrowSchema given;
    const int error = stream->get_schema(stream, &given);
    if (error != 0) {
        return stream_failure(stream, error);
    }
    faro_schema_t *schema;
    faro_status_t status = faro_schema_import(&given, &schema);
    given.release(&given);
    if (status != FARO_OK) {
        return status;
    }
    if (table->schema != NULL) {
        status = faro_schema_compare(table->schema, "the table", schema, "the input stream");
    }
    faro_schema_release(schema);
    return status;
}

static faro_status_t drain(faro_table_shuffler_t *table, struct ArrowArrayStream *stream)
{
    faro_status_t status = check_stream_schema(table, stream);
    while (status == FARO_OK) {
        struct ArrowArray batch;
        const int error = stream->get_next(stream, &batch);
        if (error != 0) {
            return stream_failure(stream, error);
        }
        if (batch.release == NULL) {
            break;
        }
        status = faro_table_shuffler_insert(table, &batch);
    }
    return status;
}

faro_status_t faro_table_shuffler_insert_stream(faro_table_shuffler_t *shuffler,
                                                struct ArrowArrayStream *stream)
{
    if (stream == NULL || stream->release == NULL) {
        return fail_shuffle(
            shuffler, faro_fail(FARO_ERR_INVALID, "the stream is NULL, or has been released"));
    }
    faro_status_t status = faro_table_check(shuffler);
    if (status == FARO_OK) {
        status = fail_shuffle(shuffler, drain(shuffler, stream));
    }
    faro_failure_t failure = {0};
    faro_failure_keep_first(&failure, status);
    stream->release(stream);
    return faro_failure_raise(&failure);
}

static faro_status_t retire_sender(faro_table_writer_t *writer)
{
    faro_status_t status = writer->sender != NULL ? faro_sender_flush(writer->sender) : FARO_OK;
    if (status != FARO_OK) {
        return fail_shuffle(writer->table, status);
    }
    faro_sender_destroy(writer->sender);
    writer->sender = NULL;
    return FARO_OK;
}

faro_status_t faro_table_writer_flush(faro_table_writer_t *writer)
{
    if (writer == NULL) {
        return faro_fail(FARO_ERR_INVALID, "the writer is NULL");
    }
    const faro_status_t status = retire_sender(writer);
    return status == FARO_OK ? faro_writer_flush(writer->writer) : status;
}

faro_status_t faro_table_shuffler_insert_finished(faro_table_shuffler_t *shuffler)
{
    faro_status_t status = faro_table_check(shuffler);
    if (status != FARO_OK) {
        return status;
    }
    for (faro_table_writer_t *writer = shuffler->writers; writer != NULL; writer = writer->next) {
        status = retire_sender(writer);
        if (status != FARO_OK) {
            return status;
        }
    }
    atomic_store(&shuffler->is_closed, true);
    return faro_shuffler_insert_finished(shuffler->rows);
}
