/* Messages that streams write and read arrive whole and in order, wherever they have been. */
#include "tests/shuffler/device/rig.h"
#include "tests/shuffler/wrapper.h"

static const faro_memory_kind_t kinds[] = {FARO_MEMORY_DEVICE, FARO_MEMORY_PINNED,
                                           FARO_MEMORY_HOST};

/* Mostly small, with some that are empty and some that are worth a chunk of their own. */
static bool of_every_size(const workload_t *workload, plan_t *plan)
{
    (void)workload;
    plan->payload_size = plan->index % 11 == 0 ? 0
                         : plan->index % 13 == 0
                             ? plan->payload_size
                             : plan->payload_size % (plan->index % 3 == 0 ? 9000 : 200);
    return true;
}

static workload_t mixed(uint32_t partitions)
{
    return (workload_t){.partitions = partitions,
                        .messages = 120,
                        .max_metadata = 40,
                        .max_payload = 200 * FARO_KIB,
                        .shape = of_every_size};
}

static void in_every_kind(const rig_t *rig, workload_t workload, unsigned ways)
{
    for (size_t i = 0; i < FARO_ARRAY_SIZE(kinds); i++, workload.salt++) {
        rig_round(rig, &workload, ways, kinds[i]);
    }
}

static void expect_within_limit(const rig_t *rig, faro_memory_kind_t kind, size_t overdraft)
{
    ck_assert_uint_le(faro_memory_peak(rig->buffers, kind),
                      faro_memory_limit(rig->buffers, kind) + overdraft);
}

/* Between threads, payloads are lent. */
static bool is_staged(const rig_t *rig)
{
    return rig->bench == ON_MOCK && (test_launched() || faro_size(rig->ctx) == 1);
}

static uint64_t counter(const rig_t *rig, faro_counter_t which)
{
    faro_statistics_t *statistics;
    uint64_t value;
    ASSERT_OK(faro_context_statistics(rig->ctx, &statistics));
    ASSERT_OK(faro_statistics_counter(statistics, which, &value));
    faro_statistics_free(statistics);
    return value;
}

DEVICE_TEST(what_goes_in_by_any_way_comes_out_in_any_kind, "1 3", NULL)
{
    for (unsigned way = 1; way < BY_ANY_WAY; way <<= 1) {
        in_every_kind(rig, mixed(5), way);
    }
}

DEVICE_TEST(host_and_device_messages_keep_their_commit_order, "1 2 3", NULL)
{
    workload_t workload = mixed(4);
    workload.writers = 2;
    in_every_kind(rig, workload, BY_ANY_WAY);
}

DEVICE_TEST(partitions_that_share_blocks_share_annexes, "2", NULL)
{
    workload_t workload = mixed(3000);
    workload.messages = 400;
    rig_round(rig, &workload, BY_ANY_WAY, FARO_MEMORY_DEVICE);
    rig_round(rig, &workload, BY_DEVICE_BATCH, FARO_MEMORY_HOST);
}

DEVICE_TEST(device_payloads_are_checksummed, "2", SETTING_LIST({"checksum", "1"}))
{
    in_every_kind(rig, mixed(4), BY_ANY_WAY);
}

DEVICE_TEST(a_device_shuffle_needs_no_progress_thread, "2", SETTING_LIST({"progress_thread", "0"}))
{
    const workload_t workload = mixed(4);
    rig_round(rig, &workload, BY_DEVICE, FARO_MEMORY_DEVICE);
}

/* Four times a limit of 2M for each rank, in messages of this size. */
static workload_t large(size_t size)
{
    return (workload_t){.partitions = 7,
                        .messages = (uint32_t)(8 * FARO_MIB / size),
                        .max_metadata = 8,
                        .max_payload = size,
                        .shape = workload_full_size};
}

