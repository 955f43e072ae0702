/* What a program holds stays valid until it lets go, even after faro_finalize. */
#include "tests/shuffler/workload.h"

#include <stdlib.h>

static const workload_t four_mib = {.id = 1,
                                    .partitions = 4,
                                    .messages = 1024,
                                    .max_payload = 4 * FARO_KIB,
                                    .shape = workload_full_size};

static faro_reader_t *extract_first(faro_shuffler_t *shuffler)
{
    const uint32_t *partitions;
    faro_reader_t *reader;
    ASSERT(faro_shuffler_local_partitions(shuffler, &partitions) > 0);
    ASSERT_OK(faro_shuffler_extract(shuffler, partitions[0], &reader));
    return reader;
}

/* Later shuffles have their blocks in shared memory. */
RANK_TEST_AS(buffers_kept_messages_and_readers_outlive_their_context, .ranks = "1 2",
             .finalizes = true, SETTINGS({"memory_limit", "64M"}))
{
    for (int i = 0; i < 3; i++) {
        ASSERT_OK(workload_run(ctx, &four_mib));
    }
    faro_shuffler_t *shuffler = workload_shuffled(ctx, &four_mib);
    uint64_t total;
    ASSERT_OK(faro_shuffler_partition_size(shuffler, (uint32_t)faro_rank(ctx), &total, NULL));
    faro_reader_t *reader = extract_first(shuffler);
    faro_message_t kept;
    faro_buffer_t *hold;
    faro_buffer_t *own;
    ASSERT_OK(faro_reader_next(reader, &kept));
    ASSERT_OK(faro_reader_keep(reader, &hold));
    ASSERT_OK(faro_buffer_allocate(faro_buffer_manager(ctx), FARO_MEMORY_HOST, FARO_MIB, &own));
    memcpy(faro_buffer_data(own), kept.payload, kept.payload_size);
    ASSERT_OK(faro_shuffler_spill(shuffler, SIZE_MAX, NULL));
    ASSERT_OK(faro_finalize(ctx));

    uint64_t count = 1;
    faro_message_t message;
    faro_status_t status;
    while ((status = faro_reader_next(reader, &message)) == FARO_OK) {
        count++;
    }
    ASSERT_STATUS(FARO_END, status);
    ck_assert_uint_eq(count, total);
    faro_reader_close(reader);
    ASSERT(memcmp(faro_buffer_data(own), kept.payload, kept.payload_size) == 0);
    faro_buffer_release(own);
    faro_buffer_release(hold);
}

static faro_status_t allocate(void *outstanding, size_t size, void **data)
{
    ++*(int *)outstanding;
    return posix_memalign(data, 64, size) == 0 ? FARO_OK : FARO_ERR_NO_MEMORY;
}

static void give_back(void *outstanding, void *data, size_t size)
{
    (void)size;
    --*(int *)outstanding;
    free(data);
}

RANK_TEST_AS(the_last_buffer_goes_back_to_the_programs_allocator_after_finalize, .ranks = "1",
             .finalizes = true)
{
    int outstanding = 0;
    faro_buffer_manager_t *manager = faro_buffer_manager(ctx);
    const faro_allocator_t allocator = {sizeof allocator, &outstanding, allocate, give_back};
    ASSERT_OK(faro_memory_set_allocator(manager, FARO_MEMORY_HOST, &allocator));
    faro_buffer_t *buffers[2];
    for (size_t i = 0; i < FARO_ARRAY_SIZE(buffers); i++) {
        ASSERT_OK(faro_buffer_allocate(manager, FARO_MEMORY_HOST, 1000, &buffers[i]));
    }
    faro_buffer_release(buffers[0]);
    ASSERT_OK(faro_finalize(ctx));
    ck_assert_int_eq(outstanding, 1);
    faro_buffer_release(buffers[1]);
    ck_assert_int_eq(outstanding, 0);
}

RANK_TEST_AS(detached_messages_do_not_count_and_large_ones_are_not_copied, .ranks = "1",
             SETTINGS({"memory_limit", "4M"}))
{
    enum { COUNT = 200, LARGE = 100000 };
    faro_shuffler_t *shuffler = workload_create(ctx, &(workload_t){.partitions = 1});
    for (int i = 0; i < COUNT; i++) {
        faro_slot_t slot;
        ASSERT_OK(faro_shuffler_reserve(shuffler, 0, 0, i % 2 == 0 ? LARGE : 10, &slot));
        memset(slot.payload, i, slot.payload_size);
        ASSERT_OK(faro_shuffler_commit(shuffler, &slot));
    }
    ASSERT_OK(workload_finish(shuffler));
    faro_reader_t *reader = extract_first(shuffler);
    faro_message_t messages[COUNT];
    faro_buffer_t *holds[COUNT];
    for (int i = 0; i < COUNT; i++) {
        ASSERT_OK(faro_reader_next(reader, &messages[i]));
        const void *read = messages[i].payload;
        ASSERT_OK(faro_reader_detach(reader, &messages[i], &holds[i]));
        ASSERT((messages[i].payload == read) == (i % 2 == 0));
    }
    faro_reader_close(reader);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    ck_assert_uint_eq(faro_memory_used(faro_buffer_manager(ctx), FARO_MEMORY_HOST), 0);
    for (int i = 0; i < COUNT; i++) {
        const unsigned char *bytes = messages[i].payload;
        ASSERT(bytes[0] == i && bytes[messages[i].payload_size - 1] == i);
        faro_buffer_release(holds[i]);
    }
    ck_assert_uint_eq(faro_memory_used(faro_buffer_manager(ctx), FARO_MEMORY_HOST), 0);
}
