#!/bin/sh
# Whole jobs on comm/ucx: other transports, lost ranks, mixed engines, and containers.
. "$FARO_TEST_SRCDIR/tests/support/tap.sh"

here=$FARO_TEST_BUILDDIR/tests/mca/comm/ucx
job=$here/job

# run_job LAUNCH-ARGUMENT...
run_job() {
    needs_engine ucx
    run launch -t $((30 * ${FARO_TEST_TIME_FACTOR:-1})) "$@"
}

# run_prterun RUNTIME-OPTIONS LAUNCH-ARGUMENT...
run_prterun() {
    [ -n "${FARO_TEST_PRTERUN-}" ] || skip "FARO_TEST_PRTERUN is not set"
    options=$1
    shift
    run_job -l "$FARO_TEST_PRTERUN --runtime-options $options" "$@"
    expect_ended
}

# run_recoverable LAUNCH-ARGUMENT...: under a launcher that lets the survivors live, and tells them.
run_recoverable() {
    run_prterun recoverable,notifyerrors "$@"
}

# Launchers turn a rank's death into many exit codes; the timeout's is 124.
expect_ended() {
    [ "$status" -ne 124 ] || fail "the job hung: $(cat stdout)"
}

expect_clean_shuffle() {
    expect_success
    expect_empty stderr
    if grep -v '^rank [0-9]: ' stdout; then
        fail "a library printed that"
    fi
}

expect_shared_memory() {
    grep -Eq 'rank 0: comm/ucx over .*(posix|sysv)' stdout || fail "no shared memory: $(cat stdout)"
}

# Each of these is VARIABLE=VALUE.
a_shuffle_prints_nothing_with() {
    run_job -n 3 -e ucx env "$@" "$job"
    expect_clean_shuffle
}

tcp_alone_carries_a_shuffle() {
    a_shuffle_prints_nothing_with UCX_TLS=tcp
    grep -qx 'rank 0: comm/ucx over tcp' stdout
}

# An idle socket would still be polled, which triples the latency of a small message.
tcp_is_left_out_beside_single_copy() {
    a_shuffle_prints_nothing_with
    grep -q 'rank 0: comm/ucx over .*cma' stdout || skip "UCX has no single copy here"
    expect_not_in stdout tcp
}

surviving_keeps_shared_memory() {
    a_shuffle_prints_nothing_with FARO_MCA_comm_ucx_survive=1
    expect_shared_memory
}

# UCX_TLS
single_copy_is_kept_out_of_a_list_and_the_users_scheme_stays() {
    run_job -n 2 -e ucx env FARO_MCA_comm_ucx_single_copy=0 UCX_TLS="$1" UCX_RNDV_SCHEME=get_zcopy \
        UCX_LOG_LEVEL=debug UCX_LOG_FILE="$PWD/log.%p" "$job"
    expect_clean_shuffle
    expect_shared_memory
    expect_not_in stdout cma
    cat log.* >log
    expect_not_in log 'using cma/'
    expect_not_in log 'RNDV_SCHEME=am'
}

only_neighbours_are_connected_at_start_up() {
    run_job -n 8 -e ucx env FARO_MCA_comm_base_verbose=20 "$job"
    expect_success
    sed -n 's/.*rank 5: .*connecting to rank \([0-9]\) at start-up/\1/p' stderr | sort | xargs >early
    [ "$(cat early)" = "1 4 7" ] || fail "rank 5 connected to $(cat early) at start-up"
    [ "$(grep -c 'rank 5: .* on first use' stderr)" -eq 4 ] || fail "the others were not connected once"
}

# Each limit stops another step of the start.
running_out_of_descriptors_is_not_blamed_on_the_transports() {
    needs_engine ucx
    limit=8
    until run sh -c "ulimit -n $limit && FARO_MCA_comm=ucx exec '$job'" && [ "$status" -eq 0 ]; do
        grep '^job: ' stderr >>messages || true
        limit=$((limit + 1))
        [ $limit -lt 100 ] || fail "it never starts"
    done
    expect_in messages 'run out of file descriptors' 'ulimit -n'
    expect_not_in messages UCX_TLS
}

with_no_launcher_it_is_one_rank_but_only_if_named() {
    needs_engine ucx
    run env FARO_MCA_comm=ucx "$job"
    expect_clean_shuffle
    expect_in stdout "rank 0: comm/ucx"
    run env FARO_MCA_comm=^self,mpi "$job"
    expect_failure
    expect_in stderr comm/ucx "no launcher"
}

a_launcher_that_cannot_be_reached_is_not_a_job_of_one() {
    needs_engine ucx
    run env FARO_MCA_comm=ucx PMIX_RANK=1 TMPDIR="$PWD" "$job"
    expect_failure
    expect_in stderr bootstrap/pmix
}

