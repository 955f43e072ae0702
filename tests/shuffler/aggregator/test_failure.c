/* Whatever fails an aggregator fails it on every rank, and nothing hangs. */
#include "tests/mca/comm/chaos/run.h"
#include "tests/shuffler/aggregator/traffic.h"

#include <stdio.h>

static void expect_to_stay_failed(faro_aggregator_t *aggregator, faro_status_t status,
                                  const char *words)
{
    ASSERT_FAILS(status, faro_aggregator_push(aggregator, NULL, NULL, 0), words);
    ASSERT_FAILS(status, faro_aggregator_end_round(aggregator, NULL), words);
    ASSERT_OK(faro_aggregator_destroy(aggregator));
    ASSERT_CONTAINS(faro_error_message(), words);
}

/* The rounds before it succeed everywhere, and the one in which it comes fails everywhere. */
static void refuse_in_some_round(faro_context_t *ctx, void *arg)
{
    (void)arg;
    const faro_status_t statuses[] = {FARO_ERR_LIMIT, FARO_ERR_AGAIN, FARO_ERR_CANCELLED,
                                      FARO_ERR_TIMEOUT};
    for (uint64_t salt = 0; salt < 16; salt++) {
        test_note("with salt %ju", (uintmax_t)salt);
        traffic_plan_t plan = traffic_random_plan(salt);
        plan.max_items = salt % 2 == 0 ? plan.max_items : 3;
        const faro_status_t status = statuses[salt % FARO_ARRAY_SIZE(statuses)];
        const int culprit = (int)salt % faro_size(ctx);
        traffic_t traffic;
        ASSERT_OK(traffic_create(ctx, 3, &plan, &traffic));
        ASSERT_OK(traffic_run(&traffic, (int)salt % 5));

        traffic.refusal = faro_rank(ctx) == culprit ? status : FARO_OK;
        traffic.planned[0][culprit]++;
        char words[80];
        (void)snprintf(words, sizeof words,
                       "aggregator 3 failed on rank %d: on_items failed: it has had enough",
                       culprit);
        ASSERT_FAILS(status, traffic_run(&traffic, 1), words);
        expect_to_stay_failed(traffic.aggregator, status, words);
    }
}

RANK_TEST(an_error_in_on_items_fails_its_round_on_every_rank)
{
    refuse_in_some_round(ctx, NULL);
}

JOB_TEST_AS(an_error_in_on_items_fails_just_its_round_though_packets_overtake, .ranks = "4")
{
    test_run_chaos(
        SETTING_LIST({"mpe", "tag"}, {"progress_thread", "0"}, {"comm_chaos_delay", "400"}),
        refuse_in_some_round, NULL);
}

static faro_status_t refuse_in_silence(int source, const void *items, size_t count, void *status)
{
    (void)source;
    (void)items;
    (void)count;
    return *(const faro_status_t *)status;
}

RANK_TEST_AS(any_result_of_on_items_but_ok_is_an_error_with_a_reason, .ranks = "2")
{
    faro_status_t results[] = {FARO_ERR_NOT_FOUND, FARO_END, (faro_status_t)-1004};
    for (size_t i = 0; i < FARO_ARRAY_SIZE(results); i++) {
        faro_aggregator_t *aggregator;
        ASSERT_OK(
            faro_aggregator_create(ctx, 0, 1, refuse_in_silence, &results[i], NULL, &aggregator));
        ASSERT_OK(faro_aggregator_push(aggregator, "x", &(int){1}, faro_rank(ctx) == 0 ? 1 : 0));
        faro_error_set("an older message");
        ASSERT_FAILS(i == 0 ? FARO_ERR_NOT_FOUND : FARO_ERR_INVALID,
                     faro_aggregator_end_round(aggregator, NULL), "rank 1", "on_items",
                     faro_status_string(results[i]));
        ASSERT_OK(faro_aggregator_destroy(aggregator));
    }
}

RANK_TEST_AS(ranks_that_disagree_on_the_item_size_all_fail_and_get_no_item, .min_ranks = 2)
{
    for (int odd = 0; odd < faro_size(ctx); odd++) {
        uint64_t count = 0;
        faro_aggregator_t *aggregator;
        ASSERT_OK(faro_aggregator_create(ctx, 0, faro_rank(ctx) == odd ? 4 : 8, count_items, &count,
                                         NULL, &aggregator));
        /* Every other time, nobody pushes. */
        const int peer = faro_rank(ctx) == odd ? (odd + 1) % faro_size(ctx) : odd;
        const faro_status_t pushed =
            faro_aggregator_push(aggregator, &(uint64_t){1}, &peer, (size_t)odd % 2);
        ASSERT(pushed == FARO_OK || pushed == FARO_ERR_MISMATCH);
        ASSERT_FAILS(FARO_ERR_MISMATCH, faro_aggregator_end_round(aggregator, NULL), "4-byte items",
                     "8-byte items");
        ck_assert_uint_eq(count, 0);
        expect_to_stay_failed(aggregator, FARO_ERR_MISMATCH, "ranks disagree");
    }
}

