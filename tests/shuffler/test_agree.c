/* Ranks agree on a status and its message. */
#include "tests/support/harness.h"

#include <faro/context.h>

#include <stdio.h>
#include <string.h>

RANK_TEST(ranks_that_all_succeed_agree_on_success)
{
    ASSERT_OK(faro_agree(ctx, FARO_OK));
    ASSERT_OK(faro_agree(ctx, faro_rank(ctx) == 0 ? FARO_END : FARO_OK));
}

RANK_TEST(every_rank_gets_the_failure_of_the_lowest_rank_that_has_one)
{
    const int rank = faro_rank(ctx);
    for (int first = 0; first < faro_size(ctx); first++) {
        faro_status_t mine = FARO_OK;
        if (rank >= first) {
            mine = faro_fail(rank == first ? FARO_ERR_LIMIT : FARO_ERR_SYSTEM, "%d is 100%% full",
                             rank);
        }
        char expected[32];
        (void)snprintf(expected, sizeof expected, "%d is 100%% full", first);
        ASSERT_STATUS(FARO_ERR_LIMIT, faro_agree(ctx, mine));
        ck_assert_str_eq(faro_error_message(), expected);
    }
    ASSERT_OK(faro_agree(ctx, FARO_OK));
}

RANK_TEST(an_agreed_message_arrives_whole)
{
    const bool fails = faro_rank(ctx) == faro_size(ctx) - 1;
    const faro_status_t mine = fails ? faro_fail(FARO_ERR_INVALID, "%4000s", "end") : FARO_OK;
    ASSERT_FAILS(FARO_ERR_INVALID, faro_agree(ctx, mine), "end");
    ck_assert_uint_eq(strlen(faro_error_message()), 4000);
}

SERIAL_TEST(agreeing_needs_a_context)
{
    ASSERT_FAILS(FARO_ERR_INVALID, faro_agree(NULL, FARO_OK), "NULL");
}
