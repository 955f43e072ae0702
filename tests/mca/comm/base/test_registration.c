/* The registrations that shuffles make, on comm/chaos, which aborts if one is missing or wrong. */
#include "tests/mca/comm/base/support.h"
#include "tests/mca/comm/chaos/chaos.h"

#include <dlfcn.h>

enum { MESSAGE_SIZE = 200 * 1024 };

#define ONE_SIDED                                                                                  \
    {"comm_chaos_one_sided", "1"},                                                                 \
    {                                                                                              \
        "mpe", "tag"                                                                               \
    }

/* They count for the whole process. */
static const chaos_counts_t *chaos_counts(void)
{
    void *plugin = dlopen(TEST_BUILDDIR "/tests/mca/comm/chaos/.libs/mca_comm_chaos.so",
                          RTLD_NOW | RTLD_NOLOAD);
    ASSERT(plugin != NULL);
    const chaos_counts_t *counts = dlsym(plugin, "faro_chaos_counts");
    ASSERT(counts != NULL && dlclose(plugin) == 0);
    return counts;
}

/* Each rank sends `count` messages to the next. */
static void shuffle(faro_context_t *ctx, uint32_t id, int count, size_t size)
{
    const comm_engine_t *engine = faro_comm_engine(ctx);
    unsigned char *mine = pattern((uint64_t)faro_rank(ctx), size);
    unsigned char *theirs = pattern((uint64_t)left_of(engine), size);
    faro_shuffler_t *shuffler = NULL;
    ASSERT_OK(faro_shuffler_create(ctx, id, (uint32_t)faro_size(ctx), NULL, &shuffler));
    for (int i = 0; i < count; i++) {
        ASSERT_OK(faro_shuffler_insert(shuffler, (uint32_t)right_of(engine), NULL, 0, mine, size));
    }
    ASSERT_OK(faro_shuffler_insert_finished(shuffler));
    ASSERT_OK(faro_shuffler_wait(shuffler, FARO_FOREVER));

    faro_reader_t *reader = NULL;
    faro_message_t message;
    ASSERT_OK(faro_shuffler_extract(shuffler, (uint32_t)faro_rank(ctx), &reader));
    for (int i = 0; i < count; i++) {
        ASSERT_OK(faro_reader_next(reader, &message));
        ASSERT(message.payload_size == size && memcmp(message.payload, theirs, size) == 0);
    }
    ASSERT_STATUS(FARO_END, faro_reader_next(reader, &message));
    faro_reader_close(reader);
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    ASSERT_OK(faro_barrier(ctx));
    free(theirs);
    free(mine);
}

static void check_reuse(faro_context_t *ctx, void *arg)
{
    (void)arg;
    const chaos_counts_t *counts = chaos_counts();
    const long registrations = counts->registrations;
    const long transfers = counts->transfers;
    const long writable = counts->writable_by_peers;
    ASSERT_OK(faro_barrier(ctx));
    for (uint32_t id = 0; id < 40; id++) {
        shuffle(ctx, id, 16, MESSAGE_SIZE);
    }
    if (counts->transfers == transfers) {
        SKIP("process_vm_readv is forbidden here");
    }
    /* With no reuse there would be two for each transfer. */
    ck_assert_int_le(4 * (counts->registrations - registrations), counts->transfers - transfers);
    ck_assert_int_eq(counts->writable_by_peers, writable);
}

JOB_TEST_AS(a_pooled_block_is_registered_once_and_never_for_peers_to_write, .ranks = "2")
{
    test_run_chaos(SETTING_LIST(ONE_SIDED), check_reuse, NULL);
}

static void check_shortage(faro_context_t *ctx, void *arg)
{
    (void)arg;
    const long refusals = chaos_counts()->refusals;
    ASSERT_OK(faro_barrier(ctx));
    shuffle(ctx, 0, 100, MESSAGE_SIZE);
    check_transfers_up_to(faro_comm_engine(ctx), 1001);
    ck_assert_int_gt(chaos_counts()->refusals, refusals);
}

JOB_TEST_AS(running_out_of_registrations_fails_nothing, .ranks = "2 3")
{
    test_run_chaos(SETTING_LIST(ONE_SIDED, {"comm_chaos_max_registrations", "1"}), check_shortage,
                   NULL);
}

/* Each new size makes the pools free blocks of the last. */
static void check_trimming(faro_context_t *ctx, void *arg)
{
    (void)arg;
    for (uint32_t id = 0; id < 6; id++) {
        shuffle(ctx, id, 24, FARO_MIB / 2 + (size_t)id * MESSAGE_SIZE);
    }
}

JOB_TEST_AS(a_registration_ends_before_the_pool_frees_its_block, .ranks = "2")
{
    test_run_chaos(SETTING_LIST(ONE_SIDED, {"memory_limit", "16M"}), check_trimming, NULL);
}

static void check_handle_size(faro_context_t *ctx, void *arg)
{
    (void)arg;
    comm_engine_t *engine = faro_comm_engine(ctx);
    char bytes[100];
    char handle[FARO_COMM_MAX_HANDLE];
    size_t asked = 0;
    size_t packed = 0;
    faro_region_t *region = register_bytes(engine, bytes, sizeof bytes);
    ASSERT_OK(engine->mem_pack(engine, region, 0, NULL, &asked));
    ASSERT_OK(engine->mem_pack(engine, region, asked, handle, &packed));
    ck_assert_uint_eq(asked, packed);
    ck_assert_uint_eq(engine->attributes(engine)->max_handle_size, packed);
    ASSERT_OK(engine->mem_unregister(engine, region));
}

JOB_TEST_AS(an_engine_tells_the_real_size_of_its_handles, .ranks = "2")
{
    test_run_chaos(SETTING_LIST(ONE_SIDED), check_handle_size, NULL);
}
