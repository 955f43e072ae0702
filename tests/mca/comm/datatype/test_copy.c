/* Packing, unpacking, reshaping and seeking, and how long a type lives. */
#include "mca/comm/base/datatype/datatype.h"
#include "tests/mca/comm/datatype/types.h"

#include <string.h>

static const char letters[] = "abcdefghijklmnopqrstuvwxyz";

static void assert_packs_to(comm_engine_t *engine, const char *source, size_t count,
                            const faro_datatype_t *type, const char *expected)
{
    char packed[sizeof letters] = "";
    size_t position = 0;
    ASSERT_OK(CALL(pack, source, count, type, packed, sizeof packed - 1, &position));
    ck_assert_str_eq(packed, expected);
    ck_assert_uint_eq(position, strlen(expected));
}

TYPE_TEST(packing_follows_the_order_of_the_blocks)
{
    faro_datatype_t *byte = SCALAR(BYTE);
    assert_packs_to(engine, letters, 2, MAKE(vector, 2, 2, 3, byte), "abdefgij");
    assert_packs_to(engine, letters + 3, 1, MAKE(vector, 4, 1, -1, byte), "dcba");
    assert_packs_to(engine, letters, 1, MAKE(hvector, 3, 2, 0, byte), "ababab");
    assert_packs_to(engine, letters, 1, MAKE(indexed, 2, SIZES(1, 3), PLACES(9, 2), byte), "jcde");
    assert_packs_to(engine, letters + 8, 3, MAKE(resized, SCALAR(INT16), 0, -4), "ijefab");
    assert_packs_to(engine, letters, 2, MAKE(indexed_block, 1, 2, PLACES(3), byte), "defg");
    assert_packs_to(engine, NULL, 0, byte, "");
}

TYPE_TEST(pack_and_unpack_advance_a_running_position)
{
    faro_datatype_t *alternate = MAKE(vector, 3, 1, 2, SCALAR(BYTE));
    char packed[6] = "";
    size_t position = 0;
    ASSERT_OK(CALL(pack, letters, 1, alternate, packed, 5, &position));
    ASSERT_OK(CALL(pack, "XY", 2, SCALAR(BYTE), packed, 5, &position));
    ck_assert_str_eq(packed, "aceXY");

    char target[] = ".......";
    position = 0;
    ASSERT_OK(CALL(unpack, packed, 5, &position, target + 5, 2, SCALAR(BYTE)));
    ASSERT_OK(CALL(unpack, packed, 5, &position, target, 1, alternate));
    ck_assert_str_eq(target, "e.X.Yac");
    ck_assert_uint_eq(position, 5);
}

TYPE_TEST(what_does_not_fit_is_refused_whole)
{
    faro_datatype_t *alternate = MAKE(vector, 3, 1, 2, SCALAR(BYTE));
    char bytes[] = ".....";
    size_t position = 2;
    const faro_status_t invalid = FARO_ERR_INVALID;
    ASSERT_FAILS(invalid, CALL(pack, letters, 1, alternate, bytes, 4, &position),
                 "3 bytes at position 2", "of 4");
    ASSERT_FAILS(invalid, CALL(unpack, letters, 1, &position, bytes, 1, alternate),
                 "cannot unpack");
    ASSERT_FAILS(invalid, CALL(pack, NULL, 1, alternate, bytes, 5, &position), "address");
    ASSERT_FAILS(invalid, CALL(pack, letters, 1, NULL, bytes, 5, &position), "datatype");
    ASSERT_FAILS(invalid, CALL(pack, letters, 1, alternate, bytes, 5, NULL), "position");
    ASSERT_FAILS(invalid, CALL(reshape, letters, 1, alternate, bytes, 4, SCALAR(BYTE)), "3 bytes",
                 "holds 4");
    ck_assert_str_eq(bytes, ".....");
    ck_assert_uint_eq(position, 2);
}

