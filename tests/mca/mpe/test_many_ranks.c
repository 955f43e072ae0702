/* Finishing and failing where most ranks never speak to each other. */
#include "tests/mca/comm/chaos/run.h"
#include "tests/mca/mpe/support.h"

#include <stdio.h>

/* Three rounds of partners, the last with one step; and four, the last with three. */
#define MANY_RANKS .engines = "self", .ranks = "17 200"
#define QUIET SETTING_LIST({"progress_thread", "0"}, {"mpe", "tag"})
#define MANY_RANKS_TEST(sentence) RANK_TEST_AS(sentence, MANY_RANKS, .settings = QUIET)

/* A rank's partners: three for each power of four. */
static uint64_t most_partners(faro_context_t *ctx)
{
    return faro_size(ctx) <= 64 ? 9 : 12;
}

static uint64_t packets_sent(faro_context_t *ctx)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    return engine->packets_sent(engine);
}

static bool to_a_far_rank(const workload_t *workload, plan_t *plan)
{
    plan->partition =
        ((uint32_t)plan->source + workload->partitions / 2 - 1) % workload->partitions;
    return true;
}

static workload_t one_message_each(faro_context_t *ctx)
{
    return (workload_t){.partitions = (uint32_t)faro_size(ctx),
                        .messages = 1,
                        .max_payload = 100,
                        .shape = to_a_far_rank};
}

MANY_RANKS_TEST(a_rank_pays_for_the_peer_that_it_writes_to_and_for_its_partners)
{
    /* An ask, a grant and a chunk, and a grant to each of three neighbours. */
    enum { BESIDE_THE_FINISH = 6 };
    const workload_t workload = one_message_each(ctx);
    const uint64_t before = packets_sent(ctx);
    ASSERT_OK(workload_run(ctx, &workload));
    ck_assert_uint_le(packets_sent(ctx) - before, most_partners(ctx) + BESIDE_THE_FINISH);
}

MANY_RANKS_TEST(a_cancellation_reaches_every_rank_through_its_partners_alone)
{
    const workload_t workload = one_message_each(ctx);
    const uint64_t before = packets_sent(ctx);
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    if (faro_rank(ctx) == 5) {
        ASSERT_OK(faro_shuffler_shutdown(shuffler, "the input ran dry"));
    }
    ASSERT_FAILS(FARO_ERR_CANCELLED, faro_shuffler_wait(shuffler, FARO_FOREVER),
                 "rank 5:", "ran dry");
    ASSERT_OK(faro_shuffler_destroy(shuffler));
    /* Three grants, and the ranks that it heard from, if the failure arose here. */
    ck_assert_uint_le(packets_sent(ctx) - before, most_partners(ctx) + 6);
}

MANY_RANKS_TEST(ranks_that_send_nothing_all_notice_that_one_disagrees)
{
    const workload_t workload = {.partitions = faro_rank(ctx) == 11 ? 417 : 93};
    ASSERT_FAILS(FARO_ERR_MISMATCH, workload_run(ctx, &workload), "rank 11 ", "417", "93");
}

MANY_RANKS_TEST(a_shuffle_fails_on_the_only_ranks_that_create_it_when_the_others_finalize)
{
    const workload_t workload = one_message_each(ctx);
    if (faro_rank(ctx) == 0 || faro_rank(ctx) == 7) {
        ASSERT_FAILS(FARO_ERR_CANCELLED, workload_run(ctx, &workload), "faro_finalize");
    }
}

