/* When mpe/shm hands blocks over in place, and when it leaves them to the next component. */
#include "mca/mpe/shm/pace.h"
#include "tests/mca/mpe/support.h"

#include <faro/segment.h>

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#define SHARING(...) SETTINGS({"mpe", "shm,tag"}, {"memory_limit", "256M"}, __VA_ARGS__)
#define AT_ONCE(slab_size) SHARING({"mpe_shm_threshold", "0"}, {"mpe_shm_slab_size", slab_size})

typedef struct paths {
    int in_place;
    int copied;
} paths_t;

/* Runs the workload, checks it, and tells how this rank's chunks left and came. */
static paths_t run_counted(faro_context_t *ctx, workload_t workload)
{
    wrapper_t wrapper;
    verify_and_destroy(ctx, &workload, shuffle_counted(ctx, &workload, &wrapper));
    return (paths_t){wrapper.sent[FARO_PATH_IN_PLACE] + wrapper.received[FARO_PATH_IN_PLACE],
                     wrapper.sent[FARO_PATH_EAGER] + wrapper.received[FARO_PATH_EAGER] +
                         wrapper.sent[FARO_PATH_RENDEZVOUS] +
                         wrapper.received[FARO_PATH_RENDEZVOUS]};
}

static void expect_all_in_place(faro_context_t *ctx, workload_t workload)
{
    const paths_t paths = run_counted(ctx, workload);
    ck_assert_int_gt(paths.in_place, 0);
    ck_assert_int_eq(paths.copied, 0);
}

static void expect_all_copied(faro_context_t *ctx, workload_t workload)
{
    const paths_t paths = run_counted(ctx, workload);
    ck_assert_int_eq(paths.in_place, 0);
    ck_assert_int_gt(paths.copied, 0);
}

static workload_t one_way(uint32_t messages, size_t size)
{
    return (workload_t){
        .partitions = 2, .messages = messages, .max_payload = size, .shape = from_0_to_1};
}

RANK_TEST_AS(every_block_travels_in_place_between_ranks_of_one_host, .ranks = "2 3", AT_ONCE("2M"))
{
    expect_all_in_place(ctx, (workload_t){.partitions = (uint32_t)faro_size(ctx),
                                          .writers = 3,
                                          .messages = 1000,
                                          .max_metadata = 30,
                                          .max_payload = 5000});
}

RANK_TEST_AS(blocks_of_thousands_of_partitions_travel_in_place_too, .ranks = "2", AT_ONCE("2M"))
{
    const paths_t paths =
        run_counted(ctx, (workload_t){.partitions = 5000, .messages = 30000, .max_payload = 200});
    ck_assert_int_gt(paths.in_place, paths.copied);
}

RANK_TEST_AS(small_shuffles_add_up_to_the_threshold, .ranks = "2",
             SHARING({"mpe_shm_threshold", "1M"}))
{
    for (int round = 0; round < 2; round++) {
        expect_all_copied(ctx, one_way(100, 4000));
    }
    (void)run_counted(ctx, one_way(100, 4000));
    expect_all_in_place(ctx, one_way(100, 4000));
}

/* A slab of 1 MiB cannot be a huge page. */
RANK_TEST_AS(without_huge_pages_a_first_shuffle_makes_no_shared_memory_and_later_ones_do,
             .ranks = "2", SHARING({"mpe_shm_threshold", "1M"}, {"mpe_shm_slab_size", "1M"}))
{
    expect_all_copied(ctx, one_way(2000, 4000));
    ck_assert_int_gt(run_counted(ctx, one_way(2000, 4000)).in_place, 0);
}

RANK_TEST_AS(a_first_shuffle_tries_for_huge_pages_once_it_has_passed_the_threshold, .ranks = "2",
             SHARING({"mpe_shm_threshold", "1M"}))
{
    lane_t lane;
    lane_open(ctx, 1, &lane);
    const faro_path_t paths[] = {FARO_PATH_RENDEZVOUS, FARO_PATH_IN_PLACE};
    for (size_t i = 0; i < FARO_ARRAY_SIZE(paths); i++) {
        if (faro_rank(ctx) == 0) {
            lane_send(&lane, 1, i, FARO_MIB);
        } else {
            lane_receive(&lane, FARO_MIB, paths[i]);
        }
        await_invitations(ctx);
    }
    lane_end(&lane);
}

/* Asks for 64 blocks of 1 MiB, each of which takes `block_ms` to fill, and `growth_ms` more if it
 * is made of new shared memory. Returns how many were. */
static size_t pace_shuffle(shm_pace_t *pace, bool gets_huge_pages, int64_t block_ms,
                           int64_t growth_ms)
{
    int64_t now_ms = 0;
    for (int block = 0; block < 64; block++, now_ms += block_ms) {
        faro_shm_pace_add_block(pace, FARO_MIB, now_ms * FARO_NS_PER_MS);
        if (block > 0 && faro_shm_pace_allows_growth(pace, gets_huge_pages)) {
            pace->grown += FARO_MIB;
            now_ms += growth_ms;
        }
    }
    const size_t grown = pace->grown / FARO_MIB;
    faro_shm_pace_end_shuffle(pace);
    return grown;
}