TYPE_TEST(reshape_copies_between_two_scattered_layouts)
{
    enum { ROWS = 61, COLUMNS = 53, CELLS = ROWS * COLUMNS };
    static int64_t matrix[CELLS], padded[2 * CELLS], transposed[CELLS];
    for (int i = 0; i < CELLS; i++) {
        matrix[i] = i + 1;
    }
    faro_datatype_t *cell = SCALAR(INT64);
    faro_datatype_t *column = MAKE(resized, MAKE(vector, ROWS, 1, COLUMNS, cell), 0, 8);
    faro_datatype_t *spaced = MAKE(resized, cell, 0, 16);
    ASSERT_OK(CALL(reshape, matrix, COLUMNS, column, padded, CELLS, spaced));
    ASSERT_OK(CALL(reshape, padded, CELLS, spaced, transposed, CELLS, cell));
    for (int i = 0; i < CELLS; i++) {
        ck_assert_int_eq(transposed[i], i % ROWS * COLUMNS + i / ROWS + 1);
        ck_assert_int_eq(padded[2 * i + 1], 0);
    }

    memset(matrix, 0, sizeof matrix);
    ASSERT_OK(CALL(reshape, transposed, CELLS, cell, matrix, COLUMNS, column));
    for (int i = 0; i < CELLS; i++) {
        ck_assert_int_eq(matrix[i], i + 1);
    }
}

/* A walk from the start would not end within the life of this test. */
TYPE_TEST(a_seek_does_not_visit_what_it_passes)
{
    const size_t many = (size_t)1 << 58;
    faro_datatype_t *word = MAKE(indexed_block, 3, 1, PLACES(5, 0, 3), SCALAR(BYTE));
    char packed[6] = "";
    faro_datatype_gather(MAKE(hvector, many, 1, 0, word), letters, 3 * many - 5, 5, packed);
    ck_assert_str_eq(packed, "adfad");
}

TYPE_TEST(a_type_outlives_the_freeing_of_its_elements)
{
    faro_datatype_t *inner = MAKE(vector, 2, 1, 2, SCALAR(BYTE));
    assert_packs_to(engine, letters, 1, inner, "ac");
    faro_datatype_t *outer = MAKE(vector, 2, 1, 2, inner);
    CALL(free, inner);
    assert_packs_to(engine, letters, 1, MAKE(vector, 2, 1, 7, SCALAR(BYTE)), "ah");
    assert_packs_to(engine, letters, 1, outer, "acgi");
    CALL(free, outer);
}

/* It would end with its own engine, while the other still used it. */
SERIAL_TEST(a_type_of_another_engine_is_refused)
{
    faro_context_t *contexts[2];
    ASSERT_OK(faro_init(NULL, &contexts[0]));
    ASSERT_OK(faro_init(NULL, &contexts[1]));
    comm_engine_t *engine = faro_comm_engine(contexts[0]);
    faro_datatype_t *foreign = MAKE(vector, 2, 1, 2, SCALAR(BYTE));

    engine = faro_comm_engine(contexts[1]);
    char bytes[3];
    faro_region_t *region = NULL;
    faro_datatype_t *type = NULL;
    ASSERT_FAILS(FARO_ERR_INVALID, CALL(contiguous, 1, foreign, &type), "another engine");
    ASSERT_FAILS(FARO_ERR_INVALID, engine->mem_register_typed(engine, bytes, 1, foreign, &region),
                 "another engine");
    ASSERT_OK(faro_finalize(contexts[0]));
    ASSERT_OK(faro_finalize(contexts[1]));
}

typedef struct shared_type {
    comm_engine_t *engine;
    faro_datatype_t *type;
} shared_type_t;

static void build_pack_and_free(int index, void *arg)
{
    const shared_type_t *shared = arg;
    comm_engine_t *engine = shared->engine;
    const char expected[] = {letters[index], letters[index + 2], letters[index + 3],
                             letters[index + 5], '\0'};
    for (int round = 0; round < 200; round++) {
        faro_datatype_t *type = MAKE(contiguous, 2, shared->type);
        assert_packs_to(engine, letters + index, 1, type, expected);
        CALL(free, type);
    }
}

TYPE_TEST(threads_share_a_type)
{
    shared_type_t shared = {engine, MAKE(vector, 2, 1, 2, SCALAR(BYTE))};
    test_run_threads(4, build_pack_and_free, &shared);
}

SERIAL_TEST(a_module_that_lacks_a_slot_is_refused)
{
    const faro_datatype_ops_t ops = {.struct_size = sizeof ops};
    faro_datatypes_t *datatypes = NULL;
    ASSERT_FAILS(FARO_ERR_PLUGIN, faro_datatypes_create(NULL, &ops, NULL, &datatypes), "lacks");
}
