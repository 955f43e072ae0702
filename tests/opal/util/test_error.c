/* The macros that describe a failure. */
#include "tests/support/harness.h"

#include <errno.h>

static faro_status_t fail_inside(int *calls)
{
    ++*calls;
    return faro_fail(FARO_ERR_LIMIT, "the cause");
}

static const char *spoil_errno(void)
{
    errno = EINVAL;
    return "a file";
}

SERIAL_TEST(the_status_of_a_failure_may_be_the_call_that_fails)
{
    int calls = 0;
    ASSERT_STATUS(FARO_ERR_LIMIT, faro_fail_while(fail_inside(&calls), "call %d", calls));
    ck_assert_str_eq(faro_error_message(), "call 1: the cause");
    ASSERT_STATUS(FARO_ERR_LIMIT, faro_fail(fail_inside(&calls), "<%s>", faro_error_message()));
    ck_assert_str_eq(faro_error_message(), "<the cause>");
    ck_assert_int_eq(calls, 2);
}

SERIAL_TEST(errno_is_read_before_the_arguments_of_its_message)
{
    errno = ENOENT;
    ASSERT_FAILS(FARO_ERR_SYSTEM, faro_fail_errno(errno, "%s", spoil_errno()), "No such file");
}
