/* Short ways to make types. The engine frees them when the test's context ends. */
#ifndef FARO_TESTS_DATATYPE_TYPES_H
#define FARO_TESTS_DATATYPE_TYPES_H

#include "tests/support/harness.h"

/* The body sees `engine`. Types are local, so one rank of each engine will do. */
#define TYPE_TEST(sentence)                                                                        \
    static void sentence##_body(comm_engine_t *engine);                                            \
    RANK_TEST_AS(sentence, .ranks = "1")                                                           \
    {                                                                                              \
        sentence##_body(faro_comm_engine(ctx));                                                    \
    }                                                                                              \
    static void sentence##_body(comm_engine_t *engine)

#define CALL(slot, ...) engine->datatypes->slot(engine, __VA_ARGS__)
#define SCALAR(name) CALL(scalar, FARO_##name)

/* Gives what a constructor made. Its arguments are evaluated first, so that it nests. */
#define MAKE(slot, ...) made(CALL(slot, __VA_ARGS__, last_made()))

#define SIZES(...) ((const size_t[]){__VA_ARGS__})
#define PLACES(...) ((const ptrdiff_t[]){__VA_ARGS__})
#define TYPES(...) ((faro_datatype_t *const[]){__VA_ARGS__})

static inline faro_datatype_t **last_made(void)
{
    static _Thread_local faro_datatype_t *type;
    return &type;
}

static inline faro_datatype_t *made(faro_status_t status)
{
    ASSERT_OK(status);
    return *last_made();
}

#endif
