/* Running a job test with comm/chaos in front of the engine under test. Link with
 * tests/mca/comm/chaos/librun.la, before $(TEST_LIBS). */
#ifndef FARO_TESTS_CHAOS_RUN_H
#define FARO_TESTS_CHAOS_RUN_H

#include "tests/support/harness.h"

/* As test_run_ranks and test_run_finalizing_ranks. The seed is the test's, unless `settings` has
 * one. */
void test_run_chaos(const faro_setting_t *settings, test_rank_fn body, void *arg);
void test_run_finalizing_chaos(const faro_setting_t *settings, test_rank_fn body, void *arg);

#endif
