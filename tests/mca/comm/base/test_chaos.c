/* The base on components with tiny limits, bad manners or failures. */
#include "tests/mca/comm/base/support.h"

#include <stdio.h>
#include <stdlib.h>

static void check_everything(faro_context_t *ctx, void *arg)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    const faro_comm_attributes_t *attributes = engine->attributes(engine);
    ck_assert_str_eq(attributes->component, "comm/chaos");
    ck_assert_uint_eq(attributes->max_message_size, *(const size_t *)arg);
    check_messages_up_to(engine, 1001);
    check_transfers_up_to(engine, 1001);
    check_typed_transfers(engine, 101);
    check_allgather(engine, 101);
}

JOB_TEST_AS(everything_is_split_to_fit_tiny_packets, .ranks = "2 3")
{
    test_run_chaos(SETTING_LIST({"comm_chaos_max_packet", "8"}), check_everything, &(size_t){8});
}

JOB_TEST_AS(one_sided_transfers_are_split_to_fit_a_tiny_limit, .ranks = "2 3")
{
    test_run_chaos(SETTING_LIST({"comm_chaos_max_packet", "64"}, {"comm_chaos_one_sided", "1"},
                                {"comm_chaos_max_transfer", "7"}, {"comm_chaos_again", "100"}),
                   check_everything, &(size_t){64});
}

JOB_TEST_AS(delays_reordering_and_refusals_change_nothing, .ranks = "2 5")
{
    test_run_chaos(SETTING_LIST({"comm_chaos_max_packet", "100"}, {"comm_chaos_delay", "400"},
                                {"comm_chaos_again", "200"}),
                   check_everything, &(size_t){100});
}

typedef struct losses {
    int count;
    char reason[1024]; /* of the first */
} losses_t;

static void note_loss(comm_engine_t *engine, int peer, const char *reason, void *arg)
{
    losses_t *losses = arg;
    char name[32];
    (void)snprintf(name, sizeof name, "rank %d", peer);
    ASSERT(peer != engine->rank(engine));
    ASSERT_CONTAINS(reason, name);
    if (losses->count++ == 0) {
        (void)snprintf(losses->reason, sizeof losses->reason, "%s", reason);
    }
}

enum { FATAL_SIZE = 777 };

/* Rank 1 sends rank 0 the one packet that is harmed. No other rank sees that happen. */
static void check_one_bad_packet(faro_context_t *ctx, void *cause)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    static const char data[FATAL_SIZE];
    losses_t losses = {0};
    ASSERT_OK(engine->watch_peers(engine, note_loss, &losses));
    if (faro_rank(ctx) == 1) {
        (void)engine->send(engine, 0, 0, NULL, 0, data, sizeof data, NULL, NULL);
    } else {
        ASSERT_STATUS(FARO_ERR_PEER_LOST, faro_comm_barrier(engine));
    }
    while (losses.count == 0) {
        (void)engine->wait(engine, 10);
        (void)engine->progress(engine);
    }
    /* With more ranks, the news that one has gone may overtake the reason why. */
    if (faro_size(ctx) == 2) {
        ASSERT_CONTAINS(losses.reason, cause, "rank 0", "rank 1");
        ASSERT(engine->send(engine, 1 - faro_rank(ctx), 0, NULL, 0, NULL, 0, NULL, NULL) < 0);
    }
    losses_t late = {0};
    ASSERT_OK(engine->watch_peers(engine, note_loss, &late));
    ASSERT_FAILS(FARO_ERR_PEER_LOST, faro_comm_barrier(engine), "lost rank");
    ASSERT_FAILS(FARO_ERR_PEER_LOST, engine->finalize(engine), "lost rank");
    ck_assert_int_eq(late.count, losses.count);
    ASSERT_STATUS(FARO_ERR_PEER_LOST, faro_finalize(ctx));
}

/* Not on comm/mpi, which rightly skips MPI_Finalize after a loss: mpirun then fails the job. */
JOB_TEST_AS(a_damaged_header_fails_every_rank, .ranks = "2 4", .alone = true,
            .engines = "self ucx ofi")
{
    test_run_finalizing_chaos(
        SETTING_LIST({"comm_chaos_corrupt_header", "1000"}, {"comm_chaos_min_data", "777"}),
        check_one_bad_packet, (char[]){"damaged packet"});
}

