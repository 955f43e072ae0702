/* The callbacks of Arrow's C stream interface. */
#include "shuffler/table/receive/stream.h"

#include "shuffler/table/receive/assembler.h"

#include <errno.h>
#include <stdlib.h>

typedef struct stream {
    faro_schema_t *schema;
    int rank;
    uint64_t bytes;
    /* Made by the first read, and freed by the last: a program may hold many streams. */
    faro_assembler_t *assembler;
    /* NULL after the end. */
    faro_reader_t *reader;
    char *error;
} stream_t;

static int report(stream_t *self, faro_status_t status)
{
    if (status == FARO_OK) {
        return 0;
    }
    free(self->error);
    self->error = strdup(faro_error_message()); /* the interface allows NULL */
    return status == FARO_ERR_NO_MEMORY || status == FARO_ERR_LIMIT ? ENOMEM : EIO;
}

static void close_reader(stream_t *self)
{
    faro_assembler_destroy(self->assembler);
    faro_reader_close(self->reader);
    self->assembler = NULL;
    self->reader = NULL;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *schema)
{
    stream_t *self = stream->private_data;
    return report(self, faro_schema_export(self->schema, schema));
}

static faro_status_t read_batch(stream_t *self, struct ArrowArray *batch)
{
    if (self->reader == NULL) {
        return FARO_END;
    }
    if (self->assembler == NULL) {
        const faro_status_t status =
            faro_assembler_create(self->schema, self->rank, self->bytes, &self->assembler);
        if (status != FARO_OK) {
            return status;
        }
    }
    return faro_assembler_next(self->assembler, faro_source_of(self->reader), batch);
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *batch)
{
    stream_t *self = stream->private_data;
    const faro_status_t status = read_batch(self, batch);
    if (status != FARO_END) {
        return report(self, status);
    }
    close_reader(self);
    *batch = (struct ArrowArray){0};
    return 0;
}

static const char *get_last_error(struct ArrowArrayStream *stream)
{
    const stream_t *self = stream->private_data;
    return self->error;
}

static void release(struct ArrowArrayStream *stream)
{
    stream_t *self = stream->private_data;
    close_reader(self);
    faro_schema_release(self->schema);
    free(self->error);
    free(self);
    stream->release = NULL;
}

faro_status_t faro_table_stream_open(faro_shuffler_t *shuffler, int rank, uint32_t partition,
                                     faro_schema_t *schema, struct ArrowArrayStream *stream)
{
    stream_t *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return faro_fail_no_memory("a stream");
    }
    faro_status_t status = faro_shuffler_partition_size(shuffler, partition, NULL, &self->bytes);
    if (status == FARO_OK) {
        status = faro_shuffler_extract(shuffler, partition, &self->reader);
    }
    if (status != FARO_OK) {
        free(self);
        return status;
    }
    self->rank = rank;
    self->schema = faro_schema_retain(schema);
    *stream = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release, self};
    return FARO_OK;
}
