/* Memory and chunks wait for the streams that use them, and for nothing else. */
#include "tests/shuffler/device/rig.h"

#include <time.h>

enum { SIZE = 128 << 10 };

static unsigned char pattern[SIZE];

__attribute__((constructor)) static void fill_pattern(void)
{
    for (size_t i = 0; i < SIZE; i++) {
        pattern[i] = (unsigned char)(i % 251);
    }
}

static size_t device_used(const rig_t *rig)
{
    return faro_memory_used(rig->buffers, FARO_MEMORY_DEVICE);
}

/* A shuffler of one partition, into which this rank has put one device buffer. */
static faro_shuffler_t *with_one_buffer(const rig_t *rig, const void **data)
{
    faro_shuffler_t *shuffler;
    faro_writer_t *writer;
    ASSERT_OK(faro_shuffler_create(rig->ctx, 0, 1, NULL, &shuffler));
    ASSERT_OK(faro_shuffler_thread_writer(shuffler, &writer));
    faro_buffer_t *buffer = rig_upload(rig, pattern, SIZE);
    *data = faro_buffer_data(buffer);
    ASSERT_OK(faro_writer_insert_buffer(writer, 0, "m", 1, buffer));
    faro_buffer_release(buffer);
    return shuffler;
}

static void expect_pattern(const rig_t *rig, const void *payload)
{
    unsigned char copy[SIZE];
    ASSERT_OK(faro_stream_copy(rig->accelerator, rig->stream, copy, payload, SIZE));
    ASSERT_OK(faro_stream_synchronize(rig->accelerator, rig->stream));
    ASSERT(memcmp(copy, pattern, SIZE) == 0);
}

DEVICE_TEST(a_local_device_buffer_is_read_in_place_and_can_be_kept, "1", NULL)
{
    const void *data;
    faro_shuffler_t *shuffler = with_one_buffer(rig, &data);
    ASSERT_OK(workload_finish(shuffler));
    faro_reader_t *reader;
    faro_message_t message;
    faro_buffer_t *hold;
    ASSERT_OK(faro_shuffler_extract_in(shuffler, 0, FARO_MEMORY_DEVICE, rig->stream, &reader));
    ASSERT_OK(faro_reader_next(reader, &message));
    ASSERT(message.payload == data && *(const char *)message.metadata == 'm');
    ASSERT_OK(faro_reader_keep(reader, &hold));
    faro_reader_close(reader);
    ASSERT_OK(faro_shuffler_destroy(shuffler));

    expect_pattern(rig, message.payload);
    ck_assert_uint_eq(device_used(rig), SIZE);
    ASSERT_OK(faro_buffer_release_after(hold, rig->stream));
    ASSERT_OK(faro_stream_synchronize(rig->accelerator, rig->stream));
    ck_assert_uint_eq(device_used(rig), 0);
}

