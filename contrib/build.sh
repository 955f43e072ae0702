# shellcheck shell=sh
# What quickstart, run-tests and CI share. They set $top, the source folder, first.

build=${FARO_BUILD_DIR:-${top:?}/build}
case $build in /*) ;; *) build=$PWD/$build ;; esac
jobs=$(nproc 2>/dev/null || echo 1)

# logged NAME COMMAND...: the output goes to NAME.out in the build folder, and shows on a failure.
logged() {
    log=$build/$1.out
    shift
    "$@" >"$log" 2>&1 && return
    tail -n 40 "$log" >&2
    echo "'$*' failed. All of its output is in $log" >&2
    return 1
}

# configure_tree [ARGUMENT...]
# With no arguments an earlier configuration is kept, but is run again if it lacks a library, which
# may have been installed since.
configure_tree() (
    mkdir -p "$build"
    cd "$build" || exit
    if [ ! -x "$top/configure" ]; then
        logged autogen "$top/autogen.sh" || exit
    fi
    if [ $# -gt 0 ] || [ ! -f Makefile ]; then
        echo "Configuring in $build" >&2
        logged configure "$top/configure" "$@" || exit
        sed -n '/to be installed in/,$p' configure.out >&2
    elif grep -qs 'pkg-config knows none' configure.out; then
        logged configure ./config.status --recheck
    fi
)

# build_tree TARGET...
build_tree() {
    echo "Building with $jobs jobs" >&2
    logged make make -C "$build" -j "$jobs" "$@"
}

# python_environment: makes venv/ in the build folder, with what the Python package's tests need.
python_environment() (
    requirements=$top/bindings/python/requirements-test.txt
    ! cmp -s "$requirements" "$build/venv/requirements.txt" || exit 0
    echo "Installing Python packages in $build/venv" >&2
    mkdir -p "$build"
    logged venv python3 -m venv "$build/venv" &&
        logged pip "$build/venv/bin/python" -m pip install -r "$requirements" &&
        cp "$requirements" "$build/venv/requirements.txt"
)

# Automake's log has a part, under an underlined title, for each program that failed or skipped.
show_failures() {
    awk '/^=+$/ && length($0) == length(last) && last ~ /^[A-Z]+: [^ ]+$/ {
            has_failed = last !~ /^(SKIP|XFAIL)/
            if (has_failed) print last
        }
        has_failed && !/^(ok |PASS: |SKIP: |[A-Z]+: [^ ]+$|=*$)/
        { last = $0 }' "$build/test-suite.log"
}

# check_tree [TESTS=...]: runs the tests, shows what failed, and counts them in its last line.
check_tree() (
    # With both installed, Debian's plain `mpirun` may be either MPI's.
    case $(sed -n 's/^MPI_LIBS = //p' "$build/Makefile") in
    *-lmpich*) launcher=mpiexec.mpich ;;
    *) launcher=mpirun.openmpi ;;
    esac
    if command -v $launcher >/dev/null && ! grep -q -- '--with-mpi=/' "$build/config.log"; then
        export FARO_TEST_LAUNCHER="${FARO_TEST_LAUNCHER:-$launcher}"
    fi

    rm -f "$build/test-suite.log"
    status=0
    make -s -C "$build" check "$@" || status=$?
    [ $status -eq 0 ] || [ ! -f "$build/test-suite.log" ] || show_failures | head -n 300
    "$top/tests/support/tally" "$build/test-suite.log" || status=1
    exit $status
)
