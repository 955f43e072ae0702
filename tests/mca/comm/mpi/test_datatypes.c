/* Random nested types, made both in Faro and in MPI: Faro must agree with MPI_Pack. */
#include "mca/comm/base/datatype/datatype.h"
#include "tests/mca/comm/datatype/types.h"

#include <faro/adopt_mpi.h>

#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 3000, MAX_DEPTH = 4, MAX_BLOCKS = 4, MAX_COUNT = 3, RANGES = 4, ALIGNMENT = 8 };

/* MPICH 4.0's MPI_Pack divides by zero on some types with empty parts. */
#ifdef MPICH_VERSION
enum { LEAST_COUNT = 1 };
#else
enum { LEAST_COUNT = 0 };
#endif

typedef struct twins {
    faro_datatype_t *faro;
    MPI_Datatype mpi;
    /* Libraries differ on the bounds of types with these parts. */
    bool is_resized;
    bool is_irregular; /* misaligned, empty, or with resized parts among plain ones */
} twins_t;

/* Random arguments for any constructor, in the types of both sides. */
typedef struct arguments {
    int count;
    int lengths[MAX_BLOCKS];
    int steps[MAX_BLOCKS];
    MPI_Aint bytes[MAX_BLOCKS];
    size_t faro_lengths[MAX_BLOCKS];
    ptrdiff_t faro_steps[MAX_BLOCKS];
    bool is_misaligned;
} arguments_t;

static int between(test_random_t *random, int low, int high)
{
    return low + (int)test_random_below(random, (size_t)(high - low) + 1);
}

static arguments_t draw_arguments(test_random_t *random)
{
    arguments_t drawn = {.count =
                             between(random, LEAST_COUNT, 30) ? between(random, 1, MAX_BLOCKS) : 0,
                         .is_misaligned = between(random, 0, 3) == 0};
    for (int i = 0; i < MAX_BLOCKS; i++) {
        drawn.lengths[i] = between(random, LEAST_COUNT, 15) ? between(random, 1, 3) : 0;
        drawn.steps[i] = between(random, -3, 6);
        drawn.bytes[i] = between(random, -4, 12) * ALIGNMENT;
        /* Never by 7: Open MPI takes a stride of -1 byte for the element's extent. */
        drawn.bytes[i] += drawn.is_misaligned ? between(random, 0, 6) : 0;
        drawn.faro_lengths[i] = (size_t)drawn.lengths[i];
        drawn.faro_steps[i] = drawn.steps[i];
    }
    return drawn;
}

static void free_twins(comm_engine_t *engine, twins_t *twins)
{
    CALL(free, twins->faro);
    MPI_Type_free(&twins->mpi);
}

static twins_t draw_scalar(comm_engine_t *engine, test_random_t *random)
{
    const MPI_Datatype scalars[] = {MPI_BYTE,     MPI_INT8_T,  MPI_UINT8_T,  MPI_INT16_T,
                                    MPI_UINT16_T, MPI_INT32_T, MPI_UINT32_T, MPI_INT64_T,
                                    MPI_UINT64_T, MPI_FLOAT,   MPI_DOUBLE};
    const int scalar = between(random, FARO_BYTE, FARO_DOUBLE);
    twins_t twins = {.faro = CALL(scalar, (faro_scalar_t)scalar)};
    MPI_Type_dup(scalars[scalar], &twins.mpi);
    return twins;
}

static twins_t draw_type(comm_engine_t *engine, test_random_t *random, int depth);