by_default_the_launcher_ends_the_job_when_a_rank_does() {
    run_job -n 3 -e ucx "$job" "$1"
    expect_ended
    [ "$status" -ne 0 ] || fail "the job seemed to succeed"
    expect_not_in stdout "second shuffle: success"
}

an_abort_ends_the_job_with_its_code() {
    run_job -n 3 -e ucx "$job" abort
    [ "$status" -eq 42 ] || fail "expected the exit code 42"
    expect_in stderr "the test says so"
}

# HOW VARIABLE=VALUE...
the_survivors_name_the_rank_that_was_lost() {
    how=$1
    shift
    run_recoverable -n 3 -e ucx env "$@" "$job" "$how"
    for rank in 0 1; do
        for step in "second shuffle" barrier finalize; do
            grep -q "^rank $rank: $step: a peer was lost: [^(]*lost rank 2 (" stdout ||
                fail "rank $rank, $step: $(cat stdout)"
        done
    done
}

# CASE VARIABLE=VALUE...: the launcher tells nobody here, so the ranks learn from their sockets.
survive_untimely_death() {
    case=$1
    shift
    run_prterun recoverable -n 3 -e ucx env FARO_MCA_progress_thread=0 FARO_MCA_comm_ucx_survive=1 \
        UCX_TLS=tcp "$@" "$here/untimely" "$case"
    for rank in 0 1; do
        expect_in stdout "rank $rank: first lost rank 2" "rank $rank: finalize: a peer was lost"
    done
}

a_handler_may_send_to_a_rank_that_has_just_died() {
    survive_untimely_death relay "$@"
    grep -q "rank 0: a message from rank 1" stdout || skip "the death showed before the message"
}

a_rank_may_die_while_a_send_to_it_is_half_written() {
    survive_untimely_death flood FARO_MCA_comm_ucx_eager_size=1M
}

a_survivor_that_leaves_first_is_not_blamed() {
    survive_untimely_death latecomer
}

# Rank 0 alone has a socket to the dead rank. With no keepalive, the others must be told.
a_survivor_that_only_heard_of_the_loss_is_not_blamed() {
    # shellcheck disable=SC2016 # for the ranks' shell
    run_prterun recoverable -n 4 -e ucx env FARO_MCA_progress_thread=0 FARO_MCA_comm_ucx_survive=1 \
        FARO_MCA_comm_ucx_eager_size=1M UCX_KEEPALIVE_INTERVAL=inf UCX_TLS=sm,tcp \
        sh -c '[ "$PMIX_RANK" != 0 ] || UCX_TLS=tcp; exec "$0" hearsay' "$here/untimely"
    for rank in 0 1 3; do
        expect_in stdout "rank $rank: first lost rank 2" "rank $rank: finalize: a peer was lost"
    done
}

a_context_after_the_loss_is_refused() {
    # With no keepalive, only the launcher's event can tell of the loss.
    run_recoverable -n 2 -e ucx env FARO_MCA_comm_ucx_survive=1 UCX_TLS=sm \
        UCX_KEEPALIVE_INTERVAL=inf "$job" kill again
    expect_in stdout "rank 0: next context: a peer was lost" "rank 1 has died"
}

# run_with_rank_1 SHELL-COMMAND: rank 0 runs the job on comm/ucx.
run_with_rank_1() {
    # shellcheck disable=SC2016 # for the ranks' shell
    run_job -n 2 -e ucx sh -c '[ "$PMIX_RANK" = 0 ] || eval "$1"; exec "$0"' "$job" "$1"
}

a_peer_on_mpi_is_named_as_silent() {
    needs_engine mpi
    run_with_rank_1 "export FARO_MCA_comm=mpi"
    expect_failure
    if grep -q "cannot join the job of this" stderr; then
        skip "this MPI does not fit this launcher"
    fi
    expect_in stderr comm/ucx "rank 1 is silent" "another engine"
}

a_peer_that_never_starts_is_named_after_the_timeout() {
    export FARO_MCA_bootstrap_base_timeout=1
    run_with_rank_1 "exec sleep 100"
    expect_failure
    expect_in stderr comm/ucx "rank 1 is silent" bootstrap_base_timeout
}

a_peer_that_cannot_start_ucx_gives_the_reason() {
    run_with_rank_1 "export UCX_TLS=no_such_transport"
    expect_failure
    expect_in stderr "ucp_init failed" UCX_TLS
}

