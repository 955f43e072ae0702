/*
 * Runs a Check suite on every rank of a job, over whichever engine the environment selects.
 *
 *     RANK_TEST(a_barrier_returns_on_every_rank)      // the body sees faro_context_t *ctx
 *     {
 *         ASSERT_OK(faro_barrier(ctx));
 *     }
 *
 *     RANK_TEST_WITH(data_over_the_limit_spills, {"memory_limit", "4M"}) { ... }
 *     SERIAL_TEST(sizes_take_a_suffix) { ... }        // needs no context
 *
 * Tests register themselves, and the harness has main(). Each rank test gets a fresh context, which
 * must finalize cleanly. With no launcher there are $FARO_TEST_RANKS ranks, as threads.
 */
#ifndef FARO_TESTS_HARNESS_H
#define FARO_TESTS_HARNESS_H

#include <faro/faro.h>

#include <check.h>

#endif
