/* Chunks that are damaged or sent astray, by an exchange of the test's own around the context's. */
#include "tests/shuffler/wrapper.h"

#include <faro/hosts.h>

#include <stdlib.h>

typedef enum harm {
    HARM_NONE,
    HARM_FLIP_METADATA,
    HARM_CUT_METADATA,
    HARM_CUT_PAYLOAD,
    HARM_FLIP_PAYLOAD,
    HARM_SEND_TO_RANK_2
} harm_t;

typedef struct vandal {
    wrapper_t wrapper;
    faro_buffer_manager_t *manager;
    harm_t harm;
    test_random_t random;
    unsigned char *metadata;
    atomic_int sent;
} vandal_t;

static vandal_t *vandal_of(faro_exchange_t *exchange)
{
    return FARO_CONTAINER_OF(exchange, vandal_t, wrapper.table);
}

#define INNER(slot, ...)                                                                           \
    vandal_of(self)->wrapper.inner->slot(vandal_of(self)->wrapper.inner, __VA_ARGS__)

static void close_and_clean(faro_exchange_t *self, faro_channel_t *channel)
{
    INNER(close, channel);
    free(vandal_of(self)->metadata);
}

static int route(faro_exchange_t *self, int peer)
{
    return vandal_of(self)->harm == HARM_SEND_TO_RANK_2 ? 2 : peer;
}

static bool routed_can_send(faro_exchange_t *self, faro_channel_t *channel, int peer, size_t size)
{
    return INNER(can_send, channel, route(self, peer), size);
}

static faro_status_t routed_send(faro_exchange_t *self, faro_channel_t *channel,
                                 faro_chunk_t *chunk)
{
    faro_chunk_t routed = *chunk;
    routed.peer = route(self, chunk->peer);
    const faro_status_t status = INNER(send, channel, &routed);
    chunk->path = routed.path;
    vandal_of(self)->sent += status == FARO_OK;
    return status;
}

static void flip_a_bit(vandal_t *vandal, unsigned char *bytes, size_t size)
{
    const size_t bit = test_random_below(&vandal->random, 8 * size);
    bytes[bit / 8] ^= (unsigned char)(1 << bit % 8);
}

/* Both work on a copy of the exact size, so that AddressSanitizer sees any read past it. */
static void harm_metadata(vandal_t *vandal, faro_chunk_t *chunk)
{
    if (vandal->harm == HARM_CUT_METADATA) {
        chunk->metadata_size = test_random_below(&vandal->random, chunk->metadata_size);
    }
    free(vandal->metadata);
    vandal->metadata = malloc(faro_max(chunk->metadata_size, 1));
    ASSERT(vandal->metadata != NULL);
    chunk->metadata = memcpy(vandal->metadata, chunk->metadata, chunk->metadata_size);
    if (vandal->harm == HARM_FLIP_METADATA) {
        flip_a_bit(vandal, vandal->metadata, chunk->metadata_size);
    }
}

static void free_payload(void *data, size_t size, void *arg)
{
    (void)size, (void)arg;
    free(data);
}

static void harm_payload(vandal_t *vandal, faro_chunk_t *chunk)
{
    if (vandal->harm == HARM_CUT_PAYLOAD) {
        chunk->payload_size = 1 + test_random_below(&vandal->random, chunk->payload_size - 1);
    }
    void *copy;
    ASSERT(posix_memalign(&copy, 64, chunk->payload_size) == 0);
    memcpy(copy, faro_buffer_data(chunk->payload), chunk->payload_size);
    if (vandal->harm == HARM_FLIP_PAYLOAD) {
        flip_a_bit(vandal, copy, chunk->payload_size);
    }
    faro_buffer_release(chunk->payload);
    ASSERT_OK(faro_buffer_wrap(vandal->manager, FARO_MEMORY_HOST, copy, chunk->payload_size,
                               free_payload, NULL, &chunk->payload));
}

static faro_status_t harmful_receive(faro_exchange_t *self, faro_channel_t *channel,
                                     faro_chunk_t *chunk)
{
    vandal_t *vandal = vandal_of(self);
    const faro_status_t status = INNER(receive, channel, chunk);
    if (status != FARO_OK) {
        return status;
    }
    if (vandal->harm == HARM_FLIP_METADATA || vandal->harm == HARM_CUT_METADATA) {
        harm_metadata(vandal, chunk);
    } else if (vandal->harm == HARM_FLIP_PAYLOAD || vandal->harm == HARM_CUT_PAYLOAD) {
        harm_payload(vandal, chunk);
    }
    return FARO_OK;
}

/* Rank 1 does the harm. */
static faro_shuffler_t *create_with(faro_context_t *ctx, const workload_t *workload, harm_t harm,
                                    vandal_t *vandal)
{
    *vandal = (vandal_t){.manager = faro_buffer_manager(ctx),
                         .harm = faro_rank(ctx) == 1 ? harm : HARM_NONE,
                         .random = test_random(workload->salt)};
    faro_exchange_t *table = &vandal->wrapper.table;
    wrapper_init(ctx, &vandal->wrapper);
    table->can_send = routed_can_send;
    table->send = routed_send;
    table->receive = harmful_receive;
    table->close = close_and_clean;
    return wrapper_shuffler(ctx, workload, &vandal->wrapper);
}