DEVICE_TEST(four_times_the_device_limit_goes_from_device_to_device, "1 2 3",
            SETTING_LIST({"device_memory_limit", "2M"}, {"statistics_collect", "1"}))
{
    for (size_t size = 8 * FARO_KIB; size <= 128 * FARO_KIB; size *= 16) {
        const workload_t workload = large(size);
        rig_round(rig, &workload, BY_DEVICE, FARO_MEMORY_DEVICE);
    }
    /* What another rank is reading on the device cannot be moved, and goes on the overdraft. */
    if (is_staged(rig)) {
        expect_within_limit(rig, FARO_MEMORY_DEVICE, 0);
    }
    ck_assert_uint_ge(faro_memory_peak(rig->buffers, FARO_MEMORY_HOST), 4 * FARO_MIB);
    ck_assert_uint_eq(counter(rig, FARO_COUNTER_SPILLED_BYTES), 0);
}

DEVICE_TEST(device_memory_spills_through_the_host_to_disk_and_back, "1 3",
            SETTING_LIST({"device_memory_limit", "1M"}, {"memory_limit", "1M"},
                         {"statistics_collect", "1"}))
{
    const workload_t workload = large(20 * FARO_KIB);
    rig_round(rig, &workload, BY_DEVICE, FARO_MEMORY_DEVICE);
    ck_assert_uint_ge(counter(rig, FARO_COUNTER_READ_BACK_BYTES), 4 * FARO_MIB);
    rig_round(rig, &workload, BY_ANY_WAY, FARO_MEMORY_HOST);
}

DEVICE_TEST(metadata_spills_though_its_payloads_fit_on_the_device, "1",
            SETTING_LIST({"memory_limit", "1M"}))
{
    const workload_t workload = {.partitions = 3,
                                 .messages = 1000,
                                 .max_metadata = 4 * FARO_KIB,
                                 .max_payload = 64,
                                 .shape = workload_full_size};
    rig_round(rig, &workload, BY_DEVICE_BATCH, FARO_MEMORY_DEVICE);
    expect_within_limit(rig, FARO_MEMORY_HOST, 128 * FARO_KIB);
}

DEVICE_TEST(host_messages_stream_through_a_device_that_is_smaller_than_a_block, "1",
            SETTING_LIST({"device_memory_limit", "64K"}))
{
    const workload_t workload = {.partitions = 1, .messages = 2000, .max_payload = 1000};
    rig_round(rig, &workload, BY_HOST_COPY, FARO_MEMORY_DEVICE);
    expect_within_limit(rig, FARO_MEMORY_DEVICE, 0);
}

DEVICE_TEST(oversize_device_messages_travel_in_fragments, "2", SETTING_LIST({"memory_limit", "2M"}))
{
    const workload_t workload = {.partitions = 2,
                                 .messages = 8,
                                 .max_metadata = 100,
                                 .max_payload = 700 * FARO_KIB + 3,
                                 .shape = workload_full_size};
    in_every_kind(rig, workload, BY_DEVICE | BY_PINNED_BUFFER);
}

