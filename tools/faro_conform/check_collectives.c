/* The promises of barrier, allreduce and allgather. */
#include "probe.h"

#include <string.h>

enum { ELEMENTS = 300, AT_ONCE = 8 };

static void on_question(probe_t *probe, const faro_am_t *message, void *arg)
{
    const operation_t *barrier = arg;

    if (probe->rank != probe->size - 1) {
        expect(probe, barrier->completions == 0, "a barrier ended before rank %d had entered it",
               message->source);
        tell(probe, message->source, NULL, 0);
    }
}

/* Before the last rank enters, it has each of the others confirm that it is still waiting. */
static void barrier_waits_for_all(probe_t *probe)
{
    operation_t *barrier = operation(probe, NULL, NULL);
    const atomic_size_t *arrivals = listen_for(probe, on_question, barrier);

    if (probe->rank == probe->size - 1) {
        linger(probe);
        for (int peer = 0; peer < probe->rank; peer++) {
            tell(probe, peer, NULL, 0);
        }
        await(probe, "answers", arrivals, (size_t)probe->rank);
    }
    must(probe, probe->engine->barrier(probe->engine, on_done, barrier), "barrier");
    await_done(barrier, "a barrier");
}

/* Small enough for every scalar, and for exact sums in a float. */
static int64_t contribution(int rank, size_t element)
{
    return (int64_t)(((size_t)rank * 37 + element * 11) % 101);
}

static int64_t combine(faro_reduce_op_t op, int64_t a, int64_t b)
{
    switch (op) {
    case FARO_REDUCE_MIN:
        return a < b ? a : b;
    case FARO_REDUCE_MAX:
        return a > b ? a : b;
    case FARO_REDUCE_BAND:
        return a & b;
    case FARO_REDUCE_BOR:
        return a | b;
    case FARO_REDUCE_BXOR:
        return a ^ b;
    default:
        return a + b;
    }
}

static void store(void *array, size_t i, faro_scalar_t scalar, int64_t value)
{
    switch (scalar) {
    case FARO_FLOAT:
        ((float *)array)[i] = (float)value;
        break;
    case FARO_DOUBLE:
        ((double *)array)[i] = (double)value;
        break;
    case FARO_INT64:
    case FARO_UINT64:
        ((int64_t *)array)[i] = value;
        break;
    case FARO_INT32:
    case FARO_UINT32:
        ((uint32_t *)array)[i] = (uint32_t)value;
        break;
    case FARO_INT16:
    case FARO_UINT16:
        ((uint16_t *)array)[i] = (uint16_t)value;
        break;
    default:
        ((uint8_t *)array)[i] = (uint8_t)value;
    }
}

static void reduce_one_way(probe_t *probe, faro_scalar_t scalar, faro_reduce_op_t op)
{
    size_t size = ELEMENTS * sizeof(int64_t);
    void *values = scratch(probe, size);
    void *wanted = scratch(probe, size);

    for (size_t i = 0; i < ELEMENTS; i++) {
        int64_t result = contribution(0, i);
        for (int rank = 1; rank < probe->size; rank++) {
            result = combine(op, result, contribution(rank, i));
        }
        store(values, i, scalar, contribution(probe->rank, i));
        store(wanted, i, scalar, result);
    }
    awaiting(probe, "an allreduce", NULL, 0);
    must(probe, faro_comm_allreduce(probe->engine, values, values, ELEMENTS, scalar, op),
         "allreduce");
    expect(probe, memcmp(values, wanted, size) == 0, "operation %d on scalar %d is wrong", op,
           scalar);
}

static void allreduce_computes(probe_t *probe)
{
    static const faro_reduce_op_t ops[] = {FARO_REDUCE_SUM,  FARO_REDUCE_MIN, FARO_REDUCE_MAX,
                                           FARO_REDUCE_BAND, FARO_REDUCE_BOR, FARO_REDUCE_BXOR};
    double value = 0;

    for (faro_scalar_t scalar = FARO_INT8; scalar <= FARO_DOUBLE; scalar++) {
        for (size_t i = 0; i < COUNT_OF(ops); i++) {
            if (scalar < FARO_FLOAT || ops[i] < FARO_REDUCE_BAND) {
                reduce_one_way(probe, scalar, ops[i]);
            }
        }
    }
    expect_refusal(
        probe, faro_comm_allreduce(probe->engine, &value, &value, 1, FARO_DOUBLE, FARO_REDUCE_BOR),
        "a bitwise operation on doubles");
}

