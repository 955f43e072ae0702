/* Tests that end in every way, for test_harness.sh to watch the harness report. */
#include "tests/support/harness.h"

#include <stdio.h>
#include <stdlib.h>

SERIAL_TEST(passes)
{
    ASSERT_FAILS(FARO_ERR_LIMIT, faro_fail(FARO_ERR_LIMIT, "too big"), "too", "big");
}

SERIAL_TEST(skips)
{
    SKIP("for want of %s", "a reason");
}

static void compare(int index, void *arg)
{
    (void)arg;
    ck_assert_int_lt(index, 1);
}

SERIAL_TEST(fails_on_a_thread)
{
    test_note("in round 7");
    test_run_threads(2, compare, NULL);
}

SERIAL_TEST(gives_other_words)
{
    ASSERT_FAILS(FARO_ERR_LIMIT, faro_fail(FARO_ERR_LIMIT, "too big"), "too", "small");
}

SERIAL_TEST(crashes)
{
    abort();
}

SERIAL_TEST_AS(hangs, .timeout_s = 1)
{
    test_sleep_ms(600000);
}

SERIAL_TEST(prints_an_error)
{
    fputs("a warning\n", stderr);
}

SERIAL_TEST(sees_no_parameter_of_the_user)
{
    ck_assert_ptr_null(getenv("FARO_MCA_checksum"));
}

RANK_TEST_AS(rank_1_fails_while_rank_0_waits, .ranks = "2")
{
    ck_assert_int_eq(faro_rank(ctx), 0);
    ASSERT_OK(faro_barrier(ctx));
}

RANK_TEST_AS(rank_test_after_a_failure, .ranks = "2")
{
    ASSERT_OK(faro_barrier(ctx));
}
