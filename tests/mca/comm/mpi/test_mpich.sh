#!/bin/sh
# The suites over a comm/mpi that was built for MPICH, under MPICH's launcher.
# shellcheck source=tests/support/tap.sh
. "$FARO_TEST_SRCDIR/tests/support/tap.sh"

mpich=tests/mca/comm/mpi/mpich

# passes_with_mpich SUITE [RANK COUNTS]
passes_with_mpich() {
    plugins=$FARO_TEST_BUILDDIR/$mpich/.libs
    [ -e "$plugins/mca_comm_mpi.so" ] || skip "configure found no MPICH"
    command -v mpiexec.hydra >/dev/null || skip "no launcher mpiexec.hydra"

    export FARO_MCA_mca_base_component_path="$plugins:$FARO_TEST_BUILDDIR/.libs/faro"
    export FARO_TEST_ENGINES=mpi FARO_TEST_LAUNCHER=mpiexec.hydra FARO_TEST_RANKS="${2-}"
    unset FARO_TEST_LIBRARY_PATH
    "$FARO_TEST_SRCDIR/tests/support/run-suite" "$FARO_TEST_BUILDDIR/$1" >results || {
        grep -v '^ok' results
        exit 1
    }
    expect_in results '[mpi, '
}

tap_test passes_with_mpich $mpich/suite
tap_test passes_with_mpich tests/mca/comm/datatype/suite
tap_test passes_with_mpich tests/mca/comm/base/suite 3
tap_test passes_with_mpich tests/shuffler/suite 3
tap_done
