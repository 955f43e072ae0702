/* Device payloads between the ranks of one process, with the mock counting copies and calls. */
#include "tests/shuffler/device/rig.h"

#include <pthread.h>

#define ONE_DEVICE                                                                                 \
    {                                                                                              \
        "accelerator_mock_devices", "1"                                                            \
    }

enum { SIZE = 64 << 10, BATCH = 256 };

/* Collective. Nothing is counted while it runs. */
static void clear_ledger(const rig_t *rig)
{
    mock_ledger_t *ledger = rig_ledger();
    ASSERT_OK(faro_stream_synchronize(rig->accelerator, rig->stream));
    ASSERT_OK(faro_barrier(rig->ctx));
    ledger->device_allocations = ledger->batches = ledger->copies = 0;
    ledger->bytes_within_a_device = ledger->bytes_between_devices = ledger->bytes_with_the_host = 0;
    ASSERT_OK(faro_barrier(rig->ctx));
}

/* SIZE bytes that are all this rank's number plus one. */
static faro_buffer_t *make_source(const rig_t *rig)
{
    char bytes[SIZE];
    memset(bytes, faro_rank(rig->ctx) + 1, SIZE);
    faro_buffer_t *source = rig_upload(rig, bytes, SIZE);
    ASSERT_OK(faro_stream_synchronize(rig->accelerator, rig->stream));
    return source;
}

static uint32_t next_rank(const rig_t *rig)
{
    return (uint32_t)((faro_rank(rig->ctx) + 1) % faro_size(rig->ctx));
}

/* Inserts `batches` of BATCH copies of the source. */
static faro_shuffler_t *send_to(const rig_t *rig, uint32_t partition, const faro_buffer_t *source,
                                int batches, const faro_shuffler_options_t *options)
{
    faro_batch_item_t items[BATCH];
    for (size_t i = 0; i < BATCH; i++) {
        items[i] = (faro_batch_item_t){partition, NULL, 0, faro_buffer_data(source), SIZE};
    }
    faro_shuffler_t *shuffler;
    faro_writer_t *writer;
    ASSERT_OK(faro_shuffler_create(rig->ctx, 0, (uint32_t)faro_size(rig->ctx), options, &shuffler));
    ASSERT_OK(faro_shuffler_thread_writer(shuffler, &writer));
    for (int i = 0; i < batches; i++) {
        ASSERT_OK(
            faro_writer_insert_device(writer, items, BATCH, sizeof items[0], rig->stream, NULL));
    }
    return shuffler;
}

/* Reads on the device, and brings only the last byte of each payload to the host. */
static void expect_messages(const rig_t *rig, faro_shuffler_t *shuffler, uint32_t partition,
                            size_t count)
{
    faro_reader_t *reader;
    faro_message_t message;
    char found[8 * BATCH];
    char expected[sizeof found];
    ASSERT(count <= sizeof found);
    ASSERT_OK(
        faro_shuffler_extract_in(shuffler, partition, FARO_MEMORY_DEVICE, rig->stream, &reader));
    for (size_t i = 0; i < count; i++) {
        ASSERT_OK(faro_reader_next(reader, &message));
        expected[i] = (char)(message.source + 1);
        ASSERT_OK(faro_stream_copy(rig->accelerator, rig->stream, &found[i],
                                   (const char *)message.payload + SIZE - 1, 1));
    }
    ASSERT_STATUS(FARO_END, faro_reader_next(reader, &message));
    faro_reader_close(reader);
    ASSERT_OK(faro_stream_synchronize(rig->accelerator, rig->stream));
    ASSERT(memcmp(found, expected, count) == 0);
}

