/*
 * Random shuffles over comm/chaos match the serial model within the memory limit, or fail cleanly.
 * Each round has a few plain shuffles, which may be cancelled, and then a crowd.
 *
 * Each test runs $FARO_TEST_ROUNDS rounds at each rank count. A failure prints the seed and its
 * round, and FARO_TEST_FIRST_ROUND starts there.
 */
#include "tests/mca/comm/chaos/run.h"
#include "tests/shuffler/crowd.h"

#include <stdio.h>

enum { MAX_SETTINGS = 16, MAX_SHUFFLES = 3 };

#define OVERSHOOT (2 * FARO_MIB)

typedef struct shuffle {
    workload_t workload;
    /* The rank that gives up, or -1, and how many messages it inserts first. */
    int quitter;
    uint32_t quits_after;
    /* The rank that spills all that it can before it finishes. */
    int spiller;
} shuffle_t;

/* Everything about a round, which every process draws alike. */
typedef struct round {
    test_random_t random;
    faro_setting_t settings[MAX_SETTINGS + 1];
    char values[MAX_SETTINGS][24];
    size_t num_settings;
    shuffle_t shuffles[MAX_SHUFFLES];
    size_t num_shuffles;
    size_t limit;
    crowd_t crowd;
    bool harmed;
} round_t;

static size_t below(round_t *round, size_t bound)
{
    return test_random_below(&round->random, bound);
}

/* From 2^low to 2^(high + 1), with every magnitude as likely as another. */
static size_t magnitude(round_t *round, unsigned low, unsigned high)
{
    const size_t power = (size_t)1 << (low + below(round, high - low + 1));
    return power + below(round, power);
}

static void set(round_t *round, const char *name, size_t value)
{
    ASSERT(round->num_settings < MAX_SETTINGS);
    char *text = round->values[round->num_settings];
    snprintf(text, sizeof round->values[0], "%zu", value);
    round->settings[round->num_settings++] = (faro_setting_t){name, text};
}

static bool rarely_large(const workload_t *workload, plan_t *plan)
{
    (void)workload;
    plan->payload_size >>= plan->key % 16;
    plan->partition = plan->key % 3 == 0 ? 0 : plan->partition;
    return true;
}

static shuffle_t draw_shuffle(round_t *round, uint32_t id, size_t limit)
{
    const size_t ranks = test_env_number("FARO_TEST_RANKS", 1);
    shuffle_t shuffle = {.workload.id = id, .quitter = -1};
    workload_t *workload = &shuffle.workload;
    workload->salt = below(round, UINT32_MAX);
    workload->partitions = (uint32_t)magnitude(round, 0, 14);
    workload->owner = below(round, 2) ? faro_owner_contiguous : NULL;
    workload->writers = (uint32_t)below(round, 4);
    workload->shape = below(round, 2) ? rarely_large : NULL;
    workload->max_metadata = magnitude(round, 0, 8) - 1;
    workload->max_payload = faro_min(magnitude(round, 0, 16) - 1, limit / 32);
    workload->messages =
        (uint32_t)faro_min(magnitude(round, 0, 9) - 1, FARO_MIB / (workload->max_payload + 1));

    shuffle.spiller = (int)below(round, 2 * ranks);
    if (below(round, 6) == 0) {
        shuffle.quitter = (int)below(round, ranks);
        shuffle.quits_after = (uint32_t)below(round, workload->messages + 1);
    }
    return shuffle;
}

/* Up to a few times the limit on each rank. */
static crowd_t draw_crowd(round_t *round)
{
    static const faro_owner_fn owners[] = {NULL, NULL, faro_owner_contiguous, faro_owner_all,
                                           crowd_owner_mixed};
    crowd_t crowd = {.workload.id = MAX_SHUFFLES};
    workload_t *workload = &crowd.workload;
    crowd.is_streaming = below(round, 3) == 0;
    crowd.shufflers = (uint32_t)magnitude(round, 0, below(round, 2) ? 0 : 4);
    crowd.is_short_lived = below(round, 8) == 0;
    crowd.threads = below(round, 4) == 0 ? (uint32_t)magnitude(round, 0, 2) : 0;
    crowd.turn = (uint32_t)magnitude(round, 0, 9);
    crowd.flush_every = below(round, 2) ? (uint32_t)magnitude(round, 0, 8) : 0;
    crowd.keep_every = below(round, 2) ? (uint32_t)magnitude(round, 0, 8) : 0;
    crowd.is_untidy = below(round, 2);
    crowd.is_backwards = below(round, 4) == 0;
    workload->salt = below(round, UINT32_MAX);
    workload->owner = owners[below(round, FARO_ARRAY_SIZE(owners))];
    workload->partitions = (uint32_t)magnitude(round, 0, crowd.is_streaming ? 9 : 12);
    workload->writers =
        (uint32_t)magnitude(round, 0, crowd.is_streaming || crowd.is_short_lived ? 3 : 7);
    workload->shape = below(round, 3) == 0 ? rarely_large : NULL;
    workload->max_payload = faro_min(magnitude(round, 3, 14), round->limit / 64);
    const size_t total = faro_min(magnitude(round, 18, 21) / workload->max_payload, 6000);
    workload->messages = (uint32_t)(total / crowd.shufflers / workload->writers + 1);
    return crowd;
}