static twins_t draw_structure(comm_engine_t *engine, test_random_t *random, int depth)
{
    const arguments_t a = draw_arguments(random);
    twins_t parts[MAX_BLOCKS];
    faro_datatype_t *faro_parts[MAX_BLOCKS] = {NULL};
    MPI_Datatype mpi_parts[MAX_BLOCKS];
    twins_t twins = {.is_irregular = a.is_misaligned};
    for (int i = 0; i < MAX_BLOCKS; i++) {
        parts[i] = draw_type(engine, random, between(random, 0, depth - 1));
        faro_parts[i] = parts[i].faro;
        mpi_parts[i] = parts[i].mpi;
        /* Open MPI pads after each block, which shows if a later one lowers an unaligned bound. */
        ptrdiff_t lower_bound = 0;
        CALL(bounds, parts[i].faro, &lower_bound, NULL);
        twins.is_irregular |= i < a.count && (parts[i].is_resized || parts[i].is_irregular ||
                                              a.lengths[i] == 0 || lower_bound % ALIGNMENT != 0);
    }
    twins.faro = MAKE(structure, (size_t)a.count, a.faro_lengths, a.bytes, faro_parts);
    MPI_Type_create_struct(a.count, a.lengths, a.bytes, mpi_parts, &twins.mpi);
    for (int i = 0; i < MAX_BLOCKS; i++) {
        free_twins(engine, &parts[i]);
    }
    return twins;
}

/* Any constructor that has one element. */
static twins_t draw_derived(comm_engine_t *engine, test_random_t *random, const twins_t *element)
{
    const arguments_t a = draw_arguments(random);
    const size_t count = (size_t)a.count;
    ptrdiff_t extent = 0;
    CALL(bounds, element->faro, NULL, &extent);
    const int stride = a.steps[0] * extent == -1 ? -2 : a.steps[0];
    twins_t twins = *element;
    switch (between(random, 0, 5)) {
    case 0:
        twins.faro = MAKE(contiguous, count, element->faro);
        MPI_Type_contiguous(a.count, element->mpi, &twins.mpi);
        break;
    case 1:
        twins.faro = MAKE(vector, count, a.faro_lengths[0], stride, element->faro);
        MPI_Type_vector(a.count, a.lengths[0], stride, element->mpi, &twins.mpi);
        break;
    case 2:
        twins.faro = MAKE(hvector, count, a.faro_lengths[0], a.bytes[0], element->faro);
        MPI_Type_create_hvector(a.count, a.lengths[0], a.bytes[0], element->mpi, &twins.mpi);
        twins.is_irregular |= a.is_misaligned;
        break;
    case 3:
        twins.faro = MAKE(indexed, count, a.faro_lengths, a.faro_steps, element->faro);
        MPI_Type_indexed(a.count, a.lengths, a.steps, element->mpi, &twins.mpi);
        break;
    case 4:
        twins.faro = MAKE(indexed_block, count, a.faro_lengths[0], a.faro_steps, element->faro);
        MPI_Type_create_indexed_block(a.count, a.lengths[0], a.steps, element->mpi, &twins.mpi);
        break;
    default:
        extent = between(random, 1, 40);
        twins.faro = MAKE(resized, element->faro, a.bytes[0], extent);
        MPI_Type_create_resized(element->mpi, a.bytes[0], extent, &twins.mpi);
        twins.is_resized = true;
        break;
    }
    return twins;
}

/* The bounds must agree where libraries do. Elsewhere MPI's type is given Faro's. */
static void reconcile(comm_engine_t *engine, twins_t *twins)
{
    int size = 0;
    ptrdiff_t lower_bound = 0;
    ptrdiff_t extent = 0;
    MPI_Type_size(twins->mpi, &size);
    ck_assert_uint_eq(CALL(size, twins->faro), (size_t)size);
    CALL(bounds, twins->faro, &lower_bound, &extent);

    twins->is_irregular |= size == 0;
    if (twins->is_irregular) {
        MPI_Datatype natural = twins->mpi;
        MPI_Type_create_resized(natural, lower_bound, extent, &twins->mpi);
        MPI_Type_free(&natural);
        return;
    }
    MPI_Aint expected[2];
    MPI_Type_get_extent(twins->mpi, &expected[0], &expected[1]);
    ck_assert_int_eq(lower_bound, expected[0]);
    ck_assert_int_eq(extent, expected[1]);
}

static twins_t draw_type(comm_engine_t *engine, test_random_t *random, int depth)
{
    if (depth == 0) {
        return draw_scalar(engine, random);
    }
    twins_t twins;
    if (between(random, 0, 3) == 0) {
        twins = draw_structure(engine, random, depth);
    } else {
        twins_t element = draw_type(engine, random, depth - 1);
        twins = draw_derived(engine, random, &element);
        free_twins(engine, &element);
    }
    reconcile(engine, &twins);
    return twins;
}

