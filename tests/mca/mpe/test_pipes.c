/* The pipes by themselves, in cases that an aggregator meets only by chance. */
#include "mca/mpe/base/exchange.h"
#include "mca/mpe/base/pipe/pipes.h"
#include "tests/support/harness.h"

#include <stdlib.h>

enum { RECORDS = 300, SLOW_EVERY = 32 };

typedef struct reader {
    faro_pipes_t *pipes;
    int taken;
} reader_t;

/* Slow enough for the waiting thread to stop spinning, as when a record has to spill. */
static faro_status_t take_slowly(faro_pipe_record_t *record, void *arg)
{
    reader_t *reader = arg;
    ck_assert_int_eq(record->label, reader->taken++);
    test_sleep_ms(reader->taken % SLOW_EVERY == 0 ? 2 : 0);
    return FARO_OK;
}

static bool has_taken_all(void *arg)
{
    reader_t *reader = arg;
    ASSERT_OK(faro_pipes_receive(reader->pipes, take_slowly, reader));
    return reader->taken == RECORDS;
}

static void send_all(faro_context_t *ctx, faro_pipes_t *pipes)
{
    faro_pipe_record_t record = {.peer = 1, .size = 1};
    ASSERT_OK(faro_buffer_allocate(faro_buffer_manager(ctx), FARO_MEMORY_HOST, 1, &record.buffer));
    record.data = memset(faro_buffer_data(record.buffer), 0, 1);
    for (; record.label < RECORDS; record.label++) {
        while (!faro_pipes_can_send(pipes, 1, record.size)) {
            faro_progress(ctx);
        }
        ASSERT_OK(faro_pipes_send(pipes, &record, false));
    }
    faro_buffer_release(record.buffer);
}

/* With so many credits, taking the records sends nothing that would wake the reader. */
RANK_TEST_AS(a_reader_does_not_sleep_on_records_that_it_has_left_for_later, .engines = "self",
             .ranks = "2",
             SETTINGS({"mpe", "tag"}, {"mpe_base_credits", "1000"}, {"progress_thread", "0"}))
{
    const faro_pipes_config_t config = {.least_capacity = 1, .most_capacity = 1};
    reader_t reader = {0};
    ASSERT_OK(faro_pipes_open(faro_exchange(ctx), &config, &reader.pipes));
    if (faro_rank(ctx) == 0) {
        send_all(ctx, reader.pipes);
    }
    ASSERT_OK(faro_barrier(ctx));
    if (faro_rank(ctx) == 1) {
        ASSERT_OK(faro_pipes_wait(reader.pipes, FARO_PIPES_EXPLICIT, has_taken_all, &reader,
                                  FARO_FOREVER));
    }
    ASSERT_OK(faro_barrier(ctx));
    ASSERT_STATUS(FARO_ERR_CANCELLED, faro_pipes_fail(reader.pipes, FARO_ERR_CANCELLED, 0));
    faro_pipes_close(reader.pipes);
}

/* Whether one more chunk of `size` bytes, in a buffer of `pinned`, has begun to move. */
static bool try_to_move(faro_mpe_flow_t *flow, size_t size, size_t pinned, faro_mpe_op_t *op)
{
    *op = (faro_mpe_op_t){.channel = flow->channel, .pinned = pinned, .chunk.payload_size = size};
    const bool is_admitted = faro_mpe_flow_admits(flow, size);
    if (is_admitted) {
        faro_mpe_begin_transit(op, flow);
    }
    return is_admitted;
}

RANK_TEST_AS(a_pipe_that_is_not_read_leaves_room_for_a_shufflers_largest_chunk, .engines = "self",
             .ranks = "1", SETTINGS({"memory_limit", "8M"}))
{
    faro_mpe_t mpe = {.services = faro_mpe_of(faro_exchange(ctx))->services};
    faro_list_init(&mpe.in_transit);
    faro_mpe_init_windows(&mpe, SIZE_MAX);
    faro_channel_t pipe = {.mpe = &mpe, .has_own_reserve = true};
    faro_channel_t shuffle = {.mpe = &mpe};
    faro_mpe_flow_t unread = {.channel = &pipe, .window = &mpe.outgoing};
    faro_mpe_flow_t large = {.channel = &shuffle, .window = &mpe.outgoing};
    faro_list_init(&unread.waiting);
    faro_list_init(&large.waiting);

    /* The second block fits the window by its items, but not by the memory that it pins. */
    const size_t block = mpe.outgoing.size / 4 * 3;
    faro_mpe_op_t *ops[3];
    for (size_t i = 0; i < FARO_ARRAY_SIZE(ops); i++) {
        ASSERT((ops[i] = malloc(sizeof *ops[i])) != NULL);
    }
    ASSERT(try_to_move(&unread, block, block, ops[0]));
    ASSERT(try_to_move(&unread, 8, block, ops[1]));
    ASSERT(try_to_move(&large, 2 * FARO_MIB, 2 * FARO_MIB, ops[2]));
    for (size_t i = 0; i < FARO_ARRAY_SIZE(ops); i++) {
        faro_mpe_end_transit(ops[i], i < 2 ? &unread : &large);
        free(ops[i]);
    }
    ck_assert_uint_eq(mpe.outgoing.used, 0);
}