/* Each rank sends 64 MiB to the next. Returns how many messages all have sent. */
static size_t go_round(const rig_t *rig, const faro_buffer_t *source)
{
    enum { BATCHES = 4, COUNT = BATCHES * BATCH };
    clear_ledger(rig);
    faro_shuffler_t *shuffler = send_to(rig, next_rank(rig), source, BATCHES, NULL);
    ASSERT_OK(workload_finish(shuffler));
    expect_messages(rig, shuffler, (uint32_t)faro_rank(rig->ctx), COUNT);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    ASSERT_OK(faro_barrier(rig->ctx));
    ck_assert_uint_eq(faro_memory_used(rig->buffers, FARO_MEMORY_DEVICE), SIZE);
    return COUNT * (size_t)faro_size(rig->ctx);
}

THREADS_TEST(on_one_device_a_payload_is_copied_once_and_never_through_the_host, "2 3",
             SETTING_LIST(ONE_DEVICE, {"memory_limit", "1G"}))
{
    const mock_ledger_t *ledger = rig_ledger();
    const size_t ranks = (size_t)faro_size(rig->ctx);
    faro_buffer_t *source = make_source(rig);
    for (int round = 0; round < 2; round++) {
        const size_t messages = go_round(rig, source);
        ck_assert_uint_eq(ledger->bytes_with_the_host, messages);
        ck_assert_uint_eq(ledger->bytes_within_a_device, messages * SIZE);
        ck_assert_uint_le(ledger->batches - messages, 12 * ranks);
        /* The blocks have come back to their senders' pools. */
        ck_assert_uint_le(ledger->device_allocations, round == 0 ? 4 * ranks : 0);
    }
    faro_buffer_release(source);
}

THREADS_TEST(between_two_devices_a_block_takes_one_peer_copy, "2",
             SETTING_LIST({"memory_limit", "1G"}))
{
    const mock_ledger_t *ledger = rig_ledger();
    faro_buffer_t *source = make_source(rig);
    const size_t messages = go_round(rig, source);
    ck_assert_uint_eq(ledger->bytes_with_the_host, messages);
    ck_assert_uint_eq(ledger->bytes_within_a_device, messages * SIZE);
    ck_assert_uint_eq(ledger->bytes_between_devices, messages * SIZE);
    faro_buffer_release(source);
}

THREADS_TEST(blocks_from_another_device_go_to_the_host_where_there_is_no_room, "2",
             SETTING_LIST({"device_memory_limit", "64M"}))
{
    const bool sends = faro_rank(rig->ctx) == 0;
    const size_t reserved = sends ? 0 : 56 * FARO_MIB;
    faro_buffer_t *source = make_source(rig);
    ASSERT_OK(faro_memory_reserve(rig->buffers, FARO_MEMORY_DEVICE, reserved));
    ASSERT_OK(faro_barrier(rig->ctx));
    faro_shuffler_t *shuffler = send_to(rig, 1, source, sends, NULL);
    ASSERT_OK(workload_finish(shuffler));
    ASSERT_OK(faro_memory_release(rig->buffers, FARO_MEMORY_DEVICE, reserved));
    if (!sends) {
        expect_messages(rig, shuffler, 1, BATCH);
    }
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    faro_buffer_release(source);
}

THREADS_TEST(a_block_counts_for_the_rank_that_has_it, "2", SETTING_LIST(ONE_DEVICE))
{
    faro_buffer_t *source = make_source(rig);
    faro_shuffler_t *shuffler = send_to(rig, 0, source, faro_rank(rig->ctx), NULL);
    ASSERT_OK(workload_finish(shuffler));
    ASSERT_OK(faro_barrier(rig->ctx));
    const size_t used = faro_memory_used(rig->buffers, FARO_MEMORY_DEVICE) - SIZE;
    ASSERT(faro_rank(rig->ctx) == 0 ? used >= (size_t)BATCH * SIZE : used == 0);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    faro_buffer_release(source);
}

