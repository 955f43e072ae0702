/* The promises of datatypes, which a component may implement with a module of its own. */
#include "probe.h"

#include <string.h>

enum { CELLS = 64, MAX_PICKS = 8, NUM_SAMPLES = 9, COPIES = 2 };

/* A type made of int32 cells, and what it must mean. All figures count cells. */
typedef struct sample {
    const char *name;
    ptrdiff_t lower_bound;
    ptrdiff_t extent;
    size_t size;
    ptrdiff_t picks[MAX_PICKS]; /* where each packed cell comes from */
} sample_t;

static const sample_t samples[NUM_SAMPLES] = {
    {"contiguous", 0, 4, 4, {0, 1, 2, 3}},
    {"vector", 0, 5, 4, {0, 1, 3, 4}},
    {"hvector", 0, 7, 3, {0, 3, 6}},
    {"indexed", 1, 6, 3, {5, 6, 1}},
    {"indexed_block", 1, 6, 4, {5, 6, 1, 2}},
    {"structure", 0, 11, 6, {0, 1, 6, 7, 9, 10}},
    {"resized", -1, 3, 1, {0}},
    {"a vector that runs backwards", -4, 5, 3, {0, -2, -4}},
    {"a vector of vectors", 0, 15, 8, {0, 1, 3, 4, 10, 11, 13, 14}},
};

static const ptrdiff_t cell_size = sizeof(int32_t);

/* In the order of `samples`. */
static void make_types(probe_t *probe, faro_datatype_t **types)
{
    comm_engine_t *engine = probe->engine;
    const faro_datatype_table_t *table = engine->datatypes;
    faro_datatype_t *cell = table->scalar(engine, FARO_INT32);
    const size_t lengths[] = {2, 1};
    const ptrdiff_t places[] = {5, 1};
    const ptrdiff_t offsets[] = {0, 6 * cell_size};

    must(probe, table->contiguous(engine, 4, cell, &types[0]), "contiguous");
    must(probe, table->vector(engine, 2, 2, 3, cell, &types[1]), "vector");
    must(probe, table->hvector(engine, 3, 1, 3 * cell_size, cell, &types[2]), "hvector");
    must(probe, table->indexed(engine, 2, lengths, places, cell, &types[3]), "indexed");
    must(probe, table->indexed_block(engine, 2, 2, places, cell, &types[4]), "indexed_block");
    faro_datatype_t *const fields[] = {cell, types[1]};
    must(probe, table->structure(engine, 2, lengths, offsets, fields, &types[5]), "structure");
    must(probe, table->resized(engine, cell, -cell_size, 3 * cell_size, &types[6]), "resized");
    must(probe, table->vector(engine, 3, 1, -2, cell, &types[7]), "vector");
    must(probe, table->vector(engine, 2, 1, 2, types[1], &types[8]), "vector");
}

/* Each is freed once it has been checked, so the nested ones are checked without their parts. */
static void for_each_sample(probe_t *probe,
                            void (*check)(probe_t *, const sample_t *, faro_datatype_t *))
{
    faro_datatype_t *types[NUM_SAMPLES];

    make_types(probe, types);
    for (size_t i = 0; i < NUM_SAMPLES; i++) {
        check(probe, &samples[i], types[i]);
        probe->engine->datatypes->free(probe->engine, types[i]);
    }
}

static void check_shape(probe_t *probe, const sample_t *sample, faro_datatype_t *type)
{
    comm_engine_t *engine = probe->engine;
    const faro_datatype_table_t *table = engine->datatypes;
    size_t size = sample->size * sizeof(int32_t);
    ptrdiff_t lower_bound;
    ptrdiff_t extent;
    size_t packed;

    table->bounds(engine, type, &lower_bound, &extent);
    must(probe, table->packed_size(engine, COPIES, type, &packed), "packed_size");
    expect(probe, table->size(engine, type) == size && packed == COPIES * size,
           "%s has the wrong size", sample->name);
    expect(probe,
           lower_bound == sample->lower_bound * cell_size && extent == sample->extent * cell_size,
           "%s has lower bound %td and extent %td", sample->name, lower_bound, extent);
    expect(probe, table->is_contiguous(engine, type) == (sample == &samples[0]),
           "is_contiguous is wrong for %s", sample->name);
}

static void check_match(probe_t *probe, const sample_t *sample, faro_datatype_t *type)
{
    comm_engine_t *engine = probe->engine;
    const faro_datatype_table_t *table = engine->datatypes;
    const struct {
        faro_scalar_t scalar;
        size_t count;
    } others[] = {
        {FARO_INT32, sample->size}, {FARO_INT32, sample->size + 1}, {FARO_FLOAT, sample->size}};

    for (size_t i = 0; i < COUNT_OF(others); i++) {
        faro_datatype_t *scalar = table->scalar(engine, others[i].scalar);
        faro_datatype_t *other;
        must(probe, table->contiguous(engine, others[i].count, scalar, &other), "contiguous");
        expect(probe, table->match(engine, type, other) == (i == 0), "match is wrong for %s",
               sample->name);
        table->free(engine, other);
    }
}

