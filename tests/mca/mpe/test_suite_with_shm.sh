#!/bin/sh
# The shuffler's suite once more, with small slabs of shared memory from the first shuffle on. The
# ranks are processes if they can be.
export FARO_MCA_mpe_shm_threshold=0 FARO_MCA_mpe_shm_slab_size=64K
export FARO_TEST_ENGINES="${FARO_TEST_ENGINES##* }" FARO_TEST_RANKS=2
exec "$FARO_TEST_SRCDIR/tests/support/run-suite" "$FARO_TEST_BUILDDIR/tests/shuffler/suite"
