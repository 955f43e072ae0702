/* Taking messages as they arrive, broadcasting them, and the sizes of all partitions. */
#include "shuffler/format/chunk.h"
#include "tests/shuffler/crowd.h"
#include "tests/shuffler/wrapper.h"

#include <stdlib.h>

static faro_shuffler_t *create(faro_context_t *ctx, uint32_t partitions, bool streaming,
                               faro_owner_fn owner)
{
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.streaming = streaming;
    options.owner = owner;
    faro_shuffler_t *shuffler;
    ASSERT_OK(faro_shuffler_create(ctx, 1, partitions, &options, &shuffler));
    return shuffler;
}

static void send_now(faro_shuffler_t *shuffler, uint32_t partition, uint64_t number)
{
    faro_writer_t *writer;
    ASSERT_OK(faro_shuffler_thread_writer(shuffler, &writer));
    ASSERT_OK(faro_writer_insert(writer, partition, NULL, 0, &number, sizeof number));
    ASSERT_OK(faro_writer_flush(writer));
}

/* Returns the number in the reader's only message, and closes it. */
static uint64_t only_number(faro_reader_t *reader, uint32_t partition)
{
    faro_message_t message;
    uint64_t number;
    ASSERT_OK(faro_reader_next(reader, &message));
    ASSERT(message.partition == partition && message.payload_size == sizeof number);
    memcpy(&number, message.payload, sizeof number);
    ASSERT_STATUS(FARO_END, faro_reader_next(reader, &message));
    faro_reader_close(reader);
    return number;
}

static uint64_t spilled_bytes(faro_context_t *ctx)
{
    faro_statistics_t *statistics;
    uint64_t bytes;
    ASSERT_OK(faro_context_statistics(ctx, &statistics));
    ASSERT_OK(faro_statistics_counter(statistics, FARO_COUNTER_SPILLED_BYTES, &bytes));
    faro_statistics_free(statistics);
    return bytes;
}