/* COPIES elements of a sample, as they must look before and after packing. */
typedef struct model {
    int32_t full[CELLS];   /* every cell numbered */
    int32_t sparse[CELLS]; /* only those that the type covers */
    int32_t packed[CELLS];
    size_t num_packed;
} model_t;

enum { ORIGIN = 8 }; /* leaves room for cells at negative places */

static model_t model_of(const sample_t *sample)
{
    model_t model = {0};

    for (int32_t i = 0; i < CELLS; i++) {
        model.full[i] = 1000 + i;
    }
    for (ptrdiff_t copy = 0; copy < COPIES; copy++) {
        for (size_t i = 0; i < sample->size; i++) {
            ptrdiff_t place = ORIGIN + copy * sample->extent + sample->picks[i];
            model.packed[model.num_packed++] = model.sparse[place] = model.full[place];
        }
    }
    return model;
}

static void check_packing(probe_t *probe, const sample_t *sample, faro_datatype_t *type)
{
    enum { START = 3 };
    comm_engine_t *engine = probe->engine;
    const faro_datatype_table_t *table = engine->datatypes;
    model_t model = model_of(sample);
    size_t end = START + model.num_packed * sizeof(int32_t);
    char packed[START + sizeof model.packed] = {0};
    int32_t cells[CELLS] = {0};
    size_t position = START;

    expect_refusal(
        probe, table->pack(engine, model.full + ORIGIN, COPIES, type, packed, end - 1, &position),
        "packing into too little room");
    expect_refusal(probe,
                   table->unpack(engine, packed, end - 1, &position, cells + ORIGIN, COPIES, type),
                   "unpacking from too few bytes");
    expect(probe, position == START && memcmp(packed, cells, sizeof cells) == 0,
           "a refused pack or unpack of %s did a part", sample->name);

    must(probe, table->pack(engine, model.full + ORIGIN, COPIES, type, packed, end, &position),
         "pack");
    expect(probe, position == end && memcmp(packed + START, model.packed, sizeof model.packed) == 0,
           "%s packs wrongly", sample->name);

    position = START;
    must(probe, table->unpack(engine, packed, end, &position, cells + ORIGIN, COPIES, type),
         "unpack");
    expect(probe, position == end && memcmp(cells, model.sparse, sizeof cells) == 0,
           "%s unpacks wrongly", sample->name);
}

static void check_reshape(probe_t *probe, const sample_t *sample, faro_datatype_t *type)
{
    comm_engine_t *engine = probe->engine;
    const faro_datatype_table_t *table = engine->datatypes;
    model_t model = model_of(sample);
    const int32_t *source = model.full + ORIGIN;
    int32_t spread[CELLS] = {0};
    faro_datatype_t *spaced;

    must(probe,
         table->resized(engine, table->scalar(engine, FARO_INT32), 0, 2 * cell_size, &spaced),
         "resized");
    expect_refusal(
        probe, table->reshape(engine, source, COPIES, type, spread, model.num_packed + 1, spaced),
        "a reshape between different sizes");
    must(probe, table->reshape(engine, source, COPIES, type, spread, model.num_packed, spaced),
         "reshape");
    for (size_t i = 0; i < CELLS; i++) {
        expect(probe, spread[i] == (i % 2 == 0 ? model.packed[i / 2] : 0), "%s reshapes wrongly",
               sample->name);
    }
    table->free(engine, spaced);
}

static void scalars_are_predefined(probe_t *probe)
{
    static const size_t sizes[] = {1, 1, 1, 2, 2, 4, 4, 8, 8, sizeof(float), sizeof(double)};
    comm_engine_t *engine = probe->engine;
    const faro_datatype_table_t *table = engine->datatypes;

    table->free(engine, NULL);
    for (faro_scalar_t scalar = FARO_BYTE; scalar <= FARO_DOUBLE; scalar++) {
        faro_datatype_t *type = table->scalar(engine, scalar);
        table->free(engine, type);
        expect(probe, type != NULL && table->size(engine, type) == sizes[scalar],
               "scalar %d is missing or has the wrong size", scalar);
    }
    expect(probe, table->scalar(engine, (faro_scalar_t)-1) == NULL, "-1 counts as a scalar");
}

static void shapes(probe_t *probe)
{
    for_each_sample(probe, check_shape);
}

static void matches(probe_t *probe)
{
    for_each_sample(probe, check_match);
}

static void packs(probe_t *probe)
{
    for_each_sample(probe, check_packing);
}

static void reshapes(probe_t *probe)
{
    for_each_sample(probe, check_reshape);
}

const promise_t datatype_promises[] = {
    {"datatypes", "every scalar is predefined", scalars_are_predefined, 1},
    {"datatypes", "each constructor gives MPI's size and bounds, and outlives its parts", shapes,
     1},
    {"datatypes", "types match by their scalars, whatever their layouts", matches, 1},
    {"datatypes", "pack and unpack work at a position, or refuse the whole", packs, 1},
    {"datatypes", "reshape copies between layouts", reshapes, 1},
    {0},
};
