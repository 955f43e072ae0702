/* What a shuffle costs its process, as the kernel counts it: resident memory and CPU time. */
#include "tests/shuffler/wrapper.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define LIMIT (16 * FARO_MIB)
#define ALLOWANCE (64 * FARO_MIB)
#define LIMITED_TEST(sentence, ...)                                                                \
    RANK_TEST_AS(sentence, SETTINGS({"memory_limit", "16M"}), __VA_ARGS__)

/* Gives 0 if it cannot measure. */
static size_t reset_peak(faro_context_t *ctx)
{
    const size_t peak = test_reset_peak();
    ASSERT_OK(faro_barrier(ctx));
    return peak;
}

/* Ranks that are threads share one peak, and one allowance. */
static void expect_growth_within(faro_context_t *ctx, size_t before, size_t per_rank,
                                 size_t allowance)
{
    ASSERT_OK(faro_barrier(ctx));
    if (before == 0) {
        SKIP("the data was right, but resident memory cannot be measured here");
    }
    const size_t peak = test_process_size("VmHWM:");
    const size_t bound = before + (size_t)test_local_ranks() * per_rank + allowance;
    ASSERT_MSG(peak <= bound, "the peak grew by %zu MiB, and may grow by %zu",
               (peak - before) / FARO_MIB, (bound - before) / FARO_MIB);
}

/* Ten times the limit on each rank, or twice where memory is not measured anyway. */
static workload_t over_the_limit(uint32_t partitions, size_t mean_size, shape_fn shape)
{
    return (workload_t){.partitions = partitions,
                        .messages = (uint32_t)((test_sanitized() ? 2 : 10) * LIMIT / mean_size),
                        .max_metadata = 16,
                        .max_payload = 2 * mean_size,
                        .shape = shape};
}

static void expect_limit_to_hold(faro_context_t *ctx, workload_t workload)
{
    const size_t before = reset_peak(ctx);
    ASSERT_OK(workload_run(ctx, &workload));
    expect_growth_within(ctx, before, LIMIT, ALLOWANCE);
}

LIMITED_TEST(the_limit_holds_at_ten_times_the_data, .ranks = "2")
{
    expect_limit_to_hold(ctx, over_the_limit(16, 4 * FARO_KIB, NULL));
}

static bool mostly_to_first(const workload_t *workload, plan_t *plan)
{
    (void)workload;
    plan->partition = plan->index % 10 == 0 ? plan->partition : 0;
    return true;
}

LIMITED_TEST(the_limit_holds_with_nine_tenths_in_one_partition, .ranks = "2")
{
    expect_limit_to_hold(ctx, over_the_limit(16, 16 * FARO_KIB, mostly_to_first));
}

LIMITED_TEST(the_limit_holds_with_thousands_of_partitions, .ranks = "2")
{
    expect_limit_to_hold(ctx, over_the_limit(5000, 512, NULL));
}

LIMITED_TEST(the_limit_holds_with_messages_of_up_to_half_its_size, .ranks = "2")
{
    expect_limit_to_hold(ctx, over_the_limit(4, LIMIT / 4, NULL));
}

static bool others_to_first(const workload_t *workload, plan_t *plan)
{
    (void)workload;
    plan->partition = 0;
    return plan->source != 0;
}

