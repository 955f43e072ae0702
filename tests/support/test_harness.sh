#!/bin/sh
# The harness reports each way in which a test can end.
. "$FARO_TEST_SRCDIR/tests/support/tap.sh"

specimens() {
    run "$FARO_TEST_SRCDIR/tests/support/run-suite" "$FARO_TEST_BUILDDIR/tests/support/specimens" "$@"
}

a_pass_and_a_skip_are_told_apart() {
    specimens passes skips
    expect_success
    expect_in stdout "ok 1 - passes" "ok 2 - skips # SKIP for want of a reason" 1..2
}

a_failure_gives_its_place_values_note_and_seed() {
    export FARO_TEST_SEED=42
    specimens fails_on_a_thread
    expect_failure
    expect_in stdout "not ok 1 - fails_on_a_thread" specimens.c: "index == 1" \
        "FARO_TEST_SEED=42 in round 7"
}

a_bad_end_is_a_failure() {
    specimens "$1"
    expect_failure
    expect_in stdout "not ok" "$2"
}

a_failing_rank_is_named_and_ends_its_job_but_not_the_suite() {
    export FARO_TEST_ENGINES="$1" FARO_TEST_RANKS=2
    specimens 'rank_*'
    ! grep '# SKIP' stdout || skip "no launcher"
    expect_failure
    expect_in stdout "not ok 1 - rank_1_fails_while_rank_0_waits [$1, 2]" "rank 1: Assertion" \
        "ok 2 - rank_test_after_a_failure"
    expect_not_in stdout "not ok 2"
}

the_users_parameters_are_kept_out() {
    unset FARO_TEST_LAUNCH FARO_TEST_PARAMS
    export FARO_MCA_checksum=1
    specimens sees_no_parameter_of_the_user
    expect_success
    export FARO_TEST_PARAMS=checksum=1
    specimens sees_no_parameter_of_the_user
    expect_failure
}

tap_test a_pass_and_a_skip_are_told_apart
tap_test a_failure_gives_its_place_values_note_and_seed
tap_test a_bad_end_is_a_failure gives_other_words small
tap_test a_bad_end_is_a_failure crashes signal
tap_test a_bad_end_is_a_failure hangs timeout
tap_test a_bad_end_is_a_failure prints_an_error "a warning"
for engine in $FARO_TEST_ENGINES; do
    tap_test a_failing_rank_is_named_and_ends_its_job_but_not_the_suite "$engine"
done
tap_test the_users_parameters_are_kept_out
tap_done
