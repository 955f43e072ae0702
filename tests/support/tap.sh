# shellcheck shell=sh
# TAP for shell tests. A test is a function, whose name is the sentence that it proves:
#
#     . "$FARO_TEST_SRCDIR/tests/support/tap.sh"
#     a_missing_file_is_named() {
#         run faro_shuffle -k a -p 2 -o out nowhere.csv
#         expect_failure
#         expect_in stderr nowhere.csv
#     }
#     tap_test a_missing_file_is_named
#     tap_done
#
# Each runs in a subshell under `set -e`, in an empty folder. Its output shows only if it fails.

tap_count=0
tap_failed=0
tap_root=$(mktemp -d "${TMPDIR:-/tmp}/faro-test-XXXXXX") || exit 1
trap 'rm -rf "$tap_root"' EXIT
trap 'exit 1' INT TERM

# tap_test FUNCTION [ARGUMENT...]
tap_test() {
    tap_count=$((tap_count + 1))
    mkdir "$tap_root/$tap_count"
    (
        set -e
        cd "$tap_root/$tap_count"
        "$@"
    ) >"$tap_root/log" 2>&1 </dev/null
    case $? in
    0) printf '%s\n' "ok $tap_count - $*" ;;
    77) printf '%s\n' "ok $tap_count - $* # SKIP $(tail -n 1 "$tap_root/log")" ;;
    *)
        tap_failed=$((tap_failed + 1))
        printf '%s\n' "not ok $tap_count - $*"
        sed 's/^/# /' "$tap_root/log"
        ;;
    esac
    rm -rf "${tap_root:?}/$tap_count"
}

tap_done() {
    echo "1..$tap_count"
    [ "$tap_failed" -eq 0 ]
}

skip() {
    echo "$*"
    exit 77
}

fail() {
    echo "$*"
    exit 1
}

needs_engine() {
    case " $FARO_TEST_ENGINES " in
    *" $1 "*) ;;
    *) skip "comm/$1 is not among the engines" ;;
    esac
}

# The value of a variable in the Makefile.
configured() {
    sed -n "s/^$1 = //p" "$FARO_TEST_BUILDDIR/Makefile"
}

# The flags are the library's own, which may name a sanitizer.
compile() {
    # shellcheck disable=SC2046
    $(configured CC) $(configured CFLAGS) $(configured LDFLAGS) "$@"
}

# declared_symbols HEADER...
declared_symbols() {
    cat "$@" | grep -v '^ *[/]\{0,1\}\*\|^#' | tr '\n' ' ' |
        sed 's/__attribute__(([a-z_]*))//g' | grep -oE 'FARO_(HOT_)?API [^[(;]*[[(]' |
        grep -o '[a-z_0-9]*[[(]$' | tr -d '[(' | sort -u
}

# launch -n RANKS -e ENGINE COMMAND...
launch() {
    "$FARO_TEST_LAUNCH" "$@"
}

# Leaves the command's exit code in $status, and its output in the files stdout and stderr.
run() {
    status=0
    "$@" >stdout 2>stderr || status=$?
    [ "$status" -ne 77 ] || skip "$(cat stderr)"
    echo "$* gave $status"
    cat stderr
}

expect_success() {
    [ "$status" -eq 0 ] || fail "expected success"
}

# A timeout or a signal is no clean failure.
expect_failure() {
    [ "$status" -gt 0 ] && [ "$status" -lt 124 ] || fail "expected a clean failure"
}

# expect_in FILE TEXT...
expect_in() {
    tap_file=$1
    shift
    for tap_text; do
        grep -qF -- "$tap_text" "$tap_file" || fail "no '$tap_text' in $tap_file: $(cat "$tap_file")"
    done
}

# expect_not_in FILE TEXT
expect_not_in() {
    [ -f "$1" ] && ! grep -qF -- "$2" "$1" || fail "'$2' must not be in $1: $(cat "$1")"
}

expect_empty() {
    [ -f "$1" ] && [ ! -s "$1" ] || fail "$1 must be empty: $(cat "$1")"
}
