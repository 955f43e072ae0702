#!/bin/sh
# Runs pytest on the package in the build folder, and reports each of its tests in TAP.
set -eu
python=${FARO_TEST_PYTHON:-$FARO_TEST_BUILDDIR/venv/bin/python}
if [ ! -x "$python" ]; then
    echo "1..0 # SKIP there is no $python; contrib/run-tests makes it"
    exit 0
fi
make -s -C "$FARO_TEST_BUILDDIR" python-package >&2

export PYTHONPATH="$FARO_TEST_BUILDDIR/python:$FARO_TEST_SRCDIR/tests/bindings/python"
cd "$FARO_TEST_SRCDIR"
set -- "$python" -m pytest -p no:cacheprovider "$@"
# Dask's scheduler listens on every interface, so the tests get a network with only loopback.
for isolate in "unshare -n" "unshare -rn"; do
    if $isolate ip link set lo up 2>/dev/null; then
        # shellcheck disable=SC2086,SC2016 # a command with its option, and words for the inner shell
        set -- $isolate sh -c 'ip link set lo up && exec "$@"' sh "$@"
        export FARO_TEST_IS_ISOLATED=1
        break
    fi
done
# Automake reads the TAP on standard output, and keeps pytest's own report in the log.
FARO_TEST_TAP_FD=3 exec "$@" 3>&1 1>&2