RANK_TEST(a_token_goes_round_the_ranks_before_any_has_finished)
{
    const uint32_t rank = (uint32_t)faro_rank(ctx);
    const uint32_t size = (uint32_t)faro_size(ctx);
    faro_shuffler_t *shuffler = create(ctx, size, true, NULL);
    faro_reader_t *reader;
    for (uint64_t token = rank; token < 20 * (uint64_t)size; token += size) {
        if (token > 0) {
            ASSERT_OK(faro_shuffler_take(shuffler, FARO_FOREVER, &reader));
            ck_assert_uint_eq(only_number(reader, rank), token);
        }
        if (token + 1 < 20 * (uint64_t)size) {
            send_now(shuffler, (rank + 1) % size, token + 1);
        }
    }
    ASSERT_FAILS(FARO_ERR_TIMEOUT, faro_shuffler_take(shuffler, 1, &reader), "insert_finished");
    ASSERT_OK(faro_shuffler_insert_finished(shuffler));
    ASSERT_STATUS(FARO_END, faro_shuffler_take(shuffler, FARO_FOREVER, &reader));
    ASSERT_STATUS(FARO_END, faro_shuffler_take(shuffler, 0, &reader));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

RANK_TEST_AS(what_is_taken_in_time_never_spills, .ranks = "1",
             SETTINGS({"memory_limit", "4M"}, {"statistics_collect", "1"}))
{
    const crowd_t crowd = {.workload = {.partitions = 5, .messages = 40000, .max_payload = 2000},
                           .turn = 500,
                           .is_streaming = true};
    ASSERT_OK(crowd_run(ctx, &crowd));
    ck_assert_uint_eq(spilled_bytes(ctx), 0);
}

RANK_TEST_WITH(a_stream_keeps_its_order_through_spills_fragments_and_open_slots,
               {"memory_limit", "512K"})
{
    const crowd_t crowds[] = {
        {.workload = {.partitions = 700, .writers = 3, .messages = 3000, .max_payload = 300},
         .turn = 1000},
        {.workload = {.partitions = 4, .writers = 2, .messages = 12, .max_payload = 170000},
         .turn = 3},
        {.workload = {.partitions = 9,
                      .writers = 4,
                      .messages = 1500,
                      .max_payload = 700,
                      .owner = crowd_owner_mixed},
         .threads = 2}};
    for (size_t i = 0; i < FARO_ARRAY_SIZE(crowds); i++) {
        crowd_t crowd = crowds[i];
        crowd.is_streaming = true;
        crowd.is_untidy = i != 1;
        test_note("crowd %zu", i);
        ASSERT_OK(crowd_run(ctx, &crowd));
    }
}

/* Holds every other chunk back until the next has been given, or the last. */
typedef struct swapper {
    wrapper_t wrapper;
    faro_chunk_t held;
    char metadata[256];
    enum { HOLDS_NONE, HOLDS_ONE, OWES_ONE, PAUSES } state;
    void (*notify)(void *arg);
    void *arg;
} swapper_t;

static faro_status_t open_swapped(faro_exchange_t *self, const faro_channel_config_t *config,
                                  faro_channel_t **channel)
{
    swapper_t *swapper = FARO_CONTAINER_OF(self, swapper_t, wrapper.table);
    swapper->notify = config->notify;
    swapper->arg = config->arg;
    return swapper->wrapper.inner->open(swapper->wrapper.inner, config, channel);
}

static faro_status_t receive_swapped(faro_exchange_t *self, faro_channel_t *channel,
                                     faro_chunk_t *chunk)
{
    swapper_t *swapper = FARO_CONTAINER_OF(self, swapper_t, wrapper.table);
    faro_exchange_t *inner = swapper->wrapper.inner;
    if (swapper->state == PAUSES) {
        /* The program gets a chance to take the later chunk alone. */
        swapper->state = OWES_ONE;
        swapper->notify(swapper->arg);
        return FARO_ERR_AGAIN;
    }
    faro_status_t status =
        swapper->state == OWES_ONE ? FARO_END : inner->receive(inner, channel, chunk);
    if (status == FARO_OK && swapper->state == HOLDS_NONE) {
        ASSERT(chunk->metadata_size <= sizeof swapper->metadata);
        swapper->held = *chunk;
        swapper->held.metadata = memcpy(swapper->metadata, chunk->metadata, chunk->metadata_size);
        swapper->state = HOLDS_ONE;
        status = inner->receive(inner, channel, chunk);
    }
    if (status == FARO_OK) {
        swapper->state = PAUSES;
    } else if (status == FARO_END && swapper->state != HOLDS_NONE) {
        *chunk = swapper->held;
        swapper->state = HOLDS_NONE;
        return FARO_OK;
    }
    return status;
}

RANK_TEST_AS(a_stream_keeps_its_order_over_an_exchange_that_does_not, .ranks = "2",
             SETTINGS({"progress_thread", "0"}))
{
    enum { COUNT = 41 };
    swapper_t swapper = {0};
    wrapper_init(ctx, &swapper.wrapper);
    swapper.wrapper.table.open = open_swapped;
    swapper.wrapper.table.receive = receive_swapped;
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.streaming = true;
    options.exchange = &swapper.wrapper.table;
    faro_shuffler_t *shuffler;
    ASSERT_OK(faro_shuffler_create(ctx, 1, 1, &options, &shuffler));
    faro_writer_t *writer;
    ASSERT_OK(faro_shuffler_thread_writer(shuffler, &writer));
    for (uint64_t number[512] = {0}; faro_rank(ctx) == 1 && number[0] < COUNT; number[0]++) {
        ASSERT_OK(faro_writer_insert(writer, 0, NULL, 0, number, sizeof number));
        ASSERT_OK(faro_writer_flush(writer));
    }
    ASSERT_OK(faro_shuffler_insert_finished(shuffler));
    uint64_t expected = 0;
    for (faro_reader_t *reader; faro_shuffler_take(shuffler, FARO_FOREVER, &reader) == FARO_OK;) {
        for (faro_message_t message; faro_reader_next(reader, &message) == FARO_OK; expected++) {
            ck_assert_uint_eq(*(const uint64_t *)message.payload, expected);
        }
        faro_reader_close(reader);
    }
    ck_assert_uint_eq(expected, faro_rank(ctx) == 0 ? COUNT : 0);
    ASSERT_OK(faro_shuffler_wait(shuffler, FARO_FOREVER));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

/* Gives chunks up to the first fragment of a message, and then pauses. */
static faro_status_t receive_until_a_start(faro_exchange_t *self, faro_channel_t *channel,
                                           faro_chunk_t *chunk)
{
    swapper_t *swapper = FARO_CONTAINER_OF(self, swapper_t, wrapper.table);
    faro_exchange_t *inner = swapper->wrapper.inner;
    const faro_status_t status =
        swapper->state == PAUSES ? FARO_ERR_AGAIN : inner->receive(inner, channel, chunk);
    if (status == FARO_OK) {
        faro_chunk_header_t header;
        memcpy(&header, chunk->metadata, sizeof header);
        swapper->state = header.messages > 0 ? PAUSES : HOLDS_NONE;
    }
    return status;
}

static void resume(swapper_t *swapper)
{
    swapper->state = HOLDS_NONE;
    swapper->notify(swapper->arg);
}

static void reach_next_start(faro_context_t *ctx, swapper_t *swapper)
{
    for (resume(swapper); swapper->state != PAUSES;) {
        faro_progress(ctx);
    }
}

/* Expects the numbers from `first` to `last`, each at the end of a payload, and closes the reader.
 */
static void expect_last_words(faro_reader_t *reader, uint64_t first, uint64_t last)
{
    faro_message_t message;
    for (uint64_t number = first; number <= last; number++) {
        ASSERT_OK(faro_reader_next(reader, &message));
        ck_assert_uint_eq(((const uint64_t *)message.payload)[message.payload_size / 8 - 1],
                          number);
    }
    ASSERT_STATUS(FARO_END, faro_reader_next(reader, &message));
    faro_reader_close(reader);
}

/* Whenever rank 0 looks, a message has come in part. */
RANK_TEST_AS(a_stream_is_taken_though_a_message_is_always_on_its_way, .ranks = "2",
             SETTINGS({"progress_thread", "0"}, {"memory_limit", "2M"}))
{
    enum { COUNT = 4, WORDS = 70000 };
    swapper_t swapper = {0};
    wrapper_init(ctx, &swapper.wrapper);
    swapper.wrapper.table.open = open_swapped;
    swapper.wrapper.table.receive = receive_until_a_start;
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.streaming = true;
    options.exchange = &swapper.wrapper.table;
    faro_shuffler_t *shuffler;
    ASSERT_OK(faro_shuffler_create(ctx, 1, 1, &options, &shuffler));
    uint64_t *payload = calloc(WORDS, sizeof payload[0]);
    ASSERT(payload != NULL);
    for (; faro_rank(ctx) == 1 && payload[WORDS - 1] < COUNT; payload[WORDS - 1]++) {
        ASSERT_OK(faro_shuffler_insert(shuffler, 0, NULL, 0, payload, WORDS * sizeof payload[0]));
    }
    free(payload);
    ASSERT_OK(faro_shuffler_insert_finished(shuffler));
    faro_reader_t *reader;
    if (faro_rank(ctx) == 0) {
        while (swapper.state != PAUSES) {
            faro_progress(ctx);
        }
        ASSERT_STATUS(FARO_ERR_TIMEOUT, faro_shuffler_take(shuffler, 0, &reader));
        reach_next_start(ctx, &swapper);
        ASSERT_OK(faro_shuffler_take(shuffler, 0, &reader));
        expect_last_words(reader, 0, 0);
        /* This take is given up, and the rest lies on both sides of it, in memory and on disk. */
        ASSERT_STATUS(FARO_ERR_TIMEOUT, faro_shuffler_take(shuffler, 0, &reader));
        ASSERT_OK(faro_shuffler_spill(shuffler, SIZE_MAX, NULL));
        reach_next_start(ctx, &swapper);
        ASSERT_OK(faro_shuffler_spill(shuffler, 1, NULL));
        reach_next_start(ctx, &swapper);
        resume(&swapper);
    }
    ASSERT_OK(faro_shuffler_wait(shuffler, FARO_FOREVER));
    if (faro_rank(ctx) == 0) {
        ASSERT_OK(faro_shuffler_extract(shuffler, 0, &reader));
        expect_last_words(reader, 1, COUNT - 1);
    }
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

RANK_TEST_AS(what_a_stream_has_left_can_be_extracted_and_is_then_not_taken, .ranks = "1")
{
    faro_shuffler_t *shuffler = create(ctx, 2, true, NULL);
    faro_reader_t *reader;
    send_now(shuffler, 1, 7);
    ASSERT_OK(faro_shuffler_take(shuffler, 0, &reader));
    send_now(shuffler, 1, 8);
    send_now(shuffler, 0, 9);
    ck_assert_uint_eq(only_number(reader, 1), 7);
    ASSERT_OK(workload_finish(shuffler));
    ASSERT_OK(faro_shuffler_extract(shuffler, 1, &reader));
    ck_assert_uint_eq(only_number(reader, 1), 8);
    ASSERT_FAILS(FARO_ERR_STATE, faro_shuffler_take(shuffler, 0, &reader), "extracted");
    ASSERT_OK(faro_shuffler_extract(shuffler, 0, &reader));
    ck_assert_uint_eq(only_number(reader, 0), 9);
    ASSERT_OK(faro_shuffler_destroy(shuffler));

    shuffler = create(ctx, 2, false, NULL);
    ASSERT_FAILS(FARO_ERR_STATE, faro_shuffler_take(shuffler, 0, &reader), "streaming");
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

RANK_TEST_AS(a_failure_ends_a_wait_for_messages_with_its_status_and_text, .min_ranks = 2)
{
    faro_shuffler_t *shuffler = create(ctx, 4, true, NULL);
    if (faro_rank(ctx) == 1) {
        ASSERT_STATUS(FARO_ERR_INVALID, faro_shuffler_fail(shuffler, FARO_OK));
        ASSERT_STATUS(FARO_ERR_NOT_FOUND,
                      faro_shuffler_fail(shuffler, faro_fail(FARO_ERR_NOT_FOUND, "no input")));
    }
    faro_reader_t *reader;
    ASSERT_FAILS(FARO_ERR_NOT_FOUND, faro_shuffler_take(shuffler, FARO_FOREVER, &reader), "rank 1",
                 "no input");
    ASSERT_FAILS(FARO_ERR_NOT_FOUND, faro_shuffler_partition_sizes(shuffler, NULL, NULL),
                 "no input");
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

RANK_TEST_AS(ranks_that_disagree_on_streaming_all_fail, .min_ranks = 2)
{
    faro_shuffler_t *shuffler = create(ctx, 4, faro_rank(ctx) == 1, NULL);
    ASSERT_FAILS(FARO_ERR_MISMATCH, workload_finish(shuffler), "streaming");
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

RANK_TEST_WITH(broadcast_partitions_reach_every_rank_beside_the_others, {"memory_limit", "1M"})
{
    const faro_owner_fn owners[] = {faro_owner_all, crowd_owner_mixed};
    for (uint32_t i = 0; i < 4; i++) {
        const crowd_t crowd = {.workload = {.partitions = i < 2 ? 5 : 900,
                                            .writers = 3,
                                            .messages = 1000,
                                            .max_payload = 600,
                                            .owner = owners[i % 2]},
                               .turn = 50,
                               .flush_every = 70 * i};
        ASSERT_OK(crowd_run(ctx, &crowd));
    }
    const crowd_t large = {
        .workload = {
            .partitions = 1, .messages = 4, .max_payload = 600000, .owner = faro_owner_all}};
    ASSERT_OK(crowd_run(ctx, &large));
}

RANK_TEST_AS(a_broadcast_is_stored_once_by_its_sender, .ranks = "4",
             SETTINGS({"statistics_collect", "1"}))
{
    enum { COUNT = 1000 };
    static const char payload[4000];
    faro_shuffler_t *shuffler = NULL;
    if (faro_rank(ctx) == 0) {
        shuffler = create(ctx, 1, false, faro_owner_all);
        for (int i = 0; i < COUNT; i++) {
            ASSERT_OK(faro_shuffler_insert(shuffler, 0, NULL, 0, payload, sizeof payload));
        }
        ASSERT_OK(faro_shuffler_spill(shuffler, SIZE_MAX, NULL));
        ck_assert_uint_eq(spilled_bytes(ctx), COUNT * (sizeof payload + 8));
    }
    ASSERT_OK(faro_barrier(ctx));
    shuffler = shuffler != NULL ? shuffler : create(ctx, 1, false, faro_owner_all);
    ASSERT_OK(workload_finish(shuffler));
    uint64_t messages;
    ASSERT_OK(faro_shuffler_partition_size(shuffler, 0, &messages, NULL));
    ck_assert_uint_eq(messages, COUNT);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

RANK_TEST(every_rank_can_learn_the_size_of_every_partition)
{
    enum { PARTITIONS = 2500 };
    static const char payload[PARTITIONS];
    faro_shuffler_t *shuffler = create(ctx, PARTITIONS, false, crowd_owner_mixed);
    uint64_t *sizes = calloc(2 * (size_t)PARTITIONS, sizeof sizes[0]);
    ASSERT(sizes != NULL);
    for (uint32_t i = 0; i < 2 * PARTITIONS; i += i < PARTITIONS ? 1 : 2) {
        ASSERT_OK(faro_shuffler_insert(shuffler, i % PARTITIONS, "m", 1, payload, i % PARTITIONS));
    }
    ASSERT_STATUS(FARO_ERR_STATE, faro_shuffler_partition_sizes(shuffler, sizes, NULL));
    ASSERT_OK(workload_finish(shuffler));
    ASSERT_OK(faro_shuffler_partition_sizes(shuffler, sizes, sizes + PARTITIONS));
    for (uint64_t partition = 0; partition < PARTITIONS; partition++) {
        const uint64_t messages = (2 - partition % 2) * (uint64_t)faro_size(ctx);
        ck_assert_uint_eq(sizes[partition], messages);
        ck_assert_uint_eq(sizes[PARTITIONS + partition], messages * (1 + partition));
    }
    free(sizes);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}
