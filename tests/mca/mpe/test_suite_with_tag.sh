#!/bin/sh
# The shuffler's suite once more, with mpe/tag alone.
export FARO_MCA_mpe=tag FARO_TEST_ENGINES="${FARO_TEST_ENGINES%% *}" FARO_TEST_RANKS=3
exec "$FARO_TEST_SRCDIR/tests/support/run-suite" "$FARO_TEST_BUILDDIR/tests/shuffler/suite"
