#!/bin/sh
# mpe/shm between processes: where it cannot be had, who can reach it, and what outlasts a writer.
# shellcheck source=tests/support/tap.sh
# shellcheck disable=SC2016 # words for the ranks' own shells
. "$FARO_TEST_SRCDIR/tests/support/tap.sh"

job=$FARO_TEST_BUILDDIR/tests/mca/mpe/job
export FARO_MCA_mpe=shm,tag FARO_MCA_mpe_shm_threshold=0 FARO_MCA_mpe_shm_slab_size=1M
export FARO_MCA_memory_limit=256M FARO_MCA_mpe_base_verbose=10
# Only mpe/shm is to meet the conditions below.
export UCX_TLS=tcp,self PMIX_MCA_gds=hash

needs_ucx() {
    case " $FARO_TEST_ENGINES " in
    *" ucx "*) ;;
    *) skip "comm/ucx is not under test" ;;
    esac
}

needs_privilege() {
    "$@" 2>/dev/null || skip "no privilege for: $*"
}

expect_fallback() {
    expect_success
    expect_in stderr "shares no memory with rank 1, and falls back to the next component" "$@"
}

processes_of_one_host_share_memory_and_say_so() {
    needs_ucx
    run launch -n 2 -e ucx "$job" in_place
    expect_success
    expect_in stderr "shares up to 67108864 bytes with rank 1" "selected mpe/shm"
}

ranks_in_separate_namespaces_fall_back() {
    needs_ucx
    needs_privilege unshare "$@" true
    run launch -n 2 -e ucx unshare "$@" "$job" copied
    expect_fallback "they are in separate namespaces"
}

a_rank_makes_no_shared_memory_for_one_on_another_host() {
    needs_ucx
    needs_privilege unshare --uts hostname other
    run launch -n 2 -e ucx unshare --uts sh -c 'hostname "host$PMIX_RANK" && exec "$0" copied' "$job"
    expect_success
    expect_in stderr "other ranks on this host: 0"
    expect_not_in stderr "shares"
}

# Rank 1 has a quarter of rank 0's limit.
ranks_whose_limits_differ_share_what_the_smaller_allows() {
    needs_ucx
    run launch -n 2 -e ucx sh -c 'FARO_MCA_memory_limit=$((256 >> 2 * PMIX_RANK))M exec "$0" in_place' "$job"
    expect_success
    expect_in stderr "shares up to 16777216 bytes with rank 0" "shares up to 16777216 bytes with rank 1"
}

a_file_size_limit_falls_back_and_raises_no_signal() {
    ulimit -f 2000
    run launch -n 2 -e self "$job" copied
    expect_fallback "File too large"
}

a_memory_limit_too_small_for_a_slab_falls_back() {
    export FARO_MCA_memory_limit=16M FARO_MCA_mpe_shm_slab_size=8M
    run launch -n 2 -e self "$job" copied
    expect_fallback "memory_limit leaves less than mpe_shm_slab_size"
}

a_fallback_is_silent_by_default() {
    export FARO_MCA_memory_limit=16M FARO_MCA_mpe_shm_slab_size=8M
    unset FARO_MCA_mpe_base_verbose
    run launch -n 2 -e self "$job" copied
    expect_success
    expect_empty stderr
}

a_tiny_dev_shm_is_no_obstacle() {
    needs_privilege unshare --mount mount -t tmpfs -o size=4k tmpfs /dev/shm
    run unshare --mount sh -c 'mount -t tmpfs -o size=4k tmpfs /dev/shm && exec "$@"' sh \
        "$FARO_TEST_LAUNCH" -n 2 -e self "$job" in_place
    expect_success
}

# Each rank's shell ends well, so the launcher lets the reader live.
a_reader_survives_its_writers_death() {
    needs_ucx
    export OMPI_MCA_orte_allowed_exit_without_sync=1 PRTE_MCA_prte_allowed_exit_without_sync=1
    run launch -n 2 -e ucx sh -c '"$0" orphaned; touch "ended$PMIX_RANK"
        until [ -e ended1 ]; do sleep 0.05; done' "$job"
    expect_in stdout "all was read"
}

# Starts a job that holds lent blocks, and sets $writer and $segment, its way to the memory.
linger() {
    launch -n 2 -e self -t 60 "$job" lingering >log 2>&1 &
    launcher=$!
    until [ -s writer ]; do
        kill -0 "$launcher" || fail "the job ended: $(cat log)"
        sleep 0.05
    done
    writer=$(cat writer)
    trap 'kill -KILL "$writer" 2>/dev/null || true' EXIT
    segment=$(find "/proc/$writer/fd" -lname '/memfd:faro*' | head -n 1)
    [ -n "$segment" ] || fail "the writer holds no shared memory"
}

# A file with no link is gone with the last process that holds it.
shared_memory_has_no_name_to_leave_behind_after_a_kill() {
    linger
    [ "$(stat -L -c %h "$segment")" = 0 ] || fail "the memory has a name"
    inode=$(stat -L -c %i "$segment")
    grep -q " $inode .*memfd:faro" "/proc/$writer/maps"
    kill -KILL "$writer"
    trap - EXIT
    ! wait "$launcher" || fail "the job was not killed"
    [ ! -e "$segment" ] || fail "the memory is still there"
}

no_other_user_can_open_shared_memory() {
    as_other="setpriv --reuid=65534 --regid=65534 --clear-groups"
    # shellcheck disable=SC2086 # a command with its options
    needs_privilege $as_other true
    linger
    [ "$(stat -L -c %a "$segment")" = 600 ] || fail "the mode is not 600"
    head -c 1 "$segment" >/dev/null
    # shellcheck disable=SC2086
    run $as_other env LC_ALL=C head -c 1 "$segment"
    expect_failure
    expect_in stderr "Permission denied"
}

tap_test processes_of_one_host_share_memory_and_say_so
tap_test ranks_in_separate_namespaces_fall_back --ipc
tap_test ranks_in_separate_namespaces_fall_back --pid --fork --mount-proc
tap_test a_rank_makes_no_shared_memory_for_one_on_another_host
tap_test ranks_whose_limits_differ_share_what_the_smaller_allows
tap_test a_file_size_limit_falls_back_and_raises_no_signal
tap_test a_memory_limit_too_small_for_a_slab_falls_back
tap_test a_fallback_is_silent_by_default
tap_test a_tiny_dev_shm_is_no_obstacle
tap_test a_reader_survives_its_writers_death
tap_test shared_memory_has_no_name_to_leave_behind_after_a_kill
tap_test no_other_user_can_open_shared_memory
tap_done
