#!/bin/sh
# comm/ofi on the providers that need no hardware. It is not among the default engines, which every
# suite runs on at every rank count.
. "$FARO_TEST_SRCDIR/tests/support/tap.sh"

tests=$FARO_TEST_BUILDDIR/tests
conform=$FARO_TEST_BUILDDIR/faro_conform
# All data goes through the engine, and none through mpe/shm.
export FARO_MCA_mpe=tag

needs_launcher() {
    [ "$FARO_TEST_ENGINES" != self ] || skip "no engine that needs a launcher is tested"
}

run_conform() {
    needs_launcher
    run launch -e ofi "$@" "$conform"
    cat stdout
}

# PROVIDER RANKS SUITE [PATTERN...]
a_suite_passes_on() {
    needs_launcher
    provider=$1 ranks=$2 suite=$3
    shift 3
    FI_PROVIDER=$provider FARO_TEST_ENGINES=ofi FARO_TEST_RANKS=$ranks \
        "$FARO_TEST_SRCDIR/tests/support/run-suite" "$tests/$suite/suite" "$@" >results || {
        grep -v '^ok ' results
        fail "the suite failed"
    }
    expect_in results "[ofi, $ranks]"
}

every_promise_is_kept_on() {
    export FI_PROVIDER="$1"
    run_conform -n 3
    expect_success
    expect_empty stderr
    expect_in stdout 'Checking comm/ofi, mpe/tag' ', 0 breached'
}

every_promise_is_kept_where_all_memory_must_be_registered() {
    run_conform -n 2 env LD_LIBRARY_PATH="$tests/mca/comm/ofi/.libs"
    expect_success
    expect_in stderr 'strict provider: in use'
}

a_provider_that_is_absent_is_named() {
    run_conform -n 2 env FARO_MCA_comm_ofi_provider=nonesuch
    expect_failure
    expect_in stderr comm/ofi 'comm_ofi_provider="nonesuch"'
}

# VARIABLE=VALUE TEXT
ranks_that_differ_are_refused() {
    # shellcheck disable=SC2016 # for the ranks' shell
    run_conform -n 2 sh -c '[ "$PMIX_RANK" = 0 ] || export "$0"; exec "$1"' "$1"
    expect_failure
    expect_in stderr "$2" "there and"
}

libfabric_is_loaded_only_when_comm_ofi_is_selected() {
    run env LD_DEBUG=files "$conform" -j 1 --mca comm self,ofi --mca comm_self_priority 90
    expect_success
    expect_in stderr mca_comm_ofi.so
    expect_not_in stderr libfabric
}

for provider in tcp shm; do
    tap_test every_promise_is_kept_on $provider
done
tap_test a_suite_passes_on tcp 3 mca/comm/base
tap_test a_suite_passes_on shm 3 mca/comm/base
tap_test a_suite_passes_on tcp 2 mca/comm/base '*fails_every_rank' '*has_left*' '*thread*'
tap_test a_suite_passes_on shm 2 mca/comm/base '*fails_every_rank' '*has_left*'
tap_test a_suite_passes_on tcp 2 shuffler 'messages_*'
tap_test a_suite_passes_on shm 3 shuffler 'messages_*'
tap_test every_promise_is_kept_where_all_memory_must_be_registered
tap_test a_provider_that_is_absent_is_named
tap_test ranks_that_differ_are_refused FI_PROVIDER=shm 'the provider is'
tap_test ranks_that_differ_are_refused FARO_MCA_comm_ofi_packet_size=4K comm_ofi_packet_size
tap_test libfabric_is_loaded_only_when_comm_ofi_is_selected
tap_done