JOB_TEST_AS(a_failed_send_fails_every_rank, .ranks = "2 5", .alone = true,
            .engines = "self ucx ofi")
{
    test_run_finalizing_chaos(
        SETTING_LIST({"comm_chaos_fail", "1000"}, {"comm_chaos_min_data", "777"}),
        check_one_bad_packet, (char[]){"failed a send"});
}

/* Rank 1 leaves the job, and lives on. Only then does rank 0, which has not heard, send to it. */
static void send_to_a_rank_that_has_left(faro_context_t *ctx, void *other_context)
{
    enum { SENDS = 6, SIZE = 1 << 20 };
    comm_engine_t *engine = faro_comm_engine(ctx);
    unsigned char *data = pattern(0, SIZE);
    outcome_t outcome = {0};
    faro_transfer_t put = {.struct_size = sizeof put,
                           .local = register_bytes(engine, data, SIZE),
                           .size = SIZE,
                           .done = note_outcome,
                           .arg = &outcome};
    put.remote = share(engine, put.local, right_of(engine));
    if (faro_rank(ctx) == 0) {
        /* One that arrives, so that what follows is not the first of its kind. */
        ASSERT_OK(engine->put(engine, &put));
        await(engine, &outcome.count, 1);
    }
    ASSERT_OK(faro_comm_barrier(engine));
    ASSERT_OK(faro_barrier(other_context));

    if (faro_rank(ctx) == 1) {
        ASSERT(engine->send(engine, 0, 0, NULL, 0, data, FATAL_SIZE, NULL, NULL) < 0);
        ASSERT_STATUS(FARO_ERR_PEER_LOST, faro_finalize(ctx));
        ASSERT_OK(faro_barrier(other_context));
    } else {
        ASSERT_OK(faro_barrier(other_context));
        ASSERT_OK(engine->put(engine, &put));
        outcome_t sends = {0};
        int accepted = 0;
        for (size_t i = 0; i < SENDS; i++) {
            accepted += engine->send(engine, 1, 0, NULL, 0, data, i % 2 ? 6000 : SIZE, note_outcome,
                                     &sends) == FARO_OK;
        }
        await(engine, &sends.count, accepted);
        await(engine, &outcome.count, 2);
        ASSERT_STATUS(FARO_ERR_PEER_LOST, outcome.status);
        ASSERT_STATUS(FARO_ERR_PEER_LOST, faro_finalize(ctx));
    }
    free(data);
}

/* `body` is given a second context, which stays sound. */
static void run_until_rank_1_leaves(void (*body)(faro_context_t *ctx, void *other_context))
{
    faro_context_t *other = NULL;
    ASSERT_OK(faro_init(NULL, &other));
    test_run_finalizing_chaos(SETTING_LIST({"comm_chaos_fail", "1000"}, {"comm_chaos_rank", "1"},
                                           {"comm_chaos_min_data", "777"}),
                              body, other);
    ASSERT_OK(faro_finalize(other));
}

JOB_TEST_AS(large_sends_to_a_rank_that_has_left_complete, .ranks = "2", .alone = true,
            .engines = "mpi ucx ofi")
{
    run_until_rank_1_leaves(send_to_a_rank_that_has_left);
}