RANK_TEST_AS(small_messages_cross_the_callers_exchange_in_few_chunks, .ranks = "2")
{
    const workload_t workload = {.partitions = 2, .messages = 20000, .max_payload = 64};
    vandal_t vandal;
    ASSERT_OK(workload_complete(ctx, &workload, create_with(ctx, &workload, HARM_NONE, &vandal)));
    ck_assert_int_gt(vandal.sent, 0);
    ck_assert_int_lt(vandal.sent, 50);
}

/* One rank sends, and the others never finish inserting, so none can finish before the failure. */
static faro_status_t run_harmed(faro_context_t *ctx, harm_t harm, int sender, uint64_t round)
{
    workload_t workload = workload_small(1);
    workload.salt = round;
    workload.messages = round / 3 % 2 == 0 ? 40 : 400; /* logs, and chunks of their own */
    test_note("in round %ju, with harm %d", (uintmax_t)round, harm);
    vandal_t vandal;
    faro_shuffler_t *shuffler = create_with(ctx, &workload, harm, &vandal);
    if (faro_rank(ctx) == sender) {
        return workload_complete(ctx, &workload, shuffler);
    }
    const faro_status_t status = faro_shuffler_wait(shuffler, FARO_FOREVER);
    return workload_destroy(shuffler, status);
}

RANK_TEST_AS(a_damaged_index_or_a_short_chunk_fails_every_rank, .ranks = "3")
{
    for (uint64_t round = 0; round < 150; round++) {
        const harm_t harms[] = {HARM_FLIP_METADATA, HARM_CUT_METADATA, HARM_CUT_PAYLOAD};
        ASSERT_FAILS(FARO_ERR_CORRUPT, run_harmed(ctx, harms[round % 3], 0, round), "rank 1",
                     "rank 0", "damaged");
    }
    ck_assert_uint_lt(faro_memory_peak(faro_buffer_manager(ctx), FARO_MEMORY_HOST), 16 * FARO_MIB);
}

RANK_TEST_AS(with_checksums_a_damaged_payload_fails_every_rank, .ranks = "3",
             SETTINGS({"checksum", "1"}))
{
    for (uint64_t round = 0; round < 50; round++) {
        ASSERT_FAILS(FARO_ERR_CORRUPT, run_harmed(ctx, HARM_FLIP_PAYLOAD, 0, round), "rank 1",
                     "rank 0", "checksum");
    }
}

/* test_two_hosts.sh runs it with ranks 0 and 1 on one host, and 2 and 3 on another. */
RANK_TEST_AS(by_default_a_payload_that_is_damaged_between_hosts_fails_every_rank,
             .engines = "mpi ucx", .ranks = "4")
{
    const faro_host_map_t *hosts = faro_host_map(ctx);
    if (hosts->host_of[1] == hosts->host_of[2]) {
        SKIP("ranks 1 and 2 are on one host");
    }
    for (uint64_t round = 0; round < 12; round++) {
        ASSERT_FAILS(FARO_ERR_CORRUPT, run_harmed(ctx, HARM_FLIP_PAYLOAD, 2, round), "rank 1",
                     "rank 2", "checksum");
    }
}

RANK_TEST_AS(a_message_that_reaches_a_rank_that_does_not_own_it_fails_every_rank, .ranks = "3")
{
    const faro_status_t status = run_harmed(ctx, HARM_SEND_TO_RANK_2, 1, 0);
    ASSERT_FAILS(FARO_ERR_MISMATCH, status, "rank 2", "rank 1", "partition");
}

/* Touches every byte that the reader offers, and returns how the reading ended. */
static faro_status_t read_blindly(faro_shuffler_t *shuffler, size_t most_bytes)
{
    faro_reader_t *reader;
    faro_message_t message;
    faro_status_t status;
    ASSERT_OK(faro_shuffler_extract(shuffler, 1, &reader));
    char *copy = malloc(most_bytes);
    ASSERT(copy != NULL);
    while ((status = faro_reader_next(reader, &message)) == FARO_OK) {
        ASSERT(message.metadata_size <= most_bytes && message.payload_size <= most_bytes);
        faro_copy(copy, message.metadata, message.metadata_size);
        faro_copy(copy, message.payload, message.payload_size);
    }
    free(copy);
    faro_reader_close(reader);
    return status;
}

RANK_TEST_AS(without_checksums_a_damaged_length_is_never_believed, .engines = "self", .ranks = "2")
{
    /* Small messages, so that much of a chunk is lengths, but too many for a log. */
    workload_t workload = {.partitions = 2, .messages = 400, .max_metadata = 4, .max_payload = 8};
    int noticed = 0;
    for (; workload.salt < 300; workload.salt++) {
        vandal_t vandal;
        faro_shuffler_t *shuffler = create_with(ctx, &workload, HARM_FLIP_PAYLOAD, &vandal);
        ASSERT_OK(workload_insert(ctx, &workload, shuffler));
        faro_status_t status = workload_finish(shuffler);
        if (status == FARO_OK && faro_rank(ctx) == 1) {
            status = read_blindly(shuffler, 16 * FARO_KIB);
        }
        ASSERT(status >= FARO_OK || status == FARO_ERR_CORRUPT);
        noticed += status == FARO_ERR_CORRUPT;
        ASSERT_OK(faro_shuffler_destroy(shuffler));
    }
    ASSERT(faro_rank(ctx) != 1 || noticed > 0);
}
