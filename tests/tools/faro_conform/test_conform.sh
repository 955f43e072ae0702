#!/bin/sh
# faro_conform passes engines that keep their promises, and names the promise that one breaks.
. "$FARO_TEST_SRCDIR/tests/support/tap.sh"

conform=$FARO_TEST_BUILDDIR/faro_conform
plugins=$FARO_TEST_BUILDDIR/tests/mca/comm/chaos/.libs:$FARO_TEST_BUILDDIR/tests/tools/faro_conform/.libs
# Short, since these runs wait it out. It is a time with no event at all, so load does not use it up.
impatient=$((2 * ${FARO_TEST_TIME_FACTOR:-1}))

# conform_on ENGINES RANKS [OPTION...]: the last of ENGINES carries the packets.
conform_on() {
    engines=$1 ranks=$2
    shift 2
    run launch -n "$ranks" -e "${engines##*,}" "$conform" -j "$ranks" --mca comm "$engines" \
        --mca mca_base_component_path "$plugins:SYSTEM_DEFAULT" "$@"
    cat stdout
}

# conform_harmed ENGINE HARM RATE: the first packets are spared, so that the harm meets the checks
# and not faro_init's own collectives.
conform_harmed() {
    conform_on "chaos,$1" 2 --timeout "$impatient" --mca comm_chaos_after 20 --mca "comm_chaos_$2" "$3"
}

expect_count() {
    expect_in stdout "$(grep -c '^ok ' stdout) kept, $1 breached, $(grep -c '^skipped ' stdout) skipped"
}

expect_pass() {
    expect_success
    expect_empty stderr
    expect_count 0
    expect_not_in stdout 'not reached'
    [ -z "$(sort stdout | uniq -d)" ] || fail "a line came twice"
    expect_in stdout 'ok      messages: each arrives exactly once' 'ok      life: finalize ends'
}

# expect_breach PROMISE DETAIL: of the first breach.
expect_breach() {
    expect_failure
    grep -m 1 '^BREACH' stdout >first || fail "no breach was reported"
    expect_in first "$1" "$2"
}

our_own_engine_keeps_every_promise() {
    conform_on "$1" 3 --huge
    expect_pass
    expect_in stdout "Checking comm/$1, mpe/" 'ok      exchange: chunks arrive exactly once' \
        'ok      transfers: they work past 4 GiB'
}

a_lone_rank_skips_what_takes_two() {
    conform_on self 1
    expect_pass
    expect_in stdout 'skipped collectives: a barrier waits for every rank (it takes more ranks)' \
        'skipped transfers: they work past 4 GiB (ask for it with --huge)'
}

an_awkward_but_lawful_engine_passes() {
    conform_on "chaos,$1" 2 --mca comm_chaos_delay 200 --mca comm_chaos_again 200 \
        --mca comm_chaos_max_packet 5000 --mca comm_chaos_threads "$2"
    expect_pass
    expect_in stdout 'Checking comm/chaos'
}

a_process_that_is_stopped_is_not_misjudged() {
    mkfifo lines
    "$conform" --timeout "$impatient" >lines 2>stderr &
    {
        read -r first
        kill -STOP $!
        sleep $((3 * impatient))
        kill -CONT $!
        echo "$first"
        cat
    } <lines >stdout
    status=0
    wait $! || status=$?
    expect_pass
}

an_engine_that_drops_is_caught() {
    conform_harmed "$1" drop 50
    expect_breach 'each arrives exactly once' 'messages, then nothing'
    expect_in stdout 'not reached'
}

an_engine_that_duplicates_is_caught() {
    conform_harmed "$1" duplicate 50
    expect_breach 'each arrives exactly once' 'arrived twice'
}

an_engine_that_corrupts_is_caught() {
    conform_harmed "$1" corrupt_data 200
    expect_breach 'intact' 'damaged'
}

an_engine_that_completes_too_early_is_caught() {
    conform_harmed "$1" early 500
    expect_breach 'completes only when its data may be reused' 'too early'
}