/* Rank 1 says where a message is to land, and leaves. Only then does rank 0 go on with it. */
static void leave_during_a_landing(faro_context_t *ctx, void *other_context)
{
    /* So large that it is mapped by itself, and the next such allocations take its place. */
    enum { SIZE = 33 << 20, POLLS = 100 };
    comm_engine_t *engine = faro_comm_engine(ctx);
    unsigned char *data = pattern(0, SIZE);
    outcome_t outcome = {0};
    if (faro_rank(ctx) == 0) {
        /* One that arrives, so that what follows is not the first of its kind. */
        ASSERT_OK(engine->send(engine, 1, 0, NULL, 0, data, SIZE, note_outcome, &outcome));
        await(engine, &outcome.count, 1);
    }
    ASSERT_OK(faro_comm_barrier(engine));
    ASSERT_OK(faro_barrier(other_context));
    if (faro_rank(ctx) == 0) {
        ASSERT_OK(engine->send(engine, 1, 0, NULL, 0, data, SIZE, note_outcome, &outcome));
        ASSERT_OK(faro_barrier(other_context));
        ASSERT_OK(faro_barrier(other_context));
        await(engine, &outcome.count, 2);
        ASSERT_STATUS(FARO_ERR_PEER_LOST, faro_finalize(ctx));
        ASSERT_OK(faro_barrier(other_context));
    } else {
        ASSERT_OK(faro_barrier(other_context));
        for (int i = 0; i < POLLS; i++) {
            (void)engine->progress(engine);
        }
        ASSERT(engine->send(engine, 0, 0, NULL, 0, data, FATAL_SIZE, NULL, NULL) < 0);
        ASSERT_STATUS(FARO_ERR_PEER_LOST, faro_finalize(ctx));
        unsigned char *fresh[] = {calloc(1, SIZE), calloc(1, SIZE)};
        ASSERT_OK(faro_barrier(other_context));
        ASSERT_OK(faro_barrier(other_context));
        for (size_t i = 0; i < 2; i++) {
            ASSERT(fresh[i] != NULL && memcmp(fresh[i], fresh[i] + 1, SIZE - 1) == 0);
            free(fresh[i]);
        }
    }
    free(data);
}

JOB_TEST_AS(a_rank_that_leaves_keeps_the_memory_that_a_peer_may_yet_write, .ranks = "2",
            .alone = true, .engines = "ucx")
{
    ASSERT(setenv("UCX_RNDV_SCHEME", "put_zcopy", 1) == 0); /* whatever devices this host has */
    run_until_rank_1_leaves(leave_during_a_landing);
}

static void get_a_damaged_answer(faro_context_t *ctx, void *arg)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    char bytes[FATAL_SIZE] = "";
    outcome_t outcome = {0};
    faro_transfer_t transfer = {.struct_size = sizeof transfer,
                                .local = register_bytes(engine, bytes, sizeof bytes),
                                .size = sizeof bytes,
                                .done = note_outcome,
                                .arg = &outcome};
    (void)arg;
    transfer.remote = share(engine, transfer.local, 1);
    if (faro_rank(ctx) == 0) {
        ASSERT_OK(engine->get(engine, &transfer));
        await(engine, &outcome.count, 1);
        ASSERT_STATUS(FARO_ERR_CORRUPT, outcome.status);
        ASSERT_CONTAINS(outcome.message, "lost rank 1 (peer 1 of 1 in its order)", "damaged");
    }
    ASSERT_STATUS(FARO_ERR_PEER_LOST, faro_finalize(ctx));
}

JOB_TEST_AS(a_pending_get_fails_with_the_peer_and_its_place, .ranks = "2", .engines = "self")
{
    test_run_finalizing_chaos(
        SETTING_LIST({"comm_chaos_corrupt_header", "1000"}, {"comm_chaos_min_data", "777"}),
        get_a_damaged_answer, NULL);
}

/* What rank 1 sends with at least FATAL_SIZE bytes is damaged, so rank 0 cannot have a result. */
static void reduce_damaged_data(faro_context_t *ctx, void *arg)
{
    uint64_t values[FATAL_SIZE] = {0};
    (void)arg;
    const faro_status_t status = faro_comm_allreduce(faro_comm_engine(ctx), values, values,
                                                     FATAL_SIZE, FARO_UINT64, FARO_REDUCE_SUM);
    if (faro_rank(ctx) == 0) {
        ASSERT_FAILS(FARO_ERR_PEER_LOST, status, "damaged");
    }
    ASSERT_STATUS(FARO_ERR_PEER_LOST, faro_finalize(ctx));
}

static void gather_damaged_data(faro_context_t *ctx, void *size)
{
    static const char part[2 * FARO_MIB];
    faro_gathered_t *gathered = NULL;
    const faro_status_t status =
        faro_comm_allgather(faro_comm_engine(ctx), part, *(const size_t *)size, &gathered);
    if (faro_rank(ctx) == 0) {
        ASSERT_FAILS(FARO_ERR_PEER_LOST, status, "damaged");
    }
    faro_gathered_free(gathered);
    ASSERT_STATUS(FARO_ERR_PEER_LOST, faro_finalize(ctx));
}