static void ties_go_to_the_lowest(probe_t *probe)
{
    /* Locations run against the ranks, and all but rank 0 tie. */
    int64_t location = probe->size - probe->rank;
    faro_int64_loc_t least = {probe->rank == 0 ? 5 : -7, location};
    faro_double_loc_t most = {probe->rank == 0 ? -1.0 : 2.5, location};

    awaiting(probe, "an allreduce", NULL, 0);
    must(probe,
         faro_comm_allreduce(probe->engine, &least, &least, 1, FARO_INT64, FARO_REDUCE_MINLOC),
         "minloc");
    must(probe,
         faro_comm_allreduce(probe->engine, &most, &most, 1, FARO_DOUBLE, FARO_REDUCE_MAXLOC),
         "maxloc");
    expect(probe, least.value == -7 && least.location == 1, "minloc is wrong");
    expect(probe, most.value == 2.5 && most.location == 1, "maxloc is wrong");
}

static void same_bits_everywhere(probe_t *probe)
{
    double sums[ELEMENTS];
    faro_gathered_t *all;

    /* Terms of such different sizes that the order of adding them shows. */
    for (size_t i = 0; i < ELEMENTS; i++) {
        int64_t term = contribution(probe->rank, i);
        sums[i] = (double)(INT64_C(1) << term % 60) / (double)(term + 3);
    }
    awaiting(probe, "an allreduce and an allgather", NULL, 0);
    must(probe,
         faro_comm_allreduce(probe->engine, sums, sums, ELEMENTS, FARO_DOUBLE, FARO_REDUCE_SUM),
         "allreduce");
    must(probe, faro_comm_allgather(probe->engine, sums, sizeof sums, &all), "allgather");
    const char *bits = all->data;
    expect(probe, memcmp(bits, bits + all->offsets[probe->rank], sizeof sums) == 0,
           "this rank's sums differ from those of rank 0");
    faro_gathered_free(all);
}

static size_t share_of(int rank, size_t round)
{
    static const size_t sizes[] = {0, 1, 13, 9 * KIB, 0, 70 * KIB, 256};
    return sizes[((size_t)rank + round) % COUNT_OF(sizes)];
}

static void expect_shares(probe_t *probe, faro_gathered_t *all, size_t round)
{
    for (int rank = 0; rank < probe->size; rank++) {
        size_t size = all->offsets[rank + 1] - all->offsets[rank];
        if (expect(probe, size == share_of(rank, round), "rank %d gave %zu bytes, not %zu", rank,
                   share_of(rank, round), size)) {
            expect_filled(probe, (const char *)all->data + all->offsets[rank], size,
                          (uint64_t)rank + round, 0, "a rank's share of an allgather");
        }
    }
    faro_gathered_free(all);
}

/* Starts one, and wipes its input. */
static void start_allgather(probe_t *probe, size_t round, faro_gathered_t **all, operation_t *op)
{
    size_t size = share_of(probe->rank, round);
    void *share = filled(probe, size, (uint64_t)probe->rank + round);

    must(probe, probe->engine->allgather(probe->engine, share, size, all, on_done, op),
         "allgather");
    memset(share, 0, size);
}

static void allgather_any_sizes(probe_t *probe)
{
    for (size_t round = 0; round < AT_ONCE; round++) {
        operation_t *op = operation(probe, NULL, NULL);
        faro_gathered_t *all;
        start_allgather(probe, round, &all, op);
        await_done(op, "an allgather");
        expect_shares(probe, all, round);
    }
}

static void several_at_once(probe_t *probe)
{
    comm_engine_t *engine = probe->engine;
    operation_t *ops[AT_ONCE][3];
    faro_gathered_t *all[AT_ONCE];
    int64_t sums[AT_ONCE];
    int64_t term;

    for (size_t round = 0; round < AT_ONCE; round++) {
        for (size_t i = 0; i < COUNT_OF(ops[round]); i++) {
            ops[round][i] = operation(probe, NULL, NULL);
        }
        term = (int64_t)round;
        must(probe,
             engine->allreduce(engine, &term, &sums[round], 1, FARO_INT64, FARO_REDUCE_SUM, on_done,
                               ops[round][0]),
             "allreduce");
        must(probe, engine->barrier(engine, on_done, ops[round][1]), "barrier");
        start_allgather(probe, round, &all[round], ops[round][2]);
    }
    for (size_t round = 0; round < AT_ONCE; round++) {
        for (size_t i = 0; i < COUNT_OF(ops[round]); i++) {
            await_done(ops[round][i], "one of several collectives");
        }
        expect(probe, sums[round] == (int64_t)round * probe->size, "a sum is wrong");
        expect_shares(probe, all[round], round);
    }
}

const promise_t collective_promises[] = {
    {"collectives", "a barrier waits for every rank", barrier_waits_for_all, 2},
    {"collectives", "allreduce computes each operation on each scalar", allreduce_computes, 1},
    {"collectives", "minloc and maxloc give ties to the lowest location", ties_go_to_the_lowest, 2},
    {"collectives", "allreduce gives every rank the same bits", same_bits_everywhere, 2},
    {"collectives", "allgather takes any size from each rank", allgather_any_sizes, 1},
    {"collectives", "several may be under way, and their inputs are copied", several_at_once, 1},
    {0},
};
