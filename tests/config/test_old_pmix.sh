#!/bin/sh
# configure, given a PMIx that lacks what bootstrap/pmix uses.
. "$FARO_TEST_SRCDIR/tests/support/tap.sh"

configure_with_old_pmix() {
    [ ! -e "$FARO_TEST_SRCDIR/config.status" ] || skip "the source folder is configured"
    old=$tap_root/old
    mkdir -p "$old"
    echo 'typedef int pmix_status_t;' >"$old/pmix.h"
    printf '%s\n' 'Name: pmix' 'Description: old' 'Version: 3.2.3' "Cflags: -I$old" >"$old/pmix.pc"
    run env PKG_CONFIG_PATH="$old:${PKG_CONFIG_PATH-}" "$FARO_TEST_SRCDIR/configure" \
        --cache-file="$old/cache" --disable-dependency-tracking --no-create "$@"
}

an_old_pmix_is_left_out_with_the_reason() {
    configure_with_old_pmix
    expect_success
    grep 'bootstrap/pmix  *no (the headers of pmix 3.2.3 are missing or too old' stdout
}

an_old_pmix_that_is_required_is_an_error() {
    configure_with_old_pmix --with-pmix
    expect_failure
    expect_in stderr "--with-pmix was given" "pmix 3.2.3"
}

tap_test an_old_pmix_is_left_out_with_the_reason
tap_test an_old_pmix_that_is_required_is_an_error
tap_done