SERIAL_TEST(a_shuffle_spends_on_shared_memory_what_it_gains_on_the_first)
{
    ck_assert_uint_eq(pace_shuffle(&(shm_pace_t){0}, true, 10, 3), 63);
    shm_pace_t pace = {0};
    ck_assert_uint_eq(pace_shuffle(&pace, false, 10, 16), 0);
    ck_assert_uint_eq(pace_shuffle(&pace, false, 6, 3), 63);
    ck_assert_uint_eq(pace_shuffle(&pace, false, 6, 16), 16);
    ck_assert_uint_eq(pace_shuffle(&pace, false, 20, 16), 4);
}

RANK_TEST_AS(a_block_may_span_slabs_but_a_huge_one_goes_through_the_next_component, .ranks = "2",
             AT_ONCE("1M"))
{
    expect_all_copied(ctx, one_way(2, 8 * FARO_MIB));
    expect_all_in_place(ctx, one_way(3, 3 * FARO_MIB));
}

/* Together the rounds are more than the arena, which is a quarter of the limit. */
RANK_TEST_AS(blocks_that_have_been_read_come_back_and_are_used_again, .ranks = "2", AT_ONCE("2M"))
{
    for (uint64_t round = 0; round < 12; round++) {
        workload_t workload = one_way(2000, 4000);
        workload.salt = round;
        expect_all_in_place(ctx, workload);
    }
}

RANK_TEST_AS(a_reader_survives_its_writers_finishing_and_finalizing, .ranks = "2",
             .finalizes = true, AT_ONCE("2M"))
{
    const workload_t workload = one_way(2000, 4000);
    wrapper_t wrapper;
    faro_shuffler_t *shuffler = shuffle_counted(ctx, &workload, &wrapper);
    if (faro_rank(ctx) == 0) {
        ASSERT_OK(faro_shuffler_destroy(shuffler));
    } else {
        /* A shuffle that the writer never creates fails once the writer is finalizing. */
        const workload_t unmatched = workload_small(1);
        ASSERT_FAILS(FARO_ERR_CANCELLED, workload_run(ctx, &unmatched), "rank 0", "faro_finalize");
        ck_assert_int_gt(wrapper.received[FARO_PATH_IN_PLACE], 0);
        verify_and_destroy(ctx, &workload, shuffler);
    }
    ASSERT_OK(faro_finalize(ctx));
}

RANK_TEST_AS(shm_named_alone_passes_what_it_cannot_carry_to_the_next_component, .ranks = "2",
             SETTINGS({"mpe", "shm"}, {"mpe_shm_threshold", "0"}, {"mpe_shm_slab_size", "1M"}))
{
    ASSERT_CONTAINS(faro_components(ctx), "mpe/shm, mpe/tag");
    expect_all_in_place(ctx, one_way(100, 4000));
    expect_all_copied(ctx, one_way(1, 8 * FARO_MIB));
}

RANK_TEST_AS(tag_named_alone_shares_no_memory, .ranks = "2",
             SETTINGS({"mpe", "tag"}, {"mpe_shm_threshold", "0"}))
{
    ASSERT(strstr(faro_components(ctx), "mpe/shm") == NULL);
    expect_all_copied(ctx, one_way(100, 4000));
}

SERIAL_TEST(excluding_tag_leaves_no_way_for_the_rest_and_says_so)
{
    const faro_options_t options = test_options(SETTING_LIST({"mpe", "^tag"}));
    faro_context_t *ctx;
    ASSERT_FAILS(FARO_ERR_NOT_FOUND, faro_init(&options, &ctx), "mpe/shm carries only some chunks");
}

static void shuffle_and_open_files(faro_context_t *ctx, void *arg)
{
    (void)arg;
    (void)run_counted(ctx, (workload_t){.partitions = 64, .messages = 500, .max_payload = 500});
    int fds[3];
    for (size_t i = 0; i < FARO_ARRAY_SIZE(fds); i++) {
        fds[i] = open(test_directory(), O_RDONLY | O_CLOEXEC);
        ASSERT(fds[i] >= 0);
    }
    ASSERT_OK(faro_barrier(ctx));
    for (size_t i = 0; i < FARO_ARRAY_SIZE(fds); i++) {
        ASSERT(close(fds[i]) == 0);
    }
}

/* Each rank has an arena for each other, and they share one table of descriptors. */
JOB_TEST_AS(many_ranks_of_one_process_leave_it_descriptors_to_spare, .engines = "self",
            .ranks = "16")
{
    struct rlimit limit;
    ASSERT(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    ASSERT(setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, limit.rlim_max}) == 0);
    test_run_ranks(
        SETTING_LIST({"mpe", "shm,tag"}, {"mpe_shm_threshold", "0"}, {"mpe_shm_slab_size", "64K"}),
        shuffle_and_open_files, NULL);
    ASSERT(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

SERIAL_TEST(a_segment_is_found_by_its_address_and_mapped_no_further_than_its_end)
{
    faro_segment_t own;
    faro_segment_t mapped;
    faro_segment_address_t address;
    ASSERT_OK(faro_segment_create(FARO_MIB, &own, &address));
    ASSERT_OK(faro_segment_populate(&own, 0, FARO_MIB));
    own.start[FARO_MIB - 1] = 7;
    ASSERT_STATUS(FARO_ERR_INVALID, faro_segment_attach(&address, 2 * FARO_MIB, false, &mapped));
    ASSERT_OK(faro_segment_attach(&address, address.size, false, &mapped));
    faro_segment_close(&own);
    ck_assert_int_eq(mapped.start[FARO_MIB - 1], 7);
    faro_segment_close(&mapped);
}