THREADS_TEST(a_broadcast_shares_one_block_among_the_ranks_of_a_device, "3",
             SETTING_LIST(ONE_DEVICE))
{
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.owner = faro_owner_all;
    faro_buffer_t *source = make_source(rig);
    clear_ledger(rig);
    /* That one rank is late sends nothing through the host. */
    test_sleep_ms(faro_rank(rig->ctx) == 2 ? 100 : 0);
    faro_shuffler_t *shuffler = send_to(rig, 0, source, 1, &options);
    ASSERT_OK(workload_finish(shuffler));
    expect_messages(rig, shuffler, 0, (size_t)3 * BATCH);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    ASSERT_OK(faro_barrier(rig->ctx));
    ck_assert_uint_eq(rig_ledger()->bytes_with_the_host, 3 * 3 * BATCH);
    ck_assert_uint_eq(rig_ledger()->bytes_within_a_device, (size_t)3 * BATCH * SIZE);
    ck_assert_uint_eq(faro_memory_used(rig->buffers, FARO_MEMORY_DEVICE), SIZE);
    faro_buffer_release(source);
}

THREADS_TEST(a_broadcast_block_that_only_another_rank_still_has_does_not_count_for_its_sender, "3",
             SETTING_LIST(ONE_DEVICE))
{
    faro_shuffler_options_t options = FARO_SHUFFLER_OPTIONS_INIT;
    options.owner = faro_owner_all;
    faro_buffer_t *source = make_source(rig);
    const int rank = faro_rank(rig->ctx);
    for (int slowest = 1; slowest <= 2; slowest++) {
        faro_shuffler_t *shuffler = send_to(rig, 0, source, rank == 0, &options);
        ASSERT_OK(workload_finish(shuffler));
        ASSERT_OK(faro_barrier(rig->ctx));
        ASSERT_OK(rank != slowest ? faro_shuffler_destroy(shuffler) : FARO_OK);
        ASSERT_OK(faro_barrier(rig->ctx));
        const size_t used = faro_memory_used(rig->buffers, FARO_MEMORY_DEVICE) - SIZE;
        ASSERT(rank == slowest ? used >= (size_t)BATCH * SIZE : used == 0);
        ASSERT_OK(faro_barrier(rig->ctx));
        ASSERT_OK(rank == slowest ? faro_shuffler_destroy(shuffler) : FARO_OK);
        ASSERT_OK(faro_barrier(rig->ctx));
    }
    faro_buffer_release(source);
}

static void set_flag(void *data, size_t size, void *flag)
{
    (void)data;
    (void)size;
    *(atomic_bool *)flag = true;
}

THREADS_TEST(the_programs_own_memory_does_not_stay_with_another_rank, "2", SETTING_LIST(ONE_DEVICE))
{
    atomic_bool is_released = false;
    faro_buffer_t *source = make_source(rig);
    faro_buffer_t *wrapped;
    faro_shuffler_t *shuffler = send_to(rig, 0, source, 0, NULL);
    faro_writer_t *writer;
    ASSERT_OK(faro_shuffler_thread_writer(shuffler, &writer));
    ASSERT_OK(faro_buffer_wrap(rig->buffers, FARO_MEMORY_DEVICE, faro_buffer_data(source), SIZE,
                               set_flag, &is_released, &wrapped));
    ASSERT_OK(faro_writer_insert_buffer(writer, next_rank(rig), NULL, 0, wrapped));
    faro_buffer_release(wrapped);
    ASSERT_OK(workload_finish(shuffler));
    while (!is_released) {
        (void)faro_progress(rig->ctx);
        test_sleep_ms(1);
    }
    expect_messages(rig, shuffler, (uint32_t)faro_rank(rig->ctx), 1);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    faro_buffer_release(source);
}

THREADS_TEST(what_a_cancelled_shuffle_has_lent_comes_back, "2 3",
             SETTING_LIST(ONE_DEVICE, {"progress_thread", "0"}))
{
    faro_buffer_t *source = make_source(rig);
    for (int round = 0; round < 8; round++) {
        faro_shuffler_t *shuffler = send_to(rig, next_rank(rig), source, 1, NULL);
        ASSERT_OK(faro_barrier(rig->ctx));
        for (int turn = 0; turn < round + faro_rank(rig->ctx); turn++) {
            test_sleep_ms(1);
            (void)faro_progress(rig->ctx);
        }
        ASSERT_OK(faro_shuffler_destroy(shuffler));
    }
    (void)go_round(rig, source);
    faro_buffer_release(source);
}

