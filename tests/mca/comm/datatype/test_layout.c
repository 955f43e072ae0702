/* Sizes, bounds, contiguity and matching, and what the constructors refuse. */
#include "tests/mca/comm/datatype/types.h"

#define ASSERT_SHAPE(type, size_, lower_bound_, extent_)                                           \
    assert_shape(__LINE__, engine, type, size_, lower_bound_, extent_)

static void assert_shape(int line, comm_engine_t *engine, const faro_datatype_t *type, size_t size,
                         ptrdiff_t lower_bound, ptrdiff_t extent)
{
    ptrdiff_t bounds[2];
    CALL(bounds, type, &bounds[0], &bounds[1]);
    ASSERT_MSG(CALL(size, type) == size && bounds[0] == lower_bound && bounds[1] == extent,
               "line %d: size %zu, lower bound %td, extent %td", line, CALL(size, type), bounds[0],
               bounds[1]);
}

/* A double and then a byte: the running example of the MPI standard's chapter on datatypes. */
static faro_datatype_t *make_pair(comm_engine_t *engine)
{
    return MAKE(structure, 2, SIZES(1, 1), PLACES(0, 8), TYPES(SCALAR(DOUBLE), SCALAR(BYTE)));
}

TYPE_TEST(scalars_are_predefined_and_need_no_freeing)
{
    CALL(free, SCALAR(INT16));
    CALL(free, NULL);
    ASSERT_SHAPE(SCALAR(INT16), 2, 0, 2);
    ASSERT_SHAPE(SCALAR(DOUBLE), 8, 0, 8);
    ASSERT(CALL(scalar, (faro_scalar_t)11) == NULL);
    ASSERT(CALL(scalar, (faro_scalar_t)-1) == NULL);
}

TYPE_TEST(each_constructor_has_the_bounds_that_mpi_defines)
{
    faro_datatype_t *pair = make_pair(engine);
    ASSERT_SHAPE(pair, 9, 0, 16);
    ASSERT_SHAPE(MAKE(contiguous, 3, pair), 27, 0, 48);
    ASSERT_SHAPE(MAKE(vector, 2, 3, 4, pair), 54, 0, 112);
    ASSERT_SHAPE(MAKE(vector, 3, 1, -2, pair), 27, -64, 80);
    ASSERT_SHAPE(MAKE(hvector, 2, 1, 6, SCALAR(INT32)), 8, 0, 12);
    ASSERT_SHAPE(MAKE(indexed, 2, SIZES(3, 1), PLACES(4, 0), pair), 36, 0, 112);
    ASSERT_SHAPE(MAKE(indexed_block, 2, 2, PLACES(5, -1), SCALAR(INT16)), 8, -2, 16);
    ASSERT_SHAPE(MAKE(structure, 3, SIZES(2, 1, 3), PLACES(0, 16, 26),
                      TYPES(SCALAR(FLOAT), pair, SCALAR(BYTE))),
                 20, 0, 32);
}

TYPE_TEST(resized_bounds_outrank_plain_data_and_are_not_padded)
{
    faro_datatype_t *marked = MAKE(resized, SCALAR(INT32), -3, 9);
    ASSERT_SHAPE(marked, 4, -3, 9);
    ASSERT_SHAPE(MAKE(contiguous, 2, marked), 8, -3, 18);
    ASSERT_SHAPE(MAKE(structure, 2, SIZES(1, 1), PLACES(0, 64), TYPES(marked, SCALAR(DOUBLE))), 12,
                 -3, 9);
    ASSERT_SHAPE(MAKE(resized, marked, 0, -4), 4, 0, -4);
}

TYPE_TEST(empty_blocks_do_not_move_the_bounds)
{
    faro_datatype_t *nothing = MAKE(contiguous, 0, SCALAR(DOUBLE));
    ASSERT_SHAPE(nothing, 0, 0, 0);
    ASSERT_SHAPE(MAKE(vector, 0, 4, 9, SCALAR(DOUBLE)), 0, 0, 0);
    ASSERT_SHAPE(MAKE(structure, 0, NULL, NULL, NULL), 0, 0, 0);
    ASSERT_SHAPE(MAKE(structure, 3, SIZES(0, 1, 5), PLACES(-80, 2, 800),
                      TYPES(SCALAR(DOUBLE), SCALAR(BYTE), nothing)),
                 1, 2, 1);
    ASSERT_SHAPE(MAKE(contiguous, 3, MAKE(resized, nothing, 0, 10)), 0, 0, 30);
}