/* The even ranks begin with the shuffle that the odd ones end with. */
MANY_RANKS_TEST(shuffles_finish_in_any_order)
{
    workload_t workloads[2] = {one_message_each(ctx), one_message_each(ctx)};
    faro_shuffler_t *shufflers[2];
    for (int i = 0; i < 2; i++) {
        const int id = (faro_rank(ctx) + i) % 2;
        workloads[i].id = (uint32_t)id;
        workloads[i].salt = (uint64_t)id;
        shufflers[i] = workload_create(ctx, &workloads[i]);
        ASSERT_OK(workload_insert(ctx, &workloads[i], shufflers[i]));
        ASSERT_OK(faro_shuffler_insert_finished(shufflers[i]));
    }
    for (int i = 0; i < 2; i++) {
        ASSERT_OK(faro_shuffler_wait(shufflers[i], FARO_FOREVER));
        verify_and_destroy(ctx, &workloads[i], shufflers[i]);
    }
}

static void shuffle_sparsely_and_densely(faro_context_t *ctx, void *arg)
{
    (void)arg;
    for (uint32_t messages = 0; messages < 100; messages = 3 * messages + 1) {
        const workload_t workload = {.partitions = (uint32_t)faro_size(ctx),
                                     .messages = messages,
                                     .max_payload = 12000,
                                     .salt = test_seed() + messages};
        ASSERT_OK(workload_run(ctx, &workload));
    }
}

JOB_TEST_AS(every_count_reaches_its_rank_whatever_the_order_of_packets, .engines = "self",
            .ranks = "9 23")
{
    test_run_chaos(SETTING_LIST({"comm_chaos_delay", "500"}, {"shuffler_block_size", "16K"},
                                {"mpe_base_credits", "2"}),
                   shuffle_sparsely_and_densely, NULL);
}

static void shuffle_in_harms_way(faro_context_t *ctx, void *arg)
{
    (void)arg;
    const workload_t workload = {
        .partitions = (uint32_t)faro_size(ctx), .messages = 5, .max_payload = 100};
    const faro_status_t status = workload_run(ctx, &workload);
    ASSERT(status == FARO_OK || status == FARO_ERR_CANCELLED || test_is_harm(status));
    (void)faro_finalize(ctx);
}

JOB_TEST_AS(damaged_counts_and_failed_sends_give_the_right_data_or_an_error_and_no_hang,
            .engines = "self", .ranks = "19")
{
    for (uint64_t round = 0; round < 12; round++) {
        char seed[24];
        snprintf(seed, sizeof seed, "%u", (unsigned)(test_seed() + round));
        test_note("round %u", (unsigned)round);
        test_run_finalizing_chaos(
            SETTING_LIST({"comm_chaos_seed", seed}, {"comm_chaos_after", "16"}, {"checksum", "1"},
                         {round % 2 ? "comm_chaos_fail" : "comm_chaos_corrupt_data", "10"}),
            shuffle_in_harms_way, NULL);
    }
}

RANK_TEST_AS(a_timeout_names_the_slow_rank_or_a_range_that_holds_it, .engines = "self",
             .ranks = "17")
{
    enum { SLOW = 6 };
    const workload_t workload = {.partitions = 1};
    faro_shuffler_t *shuffler = workload_create(ctx, &workload);
    if (faro_rank(ctx) != SLOW) {
        ASSERT_OK(faro_shuffler_insert_finished(shuffler));
    }
    const char *expected =
        faro_rank(ctx) == SLOW + 1 ? "awaiting rank 6 to finish inserting and sending"
        : faro_rank(ctx) == 12
            ? "awaiting rank 8 to finish inserting and sending (or one of the 3 ranks before it)"
            : "";
    for (char text[256] = "?"; *expected != '\0' && strcmp(text, expected) != 0;) {
        ASSERT_STATUS(FARO_ERR_TIMEOUT, faro_shuffler_wait(shuffler, 10));
        snprintf(text, sizeof text, "%s", strstr(faro_error_message(), "awaiting"));
    }
    ASSERT_OK(faro_barrier(ctx));
    if (faro_rank(ctx) == SLOW) {
        ASSERT_OK(faro_shuffler_insert_finished(shuffler));
    }
    ASSERT_OK(faro_shuffler_wait(shuffler, FARO_FOREVER));
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}
