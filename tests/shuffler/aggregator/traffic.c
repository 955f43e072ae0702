/* Making an aggregator's traffic, and checking it. */
#include "tests/shuffler/aggregator/traffic.h"

#include <stdlib.h>

traffic_plan_t traffic_random_plan(uint64_t salt)
{
    static const size_t sizes[] = {8, 4, 1, 8, 12, 16, 24, 32, 7, 100, 8, 1001};
    test_random_t random = test_random(salt);
    const size_t item_size = sizes[salt % FARO_ARRAY_SIZE(sizes)];
    return (traffic_plan_t){.item_size = item_size,
                            .max_items = 1 + test_random_below(&random, 40000 / (item_size + 8)),
                            .max_push = (size_t)1 << test_random_below(&random, 12),
                            .max_block_size = 1 + test_random_below(&random, 3000),
                            .echo = test_random_below(&random, 4),
                            .salt = salt};
}

static uint8_t byte_of(uint64_t round, int source, int rank, size_t place, size_t at)
{
    const uint64_t item = round << 56 ^ (uint64_t)source << 48 ^ (uint64_t)rank << 40 ^ place;
    return (uint8_t)((item ^ item >> 29 ^ at << 24) * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

static void make_item(const traffic_t *traffic, uint64_t round, int rank, size_t place,
                      uint8_t *item)
{
    const int source = faro_rank(traffic->ctx);
    for (size_t at = 0; at < traffic->plan.item_size; at++) {
        item[at] = byte_of(round, source, rank, place, at);
    }
}

static faro_status_t answer(traffic_t *traffic, int source, size_t place)
{
    uint8_t *item = malloc(faro_max(traffic->plan.item_size, 1));
    ASSERT(item != NULL);
    make_item(traffic, traffic->round + 1, source, place, item);
    traffic->is_in_call = false; /* so that a delivery inside this push fails the test */
    const faro_status_t status = faro_aggregator_push(traffic->aggregator, item, &source, 1);
    traffic->is_in_call = true;
    free(item);
    return status;
}

static faro_status_t on_items(int source, const void *items, size_t count, void *arg)
{
    traffic_t *traffic = arg;
    const traffic_plan_t *plan = &traffic->plan;
    const int rank = faro_rank(traffic->ctx);
    ASSERT(traffic->is_in_call && count > 0 && (uintptr_t)items % 16 == 0);
    if (traffic->refusal != FARO_OK) {
        return faro_fail(traffic->refusal, "it has had enough");
    }
    faro_status_t status = FARO_OK;
    for (const uint8_t *item = items; count > 0 && status == FARO_OK; count--) {
        const size_t place = traffic->received[source]++;
        for (size_t at = 0; at < plan->item_size; at++) {
            ASSERT_MSG(*item++ == byte_of(traffic->round, source, rank, place, at),
                       "item %zu from rank %d in round %ju is wrong", place, source,
                       (uintmax_t)traffic->round);
        }
        if (plan->echo > 0 && (place + 1) % plan->echo == 0) {
            status = answer(traffic, source, place / plan->echo);
        }
    }
    return status;
}

static void plan_round(traffic_t *traffic)
{
    test_random_t random = test_random(traffic->plan.salt << 20 ^ traffic->round);
    for (int source = 0; source < faro_size(traffic->ctx); source++) {
        traffic->received[source] = 0;
        for (int rank = 0; rank < faro_size(traffic->ctx); rank++) {
            traffic->planned[source][rank] =
                test_random_below(&random, 4) > 0
                    ? test_random_below(&random, traffic->plan.max_items + 1)
                    : 0;
        }
    }
}

faro_status_t traffic_create(faro_context_t *ctx, uint32_t id, const traffic_plan_t *plan,
                             traffic_t *traffic)
{
    ASSERT(faro_size(ctx) <= TRAFFIC_MAX_RANKS);
    *traffic = (traffic_t){.ctx = ctx,
                           .plan = *plan,
                           .random = test_random(plan->salt * 64 + (uint64_t)faro_rank(ctx))};
    plan_round(traffic);
    faro_aggregator_options_t options = FARO_AGGREGATOR_OPTIONS_INIT;
    options.max_block_size = plan->max_block_size;
    return faro_aggregator_create(ctx, id, plan->item_size, on_items, traffic, &options,
                                  &traffic->aggregator);
}

faro_status_t traffic_push(traffic_t *traffic)
{
    const traffic_plan_t *plan = &traffic->plan;
    const int own = faro_rank(traffic->ctx);
    const int size = faro_size(traffic->ctx);
    size_t sent[TRAFFIC_MAX_RANKS] = {0};
    size_t left = 0;
    for (int rank = 0; rank < size; rank++) {
        left += traffic->planned[own][rank];
    }
    uint8_t *items = malloc(plan->max_push * plan->item_size);
    int *ranks = malloc(plan->max_push * sizeof *ranks);
    ASSERT(items != NULL && ranks != NULL);

    faro_status_t status = FARO_OK;
    for (size_t count; left > 0 && status == FARO_OK; left -= count) {
        count = faro_min(left, test_random_below(&traffic->random, plan->max_push + 1));
        for (size_t i = 0; i < count; i++) {
            int rank = (int)test_random_below(&traffic->random, (size_t)size);
            while (sent[rank] == traffic->planned[own][rank]) {
                rank = (rank + 1) % size;
            }
            ranks[i] = rank;
            make_item(traffic, traffic->round, rank, traffic->echoes[own][rank] + sent[rank]++,
                      items + i * plan->item_size);
        }
        traffic->is_in_call = true;
        status = faro_aggregator_push(traffic->aggregator, items, ranks, count);
        traffic->is_in_call = false;
    }
    free(items);
    free(ranks);
    return status;
}

faro_status_t traffic_end_round(traffic_t *traffic)
{
    uint64_t total = 0;
    traffic->is_in_call = true;
    const faro_status_t status = faro_aggregator_end_round(traffic->aggregator, &total);
    traffic->is_in_call = false;
    if (status != FARO_OK) {
        return status;
    }
    const int size = faro_size(traffic->ctx);
    uint64_t expected = 0;
    for (int source = 0; source < size; source++) {
        for (int rank = 0; rank < size; rank++) {
            traffic->planned[source][rank] += traffic->echoes[source][rank];
            expected += traffic->planned[source][rank];
        }
        ck_assert_uint_eq(traffic->received[source],
                          traffic->planned[source][faro_rank(traffic->ctx)]);
    }
    ck_assert_uint_eq(total, expected);
    for (int source = 0; source < size && traffic->plan.echo > 0; source++) {
        for (int rank = 0; rank < size; rank++) {
            traffic->echoes[rank][source] = traffic->planned[source][rank] / traffic->plan.echo;
        }
    }
    traffic->round++;
    plan_round(traffic);
    return FARO_OK;
}

faro_status_t traffic_run(traffic_t *traffic, int rounds)
{
    faro_status_t status = FARO_OK;
    for (int round = 0; round < rounds && status == FARO_OK; round++) {
        status = traffic_push(traffic);
        status = status == FARO_OK ? traffic_end_round(traffic) : status;
    }
    return status;
}

faro_status_t traffic_complete(faro_context_t *ctx, const traffic_plan_t *plan, int rounds)
{
    test_note("with salt %ju", (uintmax_t)plan->salt);
    traffic_t traffic;
    faro_status_t status = traffic_create(ctx, 0, plan, &traffic);
    if (status == FARO_OK) {
        status = traffic_run(&traffic, rounds);
        ASSERT_OK(faro_aggregator_destroy(traffic.aggregator));
    }
    return status;
}

faro_status_t count_items(int source, const void *items, size_t count, void *arg)
{
    (void)source;
    (void)items;
    *(uint64_t *)arg += count;
    return FARO_OK;
}