TYPE_TEST(a_type_is_contiguous_only_if_an_array_of_it_lies_as_packed)
{
    faro_datatype_t *word = SCALAR(INT32);
    ASSERT(CALL(is_contiguous, word));
    ASSERT(CALL(is_contiguous, MAKE(vector, 5, 2, 2, word)));
    ASSERT(CALL(is_contiguous, MAKE(indexed, 2, SIZES(1, 2), PLACES(0, 1), word)));
    ASSERT(CALL(is_contiguous, MAKE(resized, make_pair(engine), 0, 9)));

    ASSERT(!CALL(is_contiguous, make_pair(engine)));
    ASSERT(!CALL(is_contiguous, MAKE(vector, 5, 2, 3, word)));
    ASSERT(!CALL(is_contiguous, MAKE(indexed_block, 2, 1, PLACES(1, 0), word)));
    ASSERT(!CALL(is_contiguous, MAKE(indexed_block, 1, 2, PLACES(1), word)));
    ASSERT(!CALL(is_contiguous, MAKE(indexed_block, 3, 1, PLACES(0, 0, 2), word)));
}

TYPE_TEST(types_match_by_their_scalars_whatever_their_layouts)
{
    faro_datatype_t *real = SCALAR(DOUBLE);
    faro_datatype_t *byte = SCALAR(BYTE);
    faro_datatype_t *pairs = MAKE(vector, 2, 1, 5, make_pair(engine));
    ASSERT(CALL(
        match, pairs,
        MAKE(structure, 4, SIZES(1, 1, 1, 1), PLACES(32, 0, 8, 1), TYPES(real, byte, real, byte))));
    ASSERT(!CALL(match, pairs, MAKE(structure, 2, SIZES(2, 2), PLACES(0, 16), TYPES(real, byte))));
    ASSERT(!CALL(match, pairs, make_pair(engine)));
    ASSERT(!CALL(match, SCALAR(INT32), SCALAR(UINT32)));
    ASSERT(!CALL(match, real, MAKE(contiguous, 8, byte)));
}

TYPE_TEST(a_vector_of_2_to_the_32_elements_is_measured_and_matched)
{
    const size_t many = (size_t)1 << 32;
    faro_datatype_t *pair = make_pair(engine);
    faro_datatype_t *huge = MAKE(vector, many, 1, 2, pair);
    ASSERT_SHAPE(huge, 9 * many, 0, (ptrdiff_t)(32 * many - 16));
    ASSERT(CALL(match, huge, MAKE(vector, 1 << 16, 1 << 16, 1 << 17, pair)));

    size_t size = 0;
    ASSERT_OK(CALL(packed_size, 3, huge, &size));
    ck_assert_uint_eq(size, 27 * many);
}

TYPE_TEST(overflow_is_an_error)
{
    faro_datatype_t *real = SCALAR(DOUBLE);
    faro_datatype_t *type = NULL;
    const faro_status_t limit = FARO_ERR_LIMIT;
    ASSERT_FAILS(limit, CALL(contiguous, SIZE_MAX / 8, real, &type), "overflow");
    ASSERT_FAILS(limit, CALL(hvector, SIZE_MAX / 4, 1, 0, real, &type), "overflow");
    ASSERT_FAILS(limit, CALL(vector, 2, 1, PTRDIFF_MAX / 4, real, &type), "overflow");
    ASSERT_FAILS(limit, CALL(hvector, 3, 1, PTRDIFF_MIN / 2, real, &type), "overflow");
    ASSERT_FAILS(limit, CALL(indexed_block, 1, 1, PLACES(PTRDIFF_MAX / 8), real, &type),
                 "overflow");
    ASSERT_FAILS(limit, CALL(resized, real, 1, PTRDIFF_MAX, &type), "overflow");
    ASSERT(type == NULL);

    size_t size = 0;
    ASSERT_FAILS(limit, CALL(packed_size, SIZE_MAX / 4, real, &size), "too many");
    ASSERT_FAILS(limit, CALL(packed_size, 4, MAKE(resized, real, 0, PTRDIFF_MAX / 2), &size),
                 "too many");
}

TYPE_TEST(nesting_past_the_limit_is_refused)
{
    faro_datatype_t *type = SCALAR(BYTE);
    for (int depth = 0; depth < FARO_DATATYPE_MAX_DEPTH; depth++) {
        type = MAKE(contiguous, 1, type);
    }
    ASSERT_FAILS(FARO_ERR_LIMIT, CALL(contiguous, 1, type, &type), "nest at most 128");
}

TYPE_TEST(a_missing_argument_is_named)
{
    faro_datatype_t *byte = SCALAR(BYTE);
    faro_datatype_t *type = NULL;
    const faro_status_t invalid = FARO_ERR_INVALID;
    ASSERT_FAILS(invalid, CALL(vector, 1, 1, 1, NULL, &type), "`element`");
    ASSERT_FAILS(invalid, CALL(contiguous, 1, byte, NULL), "`type`");
    ASSERT_FAILS(invalid, CALL(indexed, 1, NULL, PLACES(0), byte, &type), "`block_lengths`");
    ASSERT_FAILS(invalid, CALL(indexed_block, 1, 1, NULL, byte, &type), "`displacements`");
    ASSERT_FAILS(invalid, CALL(structure, 1, SIZES(1), PLACES(0), NULL, &type), "`elements`");
    ASSERT_FAILS(invalid, CALL(structure, 2, SIZES(1, 1), PLACES(0, 1), TYPES(byte, NULL), &type),
                 "element 1");
}