static atomic_bool is_collecting;
static atomic_bool has_cancelled;

static faro_status_t refuse_after_the_cancel(void *arg, size_t size, void **data)
{
    (void)arg;
    (void)data;
    is_collecting = true;
    while (!has_cancelled) {
        test_sleep_ms(1);
    }
    return faro_fail(FARO_ERR_NO_MEMORY, "there are no %zu bytes", size);
}

static void never_free(void *arg, void *data, size_t size)
{
    FAIL("%zu bytes at %p of %p were never allocated", size, data, arg);
}

/* The sender cancels while the receiver collects the first of several chunks that have arrived. */
THREADS_TEST(a_loan_that_its_sender_takes_back_fails_with_the_senders_reason, "2",
             SETTING_LIST({"progress_thread", "0"}, {"shuffler_device_block_size", "1M"}))
{
    const bool sends = faro_rank(rig->ctx) == 0;
    const faro_allocator_t own = {sizeof own, NULL, refuse_after_the_cancel, never_free};
    faro_buffer_t *source = make_source(rig);
    ASSERT_OK(sends ? FARO_OK : faro_memory_set_allocator(rig->buffers, FARO_MEMORY_DEVICE, &own));
    faro_shuffler_t *shuffler = send_to(rig, 1, source, sends, NULL);
    ASSERT_OK(faro_stream_synchronize(rig->accelerator, rig->stream));
    while (!is_collecting) {
        test_sleep_ms(sends ? 1 : 30);
        (void)faro_progress(rig->ctx);
    }
    if (!sends) {
        ASSERT_FAILS(FARO_ERR_CANCELLED, workload_finish(shuffler), "rank 0");
    }
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    has_cancelled = true;
    faro_buffer_release(source);
}

/* Both ranks have finalized before either reads. */
static void read_after_finalize(faro_context_t *ctx, void *barrier)
{
    rig_t rig = {.ctx = ctx, .buffers = faro_buffer_manager(ctx)};
    ASSERT_OK(faro_accelerator(ctx, &rig.accelerator));
    faro_buffer_t *source = make_source(&rig);
    ASSERT_OK(faro_barrier(ctx));
    faro_shuffler_t *shuffler = send_to(&rig, next_rank(&rig), source, 1, NULL);
    ASSERT_OK(workload_finish(shuffler));
    faro_reader_t *reader;
    ASSERT_OK(faro_shuffler_extract_in(shuffler, (uint32_t)faro_rank(ctx), FARO_MEMORY_PINNED, NULL,
                                       &reader));
    ASSERT_OK(faro_finalize(ctx));
    pthread_barrier_wait(barrier);

    ASSERT_OK(faro_buffer_release_after(source, NULL));
    faro_message_t message;
    for (size_t i = 0; i < BATCH; i++) {
        ASSERT_OK(faro_reader_next(reader, &message));
        ck_assert_int_eq(((const char *)message.payload)[SIZE - 1], message.source + 1);
    }
    faro_reader_close(reader);
}

JOB_TEST_AS(lent_blocks_outlive_both_contexts_and_then_go, .engines = "self", .ranks = "2")
{
    pthread_barrier_t barrier;
    ASSERT(pthread_barrier_init(&barrier, NULL, 2) == 0);
    test_run_finalizing_ranks(
        SETTING_LIST(ONE_DEVICE,
                     {"mca_base_component_path", TEST_BUILDDIR
                      "/tests/mca/accelerator/mock/.libs:" TEST_BUILDDIR "/.libs/faro"}),
        read_after_finalize, &barrier);
    ck_assert_uint_eq(rig_ledger()->used[0], 0);
}
