#!/bin/sh
# What was built against the headers of a release, which frozen/ holds, runs on today's library.
# So the examples that are built here must keep to the oldest of them.
. "$FARO_TEST_SRCDIR/tests/support/tap.sh"

examples=$FARO_TEST_SRCDIR/contrib/examples
frozen=$FARO_TEST_SRCDIR/tests/include/frozen
libdir=$FARO_TEST_BUILDDIR/.libs

# build RELEASE OUTPUT ARGUMENT...
build() {
    headers=$frozen/$1 output=$2
    shift 2
    compile -std=c11 -D_GNU_SOURCE -Werror=implicit-function-declaration -I"$headers" -MD -MF used \
        -o "$output" "$@" -L"$libdir" -Wl,-rpath,"$libdir" -lfaro
    expect_in used "$headers/faro/status.h"
}

# The numbers below 1000 that leave 7 when divided by 8 add up to 62875.
a_program_runs_on_every_engine_with_the_headers_of() {
    build "$1" shuffle "$examples/shuffle.c"
    for engine in $FARO_TEST_ENGINES; do
        ranks=2
        [ "$engine" != self ] || ranks=1
        run launch -n $ranks -e "$engine" ./shuffle
        expect_success
        expect_in stdout "partition 7 sums to $((ranks * 62875))"
    done
}

inline_calls_work_with_the_headers_of() {
    build "$1" in_place -O2 "$FARO_TEST_SRCDIR/tests/include/in_place.c"
    run launch -n 1 -e self ./in_place
    expect_success
    expect_in stdout "200000 numbers in 3 partitions" "200000 numbers in 1000 partitions"
}

an_exchange_carries_a_shuffle_with_the_headers_of() {
    build "$1" counting_exchange "$examples/counting_exchange.c"
    run launch -n 3 -e self ./counting_exchange
    expect_success
    expect_in stdout "rank 2"
}

a_plugin_passes_faro_conform_with_the_headers_of() {
    [ -e "$libdir/faro/mca_bootstrap_pmix.so" ] || skip "no bootstrap/pmix"
    build "$1" mca_comm_socket.so -shared -fPIC -fvisibility=hidden \
        "$examples/comm_socket/comm_socket.c"
    export FARO_MCA_mca_base_component_path="$PWD:SYSTEM_DEFAULT"
    run launch -n 2 -e socket "$FARO_TEST_BUILDDIR/faro_conform"
    cat stdout
    expect_success
    expect_in stdout 'Checking comm/socket' ' 0 breached'
}

every_symbol_is_still_exported_with_the_headers_of() {
    declared_symbols "$frozen/$1"/faro/*.h >declared
    expect_in declared faro_init
    nm -D --defined-only "$libdir/libfaro.so" | awk '{ print $3 }' | sort | comm -13 - declared >gone
    expect_empty gone
}

# Writes a program that prints where each field of these headers lies, each enumerator's value, and
# the size of each struct that cannot grow at its end: see faro.h.
write_layout_printer() {
    for header; do echo "#include <faro/${header##*/}>"; done
    echo '#include <stdio.h>'
    printf '%s\n' '#define SHOW(x) printf("%s %lld\n", #x, (long long)(x));' 'int main(void) {'
    awk '
        /^(typedef )?struct [a-z0-9_]+ \{$/ {
            type = "struct " $(NF - 1)
            grows = type ~ /faro_(info|am$|gathered|parcel|batch_item)/
        }
        /^}/ && type { if (!grows) print "SHOW(sizeof(" type "))"; type = "" }
        /^    FARO_[A-Z0-9_]+ = / { print "SHOW(" $1 ")" }
        /^    X\(FARO_/ { print "SHOW(" substr($1, 3, length($1) - 3) ")" }
        type && /^    [a-z]/ && match($0, /\(\*[a-z_]+\)|[a-z_0-9]+[;[]/) {
            field = substr($0, RSTART, RLENGTH)
            gsub(/[^a-z_0-9]/, "", field)
            grows = grows || field == "struct_size"
            if (field != "reserved") print "SHOW(offsetof(" type ", " field "))"
        }' "$@"
    echo '}'
}

no_field_or_number_has_moved_since() {
    release=$1
    set --
    for header in "$frozen/$release"/faro/*.h; do
        # Those of inline calls may change behind their gates, which in_place.c puts to the proof.
        case $header in */adopt_* | */inline*) ;; *) set -- "$@" "$header" ;; esac
    done
    write_layout_printer "$@" >layout.c
    compile -I"$frozen/$release" -o released layout.c
    compile -I"$FARO_TEST_SRCDIR/include" -I"$FARO_TEST_BUILDDIR/include" -o current layout.c
    ./released >expected
    expect_in expected 'sizeof(struct faro_layout_block)' 'faro_comm_ops, send)' 'FARO_END 1'
    ./current | diff expected -
}

for release in "$frozen"/*; do
    tap_test no_field_or_number_has_moved_since "${release##*/}"
    tap_test a_program_runs_on_every_engine_with_the_headers_of "${release##*/}"
    tap_test inline_calls_work_with_the_headers_of "${release##*/}"
    tap_test an_exchange_carries_a_shuffle_with_the_headers_of "${release##*/}"
    tap_test a_plugin_passes_faro_conform_with_the_headers_of "${release##*/}"
    tap_test every_symbol_is_still_exported_with_the_headers_of "${release##*/}"
done
tap_done
