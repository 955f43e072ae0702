/* Each rank owns one partition, and gets from every rank one message of each size. */
#include "tests/mca/comm/mpi/workload.h"

#include <stdlib.h>
#include <string.h>

static const size_t sizes[] = {8, 700000, 5000, 1, 90000};

enum { NUM_SIZES = sizeof sizes / sizeof sizes[0] };

static void *make_payload(int source, int owner, size_t index)
{
    void *payload = malloc(sizes[index]);
    ASSERT(payload != NULL);
    test_random_t random = test_random((uint64_t)source << 32 | (uint64_t)owner << 8 | index);
    test_random_fill(&random, payload, sizes[index]);
    return payload;
}

faro_shuffler_t *workload_start(faro_context_t *ctx)
{
    faro_shuffler_t *shuffler = NULL;
    ASSERT_OK(faro_shuffler_create(ctx, 1, (uint32_t)faro_size(ctx), NULL, &shuffler));
    for (int owner = 0; owner < faro_size(ctx); owner++) {
        for (size_t i = 0; i < NUM_SIZES; i++) {
            void *payload = make_payload(faro_rank(ctx), owner, i);
            ASSERT_OK(faro_shuffler_insert(shuffler, (uint32_t)owner, NULL, 0, payload, sizes[i]));
            free(payload);
        }
    }
    ASSERT_OK(faro_shuffler_insert_finished(shuffler));
    return shuffler;
}

void workload_finish(faro_context_t *ctx, faro_shuffler_t *shuffler)
{
    faro_reader_t *reader = NULL;
    faro_message_t message;
    ASSERT_OK(faro_shuffler_wait(shuffler, FARO_FOREVER));
    ASSERT_OK(faro_shuffler_extract(shuffler, (uint32_t)faro_rank(ctx), &reader));
    for (int source = 0; source < faro_size(ctx); source++) {
        for (size_t i = 0; i < NUM_SIZES; i++) {
            void *expected = make_payload(source, faro_rank(ctx), i);
            ASSERT_OK(faro_reader_next(reader, &message));
            ck_assert_int_eq(message.source, source);
            ck_assert_uint_eq(message.payload_size, sizes[i]);
            ASSERT(memcmp(message.payload, expected, sizes[i]) == 0);
            free(expected);
        }
    }
    ASSERT_STATUS(FARO_END, faro_reader_next(reader, &message));
    faro_reader_close(reader);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

void workload_run(faro_context_t *ctx)
{
    workload_finish(ctx, workload_start(ctx));
}