JOB_TEST_AS(a_collective_never_gives_damaged_data, .ranks = "2", .engines = "self")
{
    const faro_setting_t *harm =
        SETTING_LIST({"comm_chaos_corrupt_data", "1000"}, {"comm_chaos_rank", "1"},
                     {"comm_chaos_min_data", "777"});
    test_run_finalizing_chaos(harm, reduce_damaged_data, NULL);
    test_run_finalizing_chaos(harm, gather_damaged_data, &(size_t){FATAL_SIZE});
    test_run_finalizing_chaos(harm, gather_damaged_data, &(size_t){2 * FARO_MIB});
}

/* Whatever fails and when, each send completes once and every rank gets out. */
static void survive_random_failures(faro_context_t *ctx, void *arg)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    static const char data[20000];
    outcome_t outcome = {0};
    int accepted = 0;
    faro_status_t status = FARO_OK;
    (void)arg;
    while (status == FARO_OK) {
        accepted += engine->send(engine, right_of(engine), 0, NULL, 0, data, sizeof data,
                                 note_outcome, &outcome) == FARO_OK;
        status = faro_comm_barrier(engine);
    }
    ASSERT_FAILS(FARO_ERR_PEER_LOST, status, "rank ");
    await(engine, &outcome.count, accepted);
    ASSERT_STATUS(FARO_ERR_PEER_LOST, faro_finalize(ctx));
}

JOB_TEST_AS(random_failures_never_hang_a_rank, .ranks = "2 3 5", .engines = "self")
{
    for (unsigned round = 0; round < 40; round++) {
        char seed[32];
        (void)snprintf(seed, sizeof seed, "%u", (unsigned)test_seed() + round);
        test_note("comm_chaos_seed=%s", seed);
        test_run_finalizing_chaos(
            SETTING_LIST({"comm_chaos_seed", seed}, {"comm_chaos_max_packet", "9000"},
                         {"comm_chaos_delay", "200"}, {"comm_chaos_again", "100"},
                         {"comm_chaos_after", "20"}, {"comm_chaos_fail", "10"},
                         {"comm_chaos_corrupt_header", "10"}),
            survive_random_failures, NULL);
    }
}

static void finalize_at_once(faro_context_t *ctx, void *arg)
{
    (void)arg;
    const faro_status_t status = faro_finalize(ctx);
    if (status != FARO_OK) {
        ASSERT(test_is_harm(status));
        ASSERT_CONTAINS(faro_error_message(), "rank ");
    }
}

/* If the harm comes to the last packet, its receiver fails while the others close in good order. */
static void harm_finalize_after(unsigned spared)
{
    char after[32];
    (void)snprintf(after, sizeof after, "%u", spared);
    test_note("comm_chaos_after=%s", after);
    test_run_finalizing_chaos(SETTING_LIST({"comm_chaos_rank", "0"}, {"comm_chaos_after", after},
                                           {"comm_chaos_corrupt_header", "1000"}),
                              finalize_at_once, NULL);
}

/* More than a rank sends in faro_init and faro_finalize together. */
enum { PACKETS_OF_A_CONTEXT = 14 };

JOB_TEST_AS(a_new_context_works_whichever_packet_of_finalize_was_harmed, .ranks = "3",
            .engines = "self ucx ofi")
{
    for (unsigned spared = 0; spared < PACKETS_OF_A_CONTEXT; spared++) {
        harm_finalize_after(spared);
        test_run_chaos(SETTING_LIST({"comm_chaos_max_packet", "100"}), check_everything,
                       &(size_t){100});
    }
}

static void end_older_contexts(void)
{
    for (unsigned spared = 0; spared < PACKETS_OF_A_CONTEXT; spared++) {
        faro_context_t *older;
        ASSERT_OK(faro_init(NULL, &older));
        harm_finalize_after(spared);
        ASSERT_OK(faro_finalize(older));
    }
}

JOB_TEST_AS(an_older_context_ends_well_whichever_packet_of_finalize_was_harmed, .ranks = "3",
            .engines = "ucx ofi")
{
    end_older_contexts();
}

/* A recent UCX sends no message over TCP without a request. */
JOB_TEST_AS(a_failed_finalize_is_heard_of_over_tcp, .ranks = "3", .engines = "ucx", .alone = true)
{
    ASSERT(setenv("UCX_TLS", "tcp", 1) == 0);
    faro_context_t *anchor;
    ASSERT_OK(faro_init(NULL, &anchor));
    end_older_contexts();
    ASSERT_OK(faro_finalize(anchor));
}