LIMITED_TEST(the_limit_holds_while_all_flood_a_rank_that_has_no_shuffler_yet, .ranks = "3")
{
    const workload_t workload = over_the_limit(1, 4 * FARO_KIB, others_to_first);
    const size_t before = reset_peak(ctx);
    faro_shuffler_t *shuffler = NULL;
    if (faro_rank(ctx) != 0) {
        shuffler = workload_create(ctx, &workload);
        ASSERT_OK(workload_insert(ctx, &workload, shuffler));
    }
    ASSERT_OK(faro_barrier(ctx));
    if (shuffler == NULL) {
        shuffler = workload_create(ctx, &workload);
    }
    ASSERT_OK(workload_finish(shuffler));
    ASSERT_OK(workload_verify(ctx, &workload, shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    expect_growth_within(ctx, before, LIMIT, ALLOWANCE);
}

/* The first shuffle earns the shared memory, and the second must spill what lies in it. */
RANK_TEST_AS(the_limit_holds_with_blocks_on_loan_and_mapped_from_peers, .ranks = "3",
             SETTINGS({"mpe", "shm,tag"}, {"memory_limit", "128M"}))
{
    const size_t limit = 128 * FARO_MIB;
    const size_t sizes[] = {limit / 4, test_sanitized() ? limit : 2 * limit, limit / 2};
    const size_t before = reset_peak(ctx);
    wrapper_t wrapper;
    wrapper_init(ctx, &wrapper);
    for (size_t i = 0; i < FARO_ARRAY_SIZE(sizes); i++) {
        const workload_t workload = {.partitions = 3,
                                     .messages = (uint32_t)(sizes[i] / (16 * FARO_KIB)),
                                     .max_payload = 32 * FARO_KIB};
        ASSERT_OK(workload_complete(ctx, &workload, wrapper_shuffler(ctx, &workload, &wrapper)));
        ASSERT_OK(faro_barrier(ctx));
    }
    ck_assert_int_gt(wrapper.received[FARO_PATH_IN_PLACE], 0);
    expect_growth_within(ctx, before, limit, ALLOWANCE);
}

static bool one_for_each_partition(const workload_t *workload, plan_t *plan)
{
    plan->partition = plan->index;
    return workload_full_size(workload, plan);
}

RANK_TEST_AS(a_million_partitions_cost_a_rank_under_512_mib, .engines = "self mpi", .ranks = "2")
{
    const uint32_t count = test_sanitized() ? 100000 : 1000000;
    const workload_t workload = {.partitions = count,
                                 .messages = count,
                                 .max_metadata = 4,
                                 .max_payload = 16,
                                 .shape = one_for_each_partition};
    const size_t before = reset_peak(ctx);
    ASSERT_OK(workload_run(ctx, &workload));
    expect_growth_within(ctx, before, 512 * FARO_MIB, 0);
}

#define HUGE_SIZE (4 * FARO_GIB + 4104)
/* Not a power of two, so that marks fall everywhere in the pieces of a split transfer. */
#define MARK_STRIDE (FARO_MIB + 8)

static uint64_t huge_word(size_t offset)
{
    return offset % MARK_STRIDE == 0 || offset == HUGE_SIZE - 8 ? offset + 1 : 0;
}

static void unmap(void *data, size_t size, void *arg)
{
    (void)arg;
    ASSERT(munmap(data, size) == 0);
}

/* The payload is mostly untouched pages, which cost the sender nothing. */
static void insert_huge(faro_context_t *ctx, faro_shuffler_t *shuffler)
{
    uint64_t *words = mmap(NULL, HUGE_SIZE, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ASSERT(words != MAP_FAILED);
    for (size_t offset = 0; offset < HUGE_SIZE; offset += MARK_STRIDE) {
        words[offset / 8] = huge_word(offset);
    }
    words[HUGE_SIZE / 8 - 1] = huge_word(HUGE_SIZE - 8);

    faro_buffer_t *buffer;
    faro_writer_t *writer;
    ASSERT_OK(faro_buffer_wrap(faro_buffer_manager(ctx), FARO_MEMORY_HOST, words, HUGE_SIZE, unmap,
                               NULL, &buffer));
    ASSERT_OK(faro_shuffler_thread_writer(shuffler, &writer));
    ASSERT_OK(faro_writer_insert_buffer(writer, 0, "huge", 4, buffer));
    faro_buffer_release(buffer);
}

static void expect_huge(faro_shuffler_t *shuffler)
{
    faro_reader_t *reader;
    faro_message_t message;
    ASSERT_OK(faro_shuffler_extract(shuffler, 0, &reader));
    ASSERT_OK(faro_reader_next(reader, &message));
    ck_assert_uint_eq(message.payload_size, HUGE_SIZE);
    ASSERT(message.metadata_size == 4 && memcmp(message.metadata, "huge", 4) == 0);

    static const char zeros[MARK_STRIDE];
    const uint64_t *words = message.payload;
    for (size_t offset = 0; offset < HUGE_SIZE; offset += MARK_STRIDE) {
        ck_assert_uint_eq(words[offset / 8], huge_word(offset));
        const size_t gap = faro_min(MARK_STRIDE, HUGE_SIZE - 8 - offset) - 8;
        ASSERT(memcmp(&words[offset / 8 + 1], zeros, gap) == 0);
    }
    ck_assert_uint_eq(words[HUGE_SIZE / 8 - 1], huge_word(HUGE_SIZE - 8));
    ASSERT_STATUS(FARO_END, faro_reader_next(reader, &message));
    faro_reader_close(reader);
}

/* MPI counts in ints, which makes it the engine to try. */
RANK_TEST_AS(a_message_of_more_than_4_gib_arrives_whole, .engines = "mpi", .ranks = "2",
             .timeout_s = 300, SETTINGS({"memory_limit", "6G"}))
{
    uint64_t available = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
    ASSERT_OK(faro_comm_allreduce(faro_comm_engine(ctx), &available, &available, 1, FARO_UINT64,
                                  FARO_REDUCE_MIN));
    if (available < 12 * FARO_GIB || test_sanitized()) {
        SKIP("it needs a host with 12 GiB of memory, and no sanitizer");
    }
    faro_shuffler_t *shuffler = workload_create(ctx, &(workload_t){.partitions = 1});
    if (faro_rank(ctx) == 1) {
        insert_huge(ctx, shuffler);
    }
    ASSERT_OK(workload_finish(shuffler));
    if (faro_rank(ctx) == 0) {
        expect_huge(shuffler);
    }
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

static int64_t cpu_time_ms(void)
{
    struct timespec time;
    ASSERT(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time) == 0);
    return time.tv_sec * 1000 + time.tv_nsec / FARO_NS_PER_MS;
}

/* Other load adds to the CPU time only by making each waking dearer. */
RANK_TEST_AS(a_rank_that_waits_3_seconds_uses_under_5_percent_of_a_core, .ranks = "2")
{
    enum { WAIT_MS = 3000 };
    if (test_sanitized()) {
        SKIP("a sanitizer's CPU time is not ours");
    }
    const workload_t workload = workload_small(1);
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    ASSERT_OK(workload_insert(ctx, &workload, shuffler));
    ASSERT_OK(faro_barrier(ctx));

    const int64_t start_ms = cpu_time_ms();
    if (faro_rank(ctx) == 1) {
        test_sleep_ms(WAIT_MS);
    }
    ASSERT_OK(workload_finish(shuffler));
    ck_assert_int_lt(cpu_time_ms() - start_ms, test_local_ranks() * WAIT_MS / 20);
    ASSERT_OK(workload_verify(ctx, &workload, shuffler));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}