RANK_TEST_AS(an_aggregator_and_a_shuffler_with_one_id_disagree, .ranks = "2")
{
    if (faro_rank(ctx) == 0) {
        const traffic_plan_t plan = traffic_random_plan(0);
        ASSERT_FAILS(FARO_ERR_MISMATCH, traffic_complete(ctx, &plan, 1), "an aggregator of");
        return;
    }
    faro_shuffler_t *shuffler;
    ASSERT_OK(faro_shuffler_create(ctx, 0, 2, NULL, &shuffler));
    ASSERT_FAILS(FARO_ERR_MISMATCH, faro_shuffler_wait(shuffler, FARO_FOREVER), "an aggregator of");
    ASSERT_OK(faro_shuffler_destroy(shuffler));
}

RANK_TEST_AS(a_shuffler_with_the_id_of_a_cancelled_aggregator_gets_a_public_status, .ranks = "2",
             .engines = "self")
{
    if (faro_rank(ctx) == 0) {
        faro_aggregator_t *aggregator;
        ASSERT_OK(faro_aggregator_create(ctx, 0, 1, count_items, NULL, NULL, &aggregator));
        ASSERT_OK(faro_aggregator_destroy(aggregator));
    }
    ASSERT_OK(faro_barrier(ctx));
    if (faro_rank(ctx) == 1) {
        faro_shuffler_t *shuffler;
        ASSERT_OK(faro_shuffler_create(ctx, 0, 2, NULL, &shuffler));
        const faro_status_t status = faro_shuffler_wait(shuffler, FARO_FOREVER);
        ASSERT_MSG(status == FARO_ERR_CANCELLED || status == FARO_ERR_MISMATCH, "it gave %d",
                   (int)status);
        ASSERT_CONTAINS(faro_error_message(), "aggregator");
        ASSERT_OK(faro_shuffler_destroy(shuffler));
    }
}

RANK_TEST_AS(a_rank_that_destroys_early_cancels_the_next_round_and_not_its_last, .min_ranks = 2)
{
    for (uint64_t salt = 0; salt < 8; salt++) {
        const traffic_plan_t plan = traffic_random_plan(salt);
        traffic_t traffic;
        ASSERT_OK(traffic_create(ctx, 0, &plan, &traffic));
        ASSERT_OK(traffic_run(&traffic, (int)salt % 4));
        if (faro_rank(ctx) != (int)salt % faro_size(ctx)) {
            ASSERT_FAILS(FARO_ERR_CANCELLED, traffic_run(&traffic, 1), "destroyed");
        }
        ASSERT_OK(faro_aggregator_destroy(traffic.aggregator));
    }
}

RANK_TEST_AS(finalize_frees_an_aggregator_whose_rounds_have_ended, .finalizes = true)
{
    traffic_t traffic;
    ASSERT_OK(traffic_create(
        ctx, 0, &(traffic_plan_t){.item_size = 8, .max_items = 9, .max_push = 9}, &traffic));
    ASSERT_OK(traffic_run(&traffic, 4));
    ASSERT_OK(faro_finalize(ctx));
}

RANK_TEST_AS(finalize_cancels_a_round_that_has_items_and_says_so, .ranks = "1 3", .finalizes = true)
{
    uint64_t count = 0;
    faro_aggregator_t *aggregator;
    ASSERT_OK(faro_aggregator_create(ctx, 0, 1, count_items, &count, NULL, &aggregator));
    if (faro_rank(ctx) == 0) {
        ASSERT_OK(faro_aggregator_push(aggregator, "x", &(int){0}, 1));
        ASSERT_FAILS(FARO_ERR_CANCELLED, faro_finalize(ctx), "cancelled 1 unfinished");
        return;
    }
    ASSERT_FAILS(FARO_ERR_CANCELLED, faro_aggregator_end_round(aggregator, NULL), "rank 0",
                 "faro_finalize");
    ASSERT_OK(faro_finalize(ctx));
}

RANK_TEST_AS(a_rank_that_finalizes_without_the_aggregator_fails_it, .ranks = "5", .finalizes = true)
{
    if (faro_rank(ctx) != 3) {
        const traffic_plan_t plan = traffic_random_plan(0);
        ASSERT_FAILS(FARO_ERR_CANCELLED, traffic_complete(ctx, &plan, 1), "rank 3",
                     "faro_finalize");
    }
    ASSERT_OK(faro_finalize(ctx));
}

RANK_TEST_AS(a_spill_dir_that_is_no_folder_fails_every_rank, .ranks = "2",
             SETTINGS({"spill_dir", "/dev/null/spill"}))
{
    const traffic_plan_t plan = traffic_random_plan(0);
    ASSERT_FAILS(FARO_ERR_SYSTEM, traffic_complete(ctx, &plan, 1), "/dev/null/spill");
}

