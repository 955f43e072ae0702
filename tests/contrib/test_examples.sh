#!/bin/sh
# Builds and runs the installed examples as a stranger would: outside the tree, on a staged install.
. "$FARO_TEST_SRCDIR/tests/support/tap.sh"

PREFIX=$FARO_TEST_BUILDDIR/stage
oui=/usr/share/ieee-data/oui.csv

# With the library's own flags, since a sanitized library needs a sanitized program.
CC=$(configured CC) CFLAGS=$(configured CFLAGS) LDFLAGS=$(configured LDFLAGS)
export CC CFLAGS LDFLAGS PREFIX PATH="$PREFIX/bin:$PATH" PKG_CONFIG_PATH="$PREFIX/lib/pkgconfig"
unset MAKEFLAGS

# A rank count that the engines at hand can run as processes.
engine=${FARO_TEST_ENGINES##* } ranks=3
[ "$engine" != self ] || ranks=1

# blocks LANGUAGE PAGE: the page's fenced listings in that language.
blocks() {
    sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{/^\`\`\`/!p;}" "$FARO_TEST_SRCDIR/docs/$2"
}

# run_example PROGRAM RANKS ENGINE
run_example() {
    run launch -n "$2" -e "$3" "$1"
    expect_success
    expect_empty stderr
}

# The numbers below 1000 that leave p when divided by 8 add up to 62000 + 125 p.
expect_shuffle() {
    run_example "$@"
    for p in 0 1 2 3 4 5 6 7; do
        echo "rank $((p % $2)): partition $p sums to $(($2 * (62000 + 125 * p)))"
    done | sort >expected
    sort stdout | diff expected -
}

# The sums of each rank's amounts, by the rule `faro` on the customers 0 to 49.
expect_table() {
    run_example "$@"
    p=0
    for sum in 80280 130180 149960 139080; do
        echo "rank $((p % $2)): partition $p sums to $(($2 * sum))"
        p=$((p + 1))
    done | sort >expected
    sort stdout | diff expected -
}

expect_greetings() {
    run_example "$@"
    for rank in $(seq 0 $(($2 - 1))); do
        expect_in stdout "rank $rank fetched \"hello from rank $(((rank + $2 - 1) % $2))\""
    done
}

# Each of 3 ranks sends and receives 2 MiB of payloads, and a little for the messages' headers.
expect_counts() {
    run_example "$1" 3 "$2"
    cat stdout
    awk '$4 >= 2^21 && $4 < 2^21 * 1.1 && $10 >= 2^21 && $7 >= 2 { ranks++ }
        { bytes += $4 - $10; chunks += $7 - $13 }
        END { exit !(ranks == 3 && bytes == 0 && chunks == 0) }' stdout
}

the_examples_build_with_make_and_run() {
    cp -R "$PREFIX/share/faro/examples/." .
    make
    expect_shuffle ./shuffle 1 self
    expect_shuffle ./shuffle "$ranks" "$engine"
    expect_table ./table "$ranks" "$engine"
    expect_greetings ./engine 1 self
    expect_greetings ./engine "$ranks" "$engine"
    expect_counts ./counting_exchange self
    expect_counts ./counting_exchange "$engine"
}

the_ticket_example_makes_a_job_of_its_four_children() {
    needs_engine ucx
    cp -R "$PREFIX/share/faro/examples/." .
    make ticket
    run timeout $((60 * ${FARO_TEST_TIME_FACTOR:-1})) ./ticket
    expect_success
    printf 'rank %d of 4, with 4 on its host\n' 0 1 2 3 >expected
    sort stdout | diff expected -
}

the_cuda_example_builds_and_runs_or_says_why_not() {
    [ -n "$(configured CUDA_LIBS)" ] || skip "there is no CUDA toolkit"
    cp -R "$PREFIX/share/faro/examples/." .
    make shuffle_cuda CUDA_CFLAGS="$(configured CUDA_CFLAGS)" CUDA_LIBS="$(configured CUDA_LIBS)"
    if faro_info --mca accelerator cuda >/dev/null 2>&1; then
        run_example ./shuffle_cuda 1 self
        grep -q 'slice 7 of rank 0 has 1048576 bytes of 7$' stdout
    else
        ./shuffle_cuda 2>stderr && return 1
        grep -q 'accelerator/cuda: declines: ' stderr
    fi
}

the_examples_build_with_cmake_and_run() {
    command -v cmake || skip "no cmake"
    cmake -S "$PREFIX/share/faro/examples" -B . -DCMAKE_PREFIX_PATH="$PREFIX"
    cmake --build .
    expect_shuffle ./shuffle 1 self
    expect_greetings ./engine 1 self
    expect_counts ./counting_exchange self
}

getting_started_lists_the_program_that_is_installed() {
    blocks c getting-started.md | diff - "$PREFIX/share/faro/examples/shuffle.c"
}

need_bootstrap() {
    [ -e "$PREFIX/lib/faro/mca_bootstrap_pmix.so" ] || skip "no bootstrap/pmix"
}

build_socket() {
    need_bootstrap
    cp -R "$PREFIX/share/faro/examples/comm_socket" .
    (cd comm_socket && make)
    export FARO_MCA_mca_base_component_path="$PWD/comm_socket:SYSTEM_DEFAULT"
}

the_socket_transport_passes_faro_conform() {
    build_socket
    run launch -n 3 -e socket faro_conform
    cat stdout
    expect_success
    expect_empty stderr
    expect_in stdout 'Checking comm/socket' ' 0 breached'
}

the_socket_transport_shuffles_a_real_file_to_the_same_bytes() {
    [ -r "$oui" ] || skip "no $oui: install ieee-data"
    build_socket
    launch -n 1 -e self faro_shuffle -k 'Organization Name' -p 16 -o alone "$oui"
    run launch -n 3 -e socket faro_shuffle -k 'Organization Name' -p 16 -o sockets "$oui" \
        --mca comm_base_verbose 10
    expect_success
    expect_in stderr 'selected comm/socket'
    [ -s sockets/part-00015.csv ] || fail "no output"
    diff -r alone sockets
}

the_socket_transport_is_not_the_default() {
    build_socket
    run launch faro_conform -j 1
    expect_in stdout 'Checking comm/self'
}

# an_init_that_fails_in_silence_gets_a_reason STATUS WORDS
an_init_that_fails_in_silence_gets_a_reason() {
    cp "$PREFIX"/share/faro/examples/comm_socket/* .
    sed -i "s/faro_bootstrap_open(plugin, &bootstrap)/$1/" comm_socket.c
    make
    run launch faro_conform -j 1 --mca mca_base_component_path "$PWD:SYSTEM_DEFAULT" \
        --mca comm_socket_priority 99
    expect_failure
    expect_in stderr "cannot initialise comm/socket: $2"
}

# The guide's commands, to the letter.
the_plugin_guide_leads_to_a_passing_faro_conform() {
    need_bootstrap
    mpirun --version | grep 'Open MPI' || skip "the guide uses Open MPI's mpirun"
    run timeout $((120 * ${FARO_TEST_TIME_FACTOR:-1})) sh -ec "$(blocks sh plugins.md)"
    cat stdout
    expect_success
    expect_in stdout 'Checking comm/mynet' ' 0 breached'
}

tap_test the_examples_build_with_make_and_run
tap_test the_ticket_example_makes_a_job_of_its_four_children
tap_test the_cuda_example_builds_and_runs_or_says_why_not
tap_test the_examples_build_with_cmake_and_run
tap_test getting_started_lists_the_program_that_is_installed
tap_test the_socket_transport_passes_faro_conform
tap_test the_socket_transport_shuffles_a_real_file_to_the_same_bytes
tap_test the_socket_transport_is_not_the_default
tap_test an_init_that_fails_in_silence_gets_a_reason FARO_ERR_TRANSPORT "the transport failed"
tap_test an_init_that_fails_in_silence_gets_a_reason FARO_END "a plugin cannot be used"
tap_test the_plugin_guide_leads_to_a_passing_faro_conform
tap_done