/* Random memory for some elements, with what MPI packs from it, and unpacks again over zeros. */
typedef struct sample {
    const faro_datatype_t *type;
    size_t count;
    size_t size;
    size_t span;
    ptrdiff_t origin; /* of the elements in `memory`, `unpacked` and `scratch` */
    char *memory, *unpacked, *scratch;
    char *expected, *packed;
} sample_t;

static sample_t draw_sample(test_random_t *random, twins_t *twins)
{
    const int count = between(random, 1, MAX_COUNT);
    int size = 0;
    MPI_Aint lower_bound, extent, data_start, data_extent;
    MPI_Type_commit(&twins->mpi);
    MPI_Type_size(twins->mpi, &size);
    MPI_Type_get_extent(twins->mpi, &lower_bound, &extent);
    MPI_Type_get_true_extent(twins->mpi, &data_start, &data_extent);

    sample_t s = {.type = twins->faro, .count = (size_t)count, .size = (size_t)(size * count)};
    s.origin = labs(data_start);
    s.span = (size_t)(2 * s.origin + data_extent + (count - 1) * extent);
    s.memory = calloc(3 * s.span + 2 * s.size, 1);
    ASSERT(s.memory != NULL);
    s.unpacked = s.memory + s.span;
    s.scratch = s.unpacked + s.span;
    s.expected = s.scratch + s.span;
    s.packed = s.expected + s.size;
    test_random_fill(random, s.memory, s.span);

    int positions[2] = {0, 0};
    MPI_Pack(s.memory + s.origin, count, twins->mpi, s.expected, size * count, &positions[0],
             MPI_COMM_SELF);
    MPI_Unpack(s.expected, size * count, &positions[1], s.unpacked + s.origin, count, twins->mpi,
               MPI_COMM_SELF);
    return s;
}

typedef void (*round_trip_fn)(comm_engine_t *engine, test_random_t *random, const sample_t *sample);

static void hold_to_mpi(faro_context_t *ctx, round_trip_fn round_trip)
{
    comm_engine_t *engine = faro_comm_engine(ctx);
    for (int round = 0; round < ROUNDS; round++) {
        test_note("type %d", round);
        test_random_t random = test_random((uint64_t)round);
        twins_t twins = draw_type(engine, &random, between(&random, 1, MAX_DEPTH));
        if (CALL(size, twins.faro) > 0) {
            const sample_t sample = draw_sample(&random, &twins);
            round_trip(engine, &random, &sample);
            ASSERT(memcmp(sample.packed, sample.expected, sample.size) == 0);
            ASSERT(memcmp(sample.scratch, sample.unpacked, sample.span) == 0);
            free(sample.memory);
        }
        free_twins(engine, &twins);
    }
}

static void copy_in_random_ranges(comm_engine_t *engine, test_random_t *random, const sample_t *s)
{
    (void)engine;
    size_t end = s->size;
    for (int left = RANGES; left > 0; left--) {
        const size_t start = left > 1 ? test_random_below(random, end + 1) : 0;
        faro_datatype_gather(s->type, s->memory + s->origin, start, end - start, s->packed + start);
        faro_datatype_scatter(s->type, s->scratch + s->origin, start, end - start,
                              s->expected + start);
        end = start;
    }
}

static void pack_and_unpack(comm_engine_t *engine, test_random_t *random, const sample_t *s)
{
    (void)random;
    size_t positions[2] = {0, 0};
    ASSERT_OK(
        CALL(pack, s->memory + s->origin, s->count, s->type, s->packed, s->size, &positions[0]));
    ASSERT_OK(CALL(unpack, s->expected, s->size, &positions[1], s->scratch + s->origin, s->count,
                   s->type));
}

RANK_TEST_AS(any_range_of_a_type_agrees_with_mpi_pack, .engines = "mpi", .ranks = "1")
{
    hold_to_mpi(ctx, copy_in_random_ranges);
}

RANK_TEST_AS(pack_and_unpack_agree_with_mpi_pack, .engines = "mpi", .ranks = "1")
{
    hold_to_mpi(ctx, pack_and_unpack);
}