static void draw_weather(round_t *round)
{
    const size_t limit = magnitude(round, 18, 23);
    round->limit = limit;
    set(round, "memory_limit", limit);
    set(round, "progress_thread", below(round, 2));
    set(round, "checksum", below(round, 2));
    set(round, "shuffler_block_size", magnitude(round, 9, 17));
    set(round, "mpe_base_credits", magnitude(round, 0, 3));
    set(round, "mpe_tag_eager_size", magnitude(round, 6, 15));
    set(round, "comm_chaos_seed", below(round, UINT32_MAX));
    set(round, "comm_chaos_delay", below(round, 3) * 300);
    set(round, "comm_chaos_again", below(round, 3) * 150);
    set(round, "comm_chaos_max_packet", below(round, 2) ? magnitude(round, 10, 15) : 0);

    round->num_shuffles = 1 + below(round, MAX_SHUFFLES);
    for (uint32_t id = 0; id < round->num_shuffles; id++) {
        round->shuffles[id] = draw_shuffle(round, id, limit);
    }
    round->crowd = draw_crowd(round);
}

static void draw_harm(round_t *round)
{
    static const char *const harms[] = {"comm_chaos_fail", "comm_chaos_corrupt_header",
                                        "comm_chaos_corrupt_data"};
    round->harmed = true;
    set(round, "checksum", 1);
    set(round, harms[below(round, FARO_ARRAY_SIZE(harms))], magnitude(round, 3, 7));
    set(round, "comm_chaos_rank", below(round, test_env_number("FARO_TEST_RANKS", 1)));
    /* Under a launcher faro_init sends packets too, and it is to succeed. */
    set(round, "comm_chaos_after", below(round, 30) + (test_launched() ? 12 : 0));
}

/* Inserts this rank's part. A quitter then cancels, by either of the two ways. */
static faro_status_t feed(faro_context_t *ctx, const shuffle_t *shuffle, faro_shuffler_t **shuffler)
{
    const bool quits = shuffle->quitter == faro_rank(ctx);
    workload_t part = shuffle->workload;
    part.messages = quits ? shuffle->quits_after : part.messages;

    faro_status_t status = workload_insert(ctx, &part, *shuffler);
    if (status == FARO_OK && shuffle->spiller == faro_rank(ctx)) {
        status = faro_shuffler_spill(*shuffler, SIZE_MAX, NULL);
    }
    if (status != FARO_OK) {
        return status;
    }
    if (!quits) {
        return faro_shuffler_insert_finished(*shuffler);
    }
    if (shuffle->quits_after % 2 == 0) {
        return faro_shuffler_shutdown(*shuffler, NULL);
    }
    ASSERT_OK(faro_shuffler_destroy(*shuffler));
    *shuffler = NULL;
    return faro_fail(FARO_ERR_CANCELLED, "%s gave up", rank_name(faro_rank(ctx)));
}

static void expect_outcome(const round_t *round, const shuffle_t *shuffle, faro_status_t status)
{
    if (round->harmed && test_is_harm(status)) {
        ASSERT_CONTAINS(faro_error_message(), "rank ");
    } else if (shuffle->quitter >= 0) {
        ASSERT_FAILS(FARO_ERR_CANCELLED, status, rank_name(shuffle->quitter));
    } else {
        ASSERT_OK(status);
    }
}

static void play_round(faro_context_t *ctx, void *arg)
{
    const round_t *round = arg;
    faro_shuffler_t *shufflers[MAX_SHUFFLES] = {NULL};
    for (size_t step = 0; step < round->num_shuffles; step++) {
        const size_t i = (step + (size_t)faro_rank(ctx)) % round->num_shuffles;
        const shuffle_t *shuffle = &round->shuffles[i];
        faro_status_t status = workload_try_create(ctx, &shuffle->workload, &shufflers[i]);
        if (status == FARO_OK) {
            status = feed(ctx, shuffle, &shufflers[i]);
        }
        if (status != FARO_OK) {
            expect_outcome(round, shuffle, workload_destroy(shufflers[i], status));
            shufflers[i] = NULL;
        }
    }
    for (size_t i = 0; i < round->num_shuffles; i++) {
        if (shufflers[i] != NULL) {
            faro_status_t status = faro_shuffler_wait(shufflers[i], FARO_FOREVER);
            if (status == FARO_OK) {
                status = workload_verify(ctx, &round->shuffles[i].workload, shufflers[i]);
            }
            expect_outcome(round, &round->shuffles[i], workload_destroy(shufflers[i], status));
        }
    }
    const shuffle_t steady = {.quitter = -1};
    expect_outcome(round, &steady, crowd_run(ctx, &round->crowd));
    /* Small chunks, and the pages of a spill, take their memory whatever the limit. */
    ck_assert_uint_le(faro_memory_peak(faro_buffer_manager(ctx), FARO_MEMORY_HOST),
                      round->limit + OVERSHOOT);
    expect_outcome(round, &steady, faro_finalize(ctx));
}

static void play_rounds(bool harmed, uint64_t usual_rounds)
{
    const uint64_t first = test_env_number("FARO_TEST_FIRST_ROUND", 0);
    const uint64_t rounds = test_env_number("FARO_TEST_ROUNDS", usual_rounds);
    for (uint64_t number = first; number < first + rounds; number++) {
        test_note("FARO_TEST_FIRST_ROUND=%ju", (uintmax_t)number);
        round_t round = {.random = test_random(
                             number << 16 | test_env_number("FARO_TEST_RANKS", 1) << 1 | harmed)};
        draw_weather(&round);
        if (harmed) {
            draw_harm(&round);
        }
        test_run_finalizing_chaos(round.settings, play_round, &round);
    }
}

/* A context costs more under a launcher. */
JOB_TEST(random_shuffles_match_the_model_through_delays_and_cancellations)
{
    play_rounds(false, test_launched() ? 4 : 40);
}

JOB_TEST_AS(random_shuffles_match_the_model_or_fail_cleanly_when_packets_are_harmed, .min_ranks = 2)
{
    play_rounds(true, test_launched() ? 4 : 30);
}
