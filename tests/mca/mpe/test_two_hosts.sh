#!/bin/sh
# Four ranks on two hosts, so that each has one peer through mpe/shm and two over TCP.
. "$FARO_TEST_SRCDIR/tests/support/tap.sh"

support=$FARO_TEST_SRCDIR/tests/support
faro_shuffle=$FARO_TEST_BUILDDIR/faro_shuffle
launcher=${FARO_TEST_LAUNCHER:-mpirun}
export FARO_TEST_LAUNCHER="$support/two-hosts $launcher" FARO_MCA_mpe_shm_threshold=0

needs_two_hosts() {
    "$launcher" --version 2>&1 | grep 'Open MPI\|OpenRTE\|PRRTE' || skip "no launcher of Open MPI"
    run launch -n 4 uname -n
    expect_success
    printf 'host-%s\n' a a b b >expected
    sort stdout | diff expected -
}

memory_is_shared_within_a_host_and_the_output_is_that_of_one_rank() {
    needs_engine "$1"
    needs_two_hosts
    seq 400000 | awk '{ print $1 % 1009 "," $1 ",a row of some length" }' >rows.csv
    engine=$1
    set -- "$faro_shuffle" --quiet --no-header -k 1 -p 16 "$PWD/rows.csv" -o
    launch -n 1 -e self "$@" alone
    run launch -n 4 -e "$engine" "$@" "$PWD/spread" --mca mpe_base_verbose 10
    expect_success
    [ "$(cat spread/part-* | wc -l)" -eq 400000 ] || fail "rows are missing"
    diff -r alone spread

    sed -n 's/.*rank \([0-3]\)\b.*shares up to .* with rank /\1 /p' stderr | sort >sharers
    printf '%s\n' "0 1" "1 0" "2 3" "3 2" | diff - sharers
    expect_not_in stderr "shares no memory"
}

shuffles_of_every_shape_arrive() {
    needs_engine "$1"
    needs_two_hosts
    suite=$FARO_TEST_BUILDDIR/tests/shuffler/suite
    [ -x "$suite" ] || skip "built without Check"
    FARO_TEST_ENGINES=$1 FARO_TEST_RANKS=4 "$support/run-suite" "$suite" 'messages_*' \
        'many_blocks_*' 'hundreds_of_*' 'a_flooded_*' 'a_last_large_send_*' \
        'a_shuffler_destroyed_half_filled_*' '*_damaged_between_hosts_*' | tee results
    expect_not_in results "not ok"
    expect_not_in results "on one host"
    [ "$(grep -c "^ok .*\[$1, 4\]\$" results)" -ge 8 ] || fail "some tests did not run"
}

# Each rank has one ring, and two pipes that stay on their channel.
items_arrive_and_their_failures_spread() {
    needs_engine "$1"
    needs_two_hosts
    suite=$FARO_TEST_BUILDDIR/tests/shuffler/aggregator/suite
    [ -x "$suite" ] || skip "built without Check"
    FARO_TEST_ENGINES=$1 FARO_TEST_RANKS=4 "$support/run-suite" "$suite" \
        random_traffic_arrives_whole 'an_error_in_on_items_fails_its_*' \
        '*_damaged_between_hosts_*' | tee results
    [ "$(grep -c "^ok .*\[$1, 4\]\$" results)" -eq 3 ] || fail "some tests did not pass"
}

# The launcher must fetch keys from the other host, with no fence to bring them.
a_new_context_follows_a_finalize_that_failed_on_one_host() {
    needs_engine ucx
    needs_two_hosts
    suite=$FARO_TEST_BUILDDIR/tests/mca/comm/base/suite
    [ -x "$suite" ] || skip "built without Check"
    FARO_TEST_ENGINES=ucx FARO_TEST_RANKS=3 "$support/run-suite" "$suite" 'a_new_context_works_*' |
        tee results
    expect_not_in results "not ok"
    expect_in results "[ucx, 3]"
}

for engine in mpi ucx; do
    tap_test memory_is_shared_within_a_host_and_the_output_is_that_of_one_rank $engine
    tap_test shuffles_of_every_shape_arrive $engine
done
tap_test items_arrive_and_their_failures_spread ucx
tap_test a_new_context_follows_a_finalize_that_failed_on_one_host
tap_done