DEVICE_TEST(a_message_that_was_copied_for_its_reader_can_be_kept, "1", NULL)
{
    faro_shuffler_t *shuffler;
    ASSERT_OK(faro_shuffler_create(rig->ctx, 0, 1, NULL, &shuffler));
    ASSERT_OK(faro_shuffler_insert(shuffler, 0, "m", 1, pattern, SIZE));
    ASSERT_OK(workload_finish(shuffler));
    faro_reader_t *reader;
    faro_message_t message;
    faro_buffer_t *hold;
    ASSERT_OK(faro_shuffler_extract_in(shuffler, 0, FARO_MEMORY_DEVICE, rig->stream, &reader));
    ASSERT_OK(faro_reader_next(reader, &message));
    ASSERT_OK(faro_reader_keep(reader, &hold));
    faro_reader_close(reader);
    expect_pattern(rig, message.payload);
    ASSERT(device_used(rig) >= SIZE && *(const char *)message.metadata == 'm');
    faro_buffer_release(hold);
    ck_assert_uint_eq(device_used(rig), 0);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    ASSERT(clock_gettime(clock, &now) == 0);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

MOCK_TEST(a_chunk_leaves_only_when_its_event_has_fired_and_nothing_spins_meanwhile, "2",
          SETTING_LIST({"accelerator_mock_delay", "200000"}))
{
    const double start = seconds_on(CLOCK_MONOTONIC);
    const void *data;
    faro_shuffler_t *shuffler = with_one_buffer(rig, &data);
    const double worked = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    ASSERT_OK(workload_finish(shuffler));
    const double waited = seconds_on(CLOCK_MONOTONIC) - start;
    ASSERT(faro_rank(rig->ctx) == 0 || waited >= 0.2);
    ASSERT(faro_rank(rig->ctx) == 0 || test_sanitized() ||
           seconds_on(CLOCK_THREAD_CPUTIME_ID) - worked < waited / 2);
    if (faro_rank(rig->ctx) == 0) {
        faro_reader_t *reader;
        faro_message_t message;
        ASSERT_OK(faro_shuffler_extract(shuffler, 0, &reader));
        for (int source = 0; source < 2; source++) {
            ASSERT_OK(faro_reader_next(reader, &message));
            ASSERT(message.source == source && memcmp(message.payload, pattern, SIZE) == 0);
        }
        faro_reader_close(reader);
    }
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

DEVICE_TEST(memory_of_a_cancelled_shuffle_is_freed_once_its_stream_has_passed, "1", NULL)
{
    const void *data;
    ASSERT_OK(faro_shuffler_destroy(with_one_buffer(rig, &data)));
    ASSERT_OK(faro_stream_synchronize(rig->accelerator, rig->stream));
    ck_assert_uint_eq(device_used(rig), 0);
}

DEVICE_TEST(one_stream_can_be_ordered_after_another_by_a_buffer, "1", NULL)
{
    rig_t other = *rig;
    ASSERT_OK(faro_stream_create(rig->accelerator, &other.stream));
    faro_buffer_t *buffer = rig_upload(&other, pattern, SIZE);
    faro_stream_destroy(rig->accelerator, other.stream);
    ASSERT_OK(faro_buffer_order(buffer, rig->stream));
    expect_pattern(rig, faro_buffer_data(buffer));
    ASSERT(faro_buffer_is_ready(buffer));
    faro_buffer_release(buffer);
}

MOCK_TEST(an_allocation_waits_for_memory_that_a_stream_is_about_to_free, "1",
          SETTING_LIST({"device_memory_limit", "200K"}, {"accelerator_mock_delay", "20000"}))
{
    for (int round = 0; round < 3; round++) {
        faro_buffer_release(rig_upload(rig, pattern, SIZE));
    }
    ck_assert_uint_eq(faro_memory_peak(rig->buffers, FARO_MEMORY_DEVICE), SIZE);
}

DEVICE_TEST(a_slot_that_does_not_fit_is_refused_and_the_shuffle_goes_on, "1",
            SETTING_LIST({"device_memory_limit", "64K"}))
{
    faro_shuffler_t *shuffler;
    faro_writer_t *writer;
    faro_slot_t slot;
    faro_slot_t second;
    ASSERT_OK(faro_shuffler_create(rig->ctx, 0, 1, NULL, &shuffler));
    ASSERT_OK(faro_shuffler_thread_writer(shuffler, &writer));
    ASSERT_FAILS(FARO_ERR_LIMIT,
                 faro_writer_reserve_in(writer, 0, 0, SIZE, FARO_MEMORY_DEVICE, NULL, &slot),
                 "device_memory_limit");
    ASSERT_FAILS(FARO_ERR_INVALID, faro_writer_reserve_in(writer, 0, 0, 8, 7, NULL, &slot),
                 "7 is not a kind of memory");
    ASSERT_OK(faro_writer_reserve_in(writer, 0, 0, 8, FARO_MEMORY_DEVICE, NULL, &slot));
    ASSERT_FAILS(FARO_ERR_STATE,
                 faro_writer_reserve_in(writer, 0, 0, 8, FARO_MEMORY_DEVICE, NULL, &second),
                 "slot open");
    ASSERT_FAILS(FARO_ERR_STATE, faro_shuffler_insert_finished(shuffler), "still open");
    second = slot;
    ASSERT_OK(faro_shuffler_commit(shuffler, &slot));
    ASSERT_FAILS(FARO_ERR_INVALID, faro_shuffler_commit(shuffler, &slot), "not open");
    ASSERT_FAILS(FARO_ERR_INVALID, faro_shuffler_discard(shuffler, &second), "not open");
    ASSERT_OK(workload_finish(shuffler));

    uint64_t messages;
    faro_reader_t *reader;
    ASSERT_OK(faro_shuffler_partition_size(shuffler, 0, &messages, NULL));
    ck_assert_uint_eq(messages, 1);
    ASSERT_FAILS(FARO_ERR_INVALID, faro_shuffler_extract_in(shuffler, 0, 7, NULL, &reader),
                 "7 is not a kind of memory");
    ASSERT_OK(faro_shuffler_extract_in(shuffler, 0, FARO_MEMORY_DEVICE, NULL, &reader));
    faro_reader_close(reader);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

MOCK_TEST(a_device_that_fails_fails_the_shuffle_on_every_rank, "2",
          SETTING_LIST({"accelerator_mock_fail_after", "0"}))
{
    faro_shuffler_t *shuffler;
    if (faro_rank(rig->ctx) == 1) {
        const void *data;
        shuffler = with_one_buffer(rig, &data);
    } else {
        ASSERT_OK(faro_shuffler_create(rig->ctx, 0, 1, NULL, &shuffler));
    }
    ASSERT_FAILS(FARO_ERR_DEVICE, workload_finish(shuffler), "rank 1", "accelerator/mock",
                 "fail_after");
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    const workload_t workload = workload_small(1);
    ASSERT_OK(workload_run(rig->ctx, &workload));
}

MOCK_TEST(a_slot_is_closed_by_a_commit_that_the_device_fails, "1",
          SETTING_LIST({"accelerator_mock_fail_after", "0"}))
{
    faro_shuffler_t *shuffler;
    faro_writer_t *writer;
    faro_slot_t slot;
    ASSERT_OK(faro_shuffler_create(rig->ctx, 0, 1000, NULL, &shuffler));
    ASSERT_OK(faro_shuffler_thread_writer(shuffler, &writer));
    ASSERT_OK(faro_writer_reserve_in(writer, 0, 0, 8, FARO_MEMORY_DEVICE, rig->stream, &slot));
    ASSERT_OK(faro_stream_copy(rig->accelerator, rig->stream, slot.payload, pattern, 8));
    ASSERT_STATUS(FARO_ERR_DEVICE, faro_stream_synchronize(rig->accelerator, rig->stream));
    ASSERT_FAILS(FARO_ERR_DEVICE, faro_shuffler_commit(shuffler, &slot), "fail_after");
    ASSERT_FAILS(FARO_ERR_INVALID, faro_shuffler_discard(shuffler, &slot), "not open");
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

MOCK_TEST(a_reader_is_not_given_what_a_failed_device_left, "1",
          SETTING_LIST({"accelerator_mock_fail_after", "0"}))
{
    const void *data;
    faro_shuffler_t *shuffler = with_one_buffer(rig, &data);
    ASSERT_OK(workload_finish(shuffler));
    faro_reader_t *reader;
    faro_message_t message;
    ASSERT_OK(faro_shuffler_extract(shuffler, 0, &reader));
    for (int attempt = 0; attempt < 2; attempt++) {
        ASSERT_FAILS(FARO_ERR_DEVICE, faro_reader_next(reader, &message), "accelerator/mock");
    }
    faro_reader_close(reader);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}
