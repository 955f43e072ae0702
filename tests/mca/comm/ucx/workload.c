/* The messages of the workload, made and checked. */
#include "workload.h"

#include <stdlib.h>
#include <string.h>

enum { LARGEST = 1 << 20, NUM_MESSAGES = 24 };

static size_t make_payload(int source, int target, int index, unsigned char *payload)
{
    static const size_t sizes[] = {8, 5000, 100 * 1000, LARGEST};
    const size_t size = sizes[index % 4];
    memset(payload, source * 31 + target * 7 + index, size);
    return size;
}

static faro_status_t insert_all(faro_context_t *ctx, faro_shuffler_t *shuffler,
                                unsigned char *payload)
{
    faro_status_t status = FARO_OK;
    for (int i = 0; i < NUM_MESSAGES * faro_size(ctx) && status == FARO_OK; i++) {
        const int target = i % faro_size(ctx);
        const size_t size = make_payload(faro_rank(ctx), target, i / faro_size(ctx), payload);
        status = faro_shuffler_insert(shuffler, (uint32_t)target, NULL, 0, payload, size);
    }
    return status;
}

faro_status_t workload_start(faro_context_t *ctx, faro_shuffler_t **shuffler)
{
    unsigned char *payload = malloc(LARGEST);
    if (payload == NULL) {
        return faro_fail_no_memory("a payload");
    }
    faro_status_t status = faro_shuffler_create(ctx, 1, (uint32_t)faro_size(ctx), NULL, shuffler);
    if (status == FARO_OK) {
        status = insert_all(ctx, *shuffler, payload);
    }
    free(payload);
    return status;
}

static faro_status_t check_all(faro_context_t *ctx, faro_reader_t *reader, unsigned char *expected)
{
    faro_message_t message;
    faro_status_t status;
    int count = 0;
    for (; (status = faro_reader_next(reader, &message)) == FARO_OK; count++) {
        const int source = count / NUM_MESSAGES;
        const size_t size = make_payload(source, faro_rank(ctx), count % NUM_MESSAGES, expected);
        if (message.source != source || message.payload_size != size ||
            memcmp(message.payload, expected, size) != 0) {
            return faro_fail(FARO_ERR_CORRUPT, "message %d is wrong", count);
        }
    }
    if (status != FARO_END) {
        return status;
    }
    return count == NUM_MESSAGES * faro_size(ctx)
               ? FARO_OK
               : faro_fail(FARO_ERR_CORRUPT, "%d messages came", count);
}

static faro_status_t read_back(faro_context_t *ctx, faro_shuffler_t *shuffler)
{
    faro_reader_t *reader;
    faro_status_t status = faro_shuffler_extract(shuffler, (uint32_t)faro_rank(ctx), &reader);
    if (status != FARO_OK) {
        return status;
    }
    unsigned char *expected = malloc(LARGEST);
    status = expected != NULL ? check_all(ctx, reader, expected) : faro_fail_no_memory("a payload");
    free(expected);
    faro_reader_close(reader);
    return status;
}

faro_status_t workload_finish(faro_context_t *ctx, faro_shuffler_t *shuffler)
{
    faro_status_t status = faro_shuffler_insert_finished(shuffler);
    if (status == FARO_OK) {
        status = faro_shuffler_wait(shuffler, FARO_FOREVER);
    }
    if (status == FARO_OK) {
        status = read_back(ctx, shuffler);
    }
    return status == FARO_OK ? faro_shuffler_destroy(shuffler) : status;
}

faro_status_t workload_run(faro_context_t *ctx)
{
    faro_shuffler_t *shuffler;
    const faro_status_t status = workload_start(ctx, &shuffler);
    return status == FARO_OK ? workload_finish(ctx, shuffler) : status;
}