# ENGINE EXIT-CODE: rank 1 exits with that code once its faro_init has failed. The launcher
# may take no notice of 0.
a_bad_value_on_one_rank_ends_the_job() {
    [ "$2" -ne 0 ] || export FARO_MCA_bootstrap_base_timeout=1
    needs_engine "$1"
    # shellcheck disable=SC2016 # for the ranks' shell
    run_job -n 2 -e "$1" sh -c '[ "$PMIX_RANK" = 1 ] || exec "$0"
        FARO_MCA_memory_limit=plenty "$0"; exit "$1"' "$job" "$2"
    expect_ended
    expect_failure
    expect_in stderr memory_limit plenty
}

# ENGINE read|both VARIABLE=VALUE...
a_shuffle_works_where_process_vm_readv_is_forbidden() {
    engine=$1 calls=$2
    shift 2
    needs_engine "$engine"
    run "$here/without_single_copy" "$calls" true
    run_job -n 2 -e "$engine" env "$@" "$here/without_single_copy" "$calls" "$job"
    expect_clean_shuffle
    [ "$engine" != ucx ] || expect_shared_memory
}

tap_test a_shuffle_prints_nothing_with FARO_MCA_mpe=tag
tap_test a_shuffle_prints_nothing_with FARO_MCA_mpe=tag FARO_MCA_comm_ucx_rma=always
tap_test with_no_launcher_it_is_one_rank_but_only_if_named
tap_test a_launcher_that_cannot_be_reached_is_not_a_job_of_one
tap_test a_peer_on_mpi_is_named_as_silent
tap_test a_peer_that_never_starts_is_named_after_the_timeout
tap_test a_peer_that_cannot_start_ucx_gives_the_reason
tap_test a_bad_value_on_one_rank_ends_the_job ucx 1
tap_test a_bad_value_on_one_rank_ends_the_job mpi 1
tap_test a_bad_value_on_one_rank_ends_the_job ucx 0
tap_test a_context_after_the_loss_is_refused
tap_test an_abort_ends_the_job_with_its_code
tap_test the_survivors_name_the_rank_that_was_lost kill FARO_MCA_comm_ucx_survive=1

# From here on all data goes through the engine, and none through mpe/shm.
export FARO_MCA_mpe=tag
tap_test tcp_alone_carries_a_shuffle
tap_test tcp_is_left_out_beside_single_copy
tap_test surviving_keeps_shared_memory
tap_test single_copy_is_kept_out_of_a_list_and_the_users_scheme_stays sm,self
tap_test single_copy_is_kept_out_of_a_list_and_the_users_scheme_stays cma,posix,tcp
tap_test only_neighbours_are_connected_at_start_up
tap_test running_out_of_descriptors_is_not_blamed_on_the_transports
tap_test a_shuffle_prints_nothing_with UCX_TLS=tcp FARO_MCA_comm_ucx_survive=1
tap_test a_shuffle_prints_nothing_with UCX_TLS=^tcp:aux
tap_test a_shuffle_prints_nothing_with UCX_TLS=sm FARO_MCA_comm_ucx_survive=1
for how in kill exit; do
    tap_test by_default_the_launcher_ends_the_job_when_a_rank_does $how
    tap_test the_survivors_name_the_rank_that_was_lost $how FARO_MCA_comm_ucx_survive=1
    tap_test the_survivors_name_the_rank_that_was_lost $how FARO_MCA_comm_ucx_survive=1 UCX_TLS=tcp
done
tap_test the_survivors_name_the_rank_that_was_lost kill FARO_MCA_comm_ucx_single_copy=0
tap_test a_handler_may_send_to_a_rank_that_has_just_died
tap_test a_handler_may_send_to_a_rank_that_has_just_died UCX_TLS=\\tcp
tap_test a_handler_may_send_to_a_rank_that_has_just_died UCX_TCP_TX_SEG_SIZE=8K
tap_test a_handler_may_send_to_a_rank_that_has_just_died UCX_NET_DEVICES=no_adapter:1,lo
tap_test a_rank_may_die_while_a_send_to_it_is_half_written
tap_test a_survivor_that_leaves_first_is_not_blamed
tap_test a_survivor_that_only_heard_of_the_loss_is_not_blamed
tap_test a_shuffle_works_where_process_vm_readv_is_forbidden ucx both
tap_test a_shuffle_works_where_process_vm_readv_is_forbidden ucx read
tap_test a_shuffle_works_where_process_vm_readv_is_forbidden ucx read UCX_TLS=sm,self
tap_test a_shuffle_works_where_process_vm_readv_is_forbidden ucx read UCX_TLS=^tcp
# Open MPI 4 gets by without this setting too, but prints a line for each large message.
tap_test a_shuffle_works_where_process_vm_readv_is_forbidden mpi both \
    OMPI_MCA_btl_vader_single_copy_mechanism=none
tap_done
