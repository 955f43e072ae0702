/* A device that its other users fill, whatever Faro's limit says. */
#include "tests/shuffler/device/rig.h"

#define DEVICE_SIZE (256 * FARO_MIB)
#define ONE_DEVICE                                                                                 \
    SETTING_LIST({"accelerator_mock_devices", "1"}, {"accelerator_mock_memory_size", "256M"})

/* 16 MiB for each rank. */
static const workload_t workload = {.partitions = 3,
                                    .messages = 512,
                                    .max_metadata = 8,
                                    .max_payload = 32 * FARO_KIB,
                                    .shape = workload_full_size};

THREADS_TEST(a_shuffle_spills_when_the_device_fills_before_its_limit_does, "1", ONE_DEVICE)
{
    rig_ledger()->used[0] += DEVICE_SIZE - 4 * FARO_MIB;
    rig_round(rig, &workload, BY_DEVICE_SLOT, FARO_MEMORY_DEVICE);
    rig_round(rig, &workload, BY_DEVICE_BUFFER, FARO_MEMORY_HOST);
    ASSERT(rig_ledger()->failed_allocations > 0);
    ASSERT(faro_memory_limit(rig->buffers, FARO_MEMORY_DEVICE) == DEVICE_SIZE / 2);
}

THREADS_TEST(a_batch_goes_in_though_the_device_has_no_byte_free, "1 2", ONE_DEVICE)
{
    enum { SIZE = 1000 };
    static const char bytes[SIZE] = "a payload";
    faro_buffer_t *source = rig_upload(rig, bytes, SIZE);
    ASSERT_OK(faro_barrier(rig->ctx));
    rig_ledger()->used[0] += DEVICE_SIZE;
    /* And so is the rest of the source's slab. */
    faro_buffer_t *rest[256];
    size_t taken = 0;
    while (faro_buffer_allocate(rig->buffers, FARO_MEMORY_DEVICE, 64 * FARO_KIB, &rest[taken]) ==
           FARO_OK) {
        ASSERT(++taken < FARO_ARRAY_SIZE(rest));
    }
    const faro_batch_item_t item = {.payload = faro_buffer_data(source), .payload_size = SIZE};
    const size_t count = 2000;

    faro_shuffler_t *shuffler;
    faro_writer_t *writer;
    ASSERT_OK(faro_shuffler_create(rig->ctx, 0, 1, NULL, &shuffler));
    ASSERT_OK(faro_shuffler_thread_writer(shuffler, &writer));
    for (size_t i = 0; i < count; i++) {
        ASSERT_OK(faro_writer_insert_device(writer, &item, 1, sizeof item, rig->stream, NULL));
    }
    ASSERT_OK(workload_finish(shuffler));
    if (faro_rank(rig->ctx) == 0) {
        faro_reader_t *reader;
        faro_message_t message;
        ASSERT_OK(faro_shuffler_extract(shuffler, 0, &reader));
        for (size_t i = 0; i < count * (size_t)faro_size(rig->ctx); i++) {
            ASSERT_OK(faro_reader_next(reader, &message));
            ASSERT(message.payload_size == SIZE && memcmp(message.payload, bytes, SIZE) == 0);
        }
        ASSERT_STATUS(FARO_END, faro_reader_next(reader, &message));
        faro_reader_close(reader);
    }
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    while (taken > 0) {
        faro_buffer_release(rest[--taken]);
    }
    faro_buffer_release(source);
}

THREADS_TEST(a_buffer_that_a_full_device_cannot_give_is_refused_with_the_reason, "1", ONE_DEVICE)
{
    faro_buffer_t *buffer;
    rig_ledger()->used[0] += DEVICE_SIZE;
    ASSERT_FAILS(FARO_ERR_NO_MEMORY,
                 faro_buffer_allocate(rig->buffers, FARO_MEMORY_DEVICE, 8, &buffer),
                 "device memory", "the device is full");
    rig_ledger()->used[0] -= DEVICE_SIZE;
    rig_round(rig, &workload, BY_DEVICE, FARO_MEMORY_DEVICE);
}