a_send_that_never_returns_is_caught() {
    conform_on stuck,self 2 --timeout "$impatient" --mca comm_stuck_how blocks
    expect_breach 'each arrives exactly once' 'a call that may not block'
}

a_send_that_crashes_is_caught() {
    conform_on stuck,self 2 --mca comm_stuck_how crashes
    expect_breach 'each arrives exactly once' 'crashed with SIGSEGV'
    grep -q '(rank [01] crashed' first || fail "no rank is named"
}

a_put_that_completes_ahead_of_its_data_is_caught() {
    conform_on chaos,self 2 --mca comm_chaos_one_sided 1 --mca comm_chaos_early_put 1
    expect_breach 'does not complete while its data is on its way' 'too early'
}

a_false_claim_to_be_one_sided_is_caught() {
    conform_on chaos,self 2 --timeout "$impatient" --mca comm_chaos_claims_one_sided 1
    expect_breach 'need no progress at the target' 'in vain'
}

a_true_claim_to_be_one_sided_passes() {
    conform_on chaos,self 2 --mca comm_chaos_claims_one_sided 1 --mca comm_chaos_one_sided 1
    expect_pass
    expect_in stdout 'ok      transfers: on a one-sided engine'
}

leaked_registrations_are_caught() {
    conform_on chaos,self 2 --mca comm_chaos_one_sided 1 --mca comm_chaos_leaks 1
    expect_breach 'frees all that registering took' 'leaks about'
}

an_engine_that_cannot_start_is_no_verdict() {
    run "$conform" --mca comm nonesuch
    [ "$status" -eq 2 ] || fail "expected 2"
    expect_in stderr nonesuch
    expect_empty stdout
}

a_bad_command_line_is_refused() {
    for words in '--timeout 0' '--timeout 1s' '-j -1' '-j +2' '--mca comm' '--loud' 'stray'; do
        # shellcheck disable=SC2086 # several words
        run "$conform" $words
        [ "$status" -eq 2 ] || fail "expected 2"
        expect_in stderr "${words##* }" --help
    done
}

help_and_the_manual_list_the_same_options() {
    run "$conform" --help
    expect_success
    sed 's/\\-/-/g' "$FARO_TEST_SRCDIR/tools/faro_conform/faro_conform.1" >manual
    for page in stdout manual; do
        grep -o -- '--[a-z][a-z]*' "$page" | sort -u >"$page.options"
    done
    expect_in stdout.options --huge
    diff stdout.options manual.options
}

for engine in $FARO_TEST_ENGINES; do
    tap_test our_own_engine_keeps_every_promise "$engine"
done
tap_test a_lone_rank_skips_what_takes_two
tap_test an_awkward_but_lawful_engine_passes self any
# Only a process can be a funneled rank.
launched=${FARO_TEST_ENGINES##* }
[ "$launched" = self ] || tap_test an_awkward_but_lawful_engine_passes "$launched" funneled
tap_test a_process_that_is_stopped_is_not_misjudged
# With threads, and under a launcher if there is one.
for engine in $(printf '%s\n' self "$launched" | uniq); do
    tap_test an_engine_that_drops_is_caught "$engine"
    tap_test an_engine_that_duplicates_is_caught "$engine"
    tap_test an_engine_that_corrupts_is_caught "$engine"
    tap_test an_engine_that_completes_too_early_is_caught "$engine"
done
tap_test a_send_that_never_returns_is_caught
tap_test a_send_that_crashes_is_caught
tap_test a_put_that_completes_ahead_of_its_data_is_caught
tap_test a_false_claim_to_be_one_sided_is_caught
tap_test a_true_claim_to_be_one_sided_passes
tap_test leaked_registrations_are_caught
tap_test an_engine_that_cannot_start_is_no_verdict
tap_test a_bad_command_line_is_refused
tap_test help_and_the_manual_list_the_same_options
tap_done
