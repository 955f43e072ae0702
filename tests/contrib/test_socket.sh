#!/bin/sh
# Runs test_socket.c over the example transport, as it was built in the tree.
here=$FARO_TEST_BUILDDIR/tests/contrib

export FARO_TEST_ENGINES=socket FARO_MCA_mca_base_component_path="$here/.libs:SYSTEM_DEFAULT"
exec "$FARO_TEST_SRCDIR/tests/support/run-suite" "$here/socket_suite"