/* The rounds go on until something fails, and each that succeeds is checked. */
static void run_until_harmed(faro_context_t *ctx, void *salt)
{
    traffic_plan_t plan = traffic_random_plan(*(const uint64_t *)salt);
    plan.echo = 0;
    const faro_status_t status = traffic_complete(ctx, &plan, INT32_MAX);
    ASSERT_MSG(test_is_harm(status), "it gave \"%s\": %s", faro_status_string(status),
               faro_error_message());
    const faro_status_t last = faro_finalize(ctx);
    ASSERT(last == FARO_OK || test_is_harm(last));
}

JOB_TEST_AS(failed_and_damaged_packets_fail_every_rank_and_give_no_wrong_item, .engines = "self",
            .ranks = "2 4")
{
    const char *const harms[] = {"comm_chaos_fail", "comm_chaos_corrupt_header",
                                 "comm_chaos_corrupt_data"};
    for (uint64_t salt = 0; salt < 12; salt++) {
        char seed[32];
        (void)snprintf(seed, sizeof seed, "%u", (unsigned)(test_seed() + salt));
        test_run_finalizing_chaos(SETTING_LIST({harms[salt % 3], "5"}, {"comm_chaos_seed", seed},
                                               {"comm_chaos_after", "60"},
                                               {"comm_chaos_delay", "50"}, {"mpe", "tag"},
                                               {"checksum", "1"}),
                                  run_until_harmed, &salt);
    }
}

enum { LARGE_ITEM = 3000 };

static void send_between_hosts(faro_context_t *ctx, void *arg)
{
    (void)arg;
    static const char item[LARGE_ITEM];
    const faro_host_map_t *hosts = faro_host_map(ctx);
    if (hosts->host_of[1] == hosts->host_of[2]) {
        SKIP("ranks 1 and 2 are on one host");
    }
    uint64_t count = 0;
    faro_aggregator_t *aggregator;
    ASSERT_OK(faro_aggregator_create(ctx, 0, sizeof item, count_items, &count, NULL, &aggregator));
    faro_status_t status =
        faro_rank(ctx) == 2 ? faro_aggregator_push(aggregator, item, (const int[]){1}, 1) : FARO_OK;
    status = status == FARO_OK ? faro_aggregator_end_round(aggregator, NULL) : status;
    ASSERT_FAILS(FARO_ERR_CORRUPT, status, "a chunk from rank 2 was damaged");
    ck_assert_uint_eq(count, 0);
    ASSERT_OK(faro_aggregator_destroy(aggregator));
}

/* test_two_hosts.sh runs it with ranks 0 and 1 on one host, and 2 and 3 on another. */
JOB_TEST_AS(by_default_an_item_that_is_damaged_between_hosts_fails_every_rank, .engines = "ucx",
            .ranks = "4")
{
    test_run_chaos(SETTING_LIST({"comm_chaos_corrupt_data", "1000"}, {"comm_chaos_rank", "2"},
                                {"comm_chaos_min_data", "3000"}),
                   send_between_hosts, NULL);
}

/* Rank 1 sends one packet that cuts it off, once its rounds no longer touch the engine. */
static void lose_a_rank(faro_context_t *ctx, void *arg)
{
    (void)arg;
    traffic_t traffic;
    ASSERT_OK(traffic_create(
        ctx, 0, &(traffic_plan_t){.item_size = 8, .max_items = 20, .max_push = 20}, &traffic));
    faro_status_t status = traffic_run(&traffic, 20);
    if (faro_rank(ctx) == 1) {
        static const char fatal[3000];
        comm_engine_t *engine = faro_comm_engine(ctx);
        ASSERT_OK(status);
        ASSERT_OK(engine->send(engine, 0, 0, NULL, 0, fatal, sizeof fatal, NULL, NULL));
        traffic.is_in_call = true;
        while ((status = faro_aggregator_push(traffic.aggregator, NULL, NULL, 0)) == FARO_OK) {
            test_sleep_ms(1);
        }
    } else if (status == FARO_OK) {
        status = traffic_run(&traffic, 1);
    }
    ASSERT_MSG(status == FARO_ERR_PEER_LOST || status == FARO_ERR_CORRUPT, "it gave \"%s\": %s",
               faro_status_string(status), faro_error_message());
    ASSERT(test_is_harm(faro_finalize(ctx)));
}

JOB_TEST_AS(a_lost_peer_fails_ranks_that_wait_for_it_in_shared_memory, .engines = "self",
            .ranks = "2 5")
{
    test_run_finalizing_chaos(SETTING_LIST({"comm_chaos_corrupt_header", "1000"},
                                           {"comm_chaos_rank", "1"},
                                           {"comm_chaos_min_data", "3000"}, {"mpe", "shm,tag"}),
                              lose_a_rank, NULL);
}