DEVICE_TEST(spilling_a_shuffler_empties_the_device, "1", NULL)
{
    const workload_t workload = mixed(4);
    faro_shuffler_t *shuffler = workload_create(rig->ctx, &workload);
    ASSERT_OK(rig_shuffle(rig, &workload, BY_DEVICE, shuffler));
    const size_t used = faro_memory_used(rig->buffers, FARO_MEMORY_DEVICE);
    size_t spilled;
    ASSERT_OK(faro_shuffler_spill(shuffler, SIZE_MAX, &spilled));
    ASSERT(used > 0 && spilled >= used);
    ck_assert_uint_eq(faro_memory_used(rig->buffers, FARO_MEMORY_DEVICE), 0);
    ck_assert_uint_eq(faro_memory_used(rig->buffers, FARO_MEMORY_HOST), 0);
    rig_verify(rig, &workload, FARO_MEMORY_DEVICE, shuffler);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

static bool to_the_next_rank(const workload_t *workload, plan_t *plan)
{
    plan->partition = (uint32_t)(plan->source + 1) % workload->partitions;
    plan->payload_size = workload->max_payload;
    return true;
}

MOCK_TEST(the_host_holds_payloads_only_if_the_engine_cannot_read_the_device, "2", NULL)
{
    const workload_t workload = {
        .partitions = 2, .messages = 2, .max_payload = 4 * FARO_MIB, .shape = to_the_next_rank};
    rig_round(rig, &workload, BY_DEVICE_BUFFER, FARO_MEMORY_DEVICE);
    const size_t peak = faro_memory_peak(rig->buffers, FARO_MEMORY_HOST);
    ASSERT_MSG((peak >= 4 * FARO_MIB) == is_staged(rig), "the peak is %zu", peak);
}

static void expect_crossings(const rig_t *rig, uint64_t down, uint64_t up)
{
    ck_assert_uint_eq(counter(rig, FARO_COUNTER_DEVICE_TO_HOST_BYTES), down);
    ck_assert_uint_eq(counter(rig, FARO_COUNTER_HOST_TO_DEVICE_BYTES), up);
}

MOCK_TEST(the_bytes_that_are_copied_off_and_onto_the_device_add_up, "2",
          SETTING_LIST({"statistics_collect", "1"}, {"memory_limit", "8M"}))
{
    workload_t workload = {
        .partitions = 2, .messages = 4, .max_payload = 128 * FARO_KIB, .shape = to_the_next_rank};
    const uint64_t bytes = workload.messages * workload.max_payload;
    const uint64_t staged = is_staged(rig) ? bytes : 0;
    rig_round(rig, &workload, BY_DEVICE_BATCH, FARO_MEMORY_DEVICE);
    expect_crossings(rig, staged, staged);
    rig_round(rig, &workload, BY_DEVICE_BATCH, FARO_MEMORY_HOST);
    expect_crossings(rig, 2 * staged + bytes, 2 * staged);
    rig_round(rig, &workload, BY_HOST_COPY, FARO_MEMORY_PINNED);
    expect_crossings(rig, 2 * staged + bytes, 2 * staged);

    /* This one goes in fragments, on any engine. */
    workload.messages = 1;
    workload.max_payload = 5 * bytes;
    rig_round(rig, &workload, BY_DEVICE_BUFFER, FARO_MEMORY_DEVICE);
    expect_crossings(rig, 2 * staged + 6 * bytes, 2 * staged + 5 * bytes);
}

/* An exchange that reads what it sends, as one written for host memory may. */
typedef struct nosy {
    wrapper_t wrapper;
    size_t chunks;
    size_t bytes;
} nosy_t;

static faro_status_t read_and_send(faro_exchange_t *self, faro_channel_t *channel,
                                   faro_chunk_t *chunk)
{
    nosy_t *nosy = (nosy_t *)self;
    (void)*(const volatile char *)faro_buffer_data(chunk->payload);
    const faro_status_t status = nosy->wrapper.inner->send(nosy->wrapper.inner, channel, chunk);
    nosy->chunks += status == FARO_OK;
    nosy->bytes += status == FARO_OK ? chunk->payload_size : 0;
    return status;
}

DEVICE_TEST(small_payloads_reach_a_host_only_exchange_gathered_in_few_chunks, "2", NULL)
{
    nosy_t nosy = {0};
    wrapper_init(rig->ctx, &nosy.wrapper);
    nosy.wrapper.table.send = read_and_send;
    const workload_t workload = {
        .partitions = 2, .messages = 2000, .max_payload = 256, .shape = to_the_next_rank};
    faro_shuffler_t *shuffler = wrapper_shuffler(rig->ctx, &workload, &nosy.wrapper);
    ASSERT_OK(rig_shuffle(rig, &workload, BY_DEVICE_BATCH, shuffler));
    rig_verify(rig, &workload, FARO_MEMORY_DEVICE, shuffler);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    ck_assert_uint_eq(nosy.bytes, 2000 * 256);
    ck_assert_uint_le(nosy.chunks, 4);
}
