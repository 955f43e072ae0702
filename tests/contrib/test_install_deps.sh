#!/bin/sh
# contrib/install-deps, on machines that are made of mocks: its PATH holds nothing real but grep and env.
. "$FARO_TEST_SRCDIR/tests/support/tap.sh"

# mock NAME SCRIPT
mock() {
    mkdir -p bin
    printf '#!/bin/sh\n%s\n' "$2" >"bin/$1"
    chmod +x "bin/$1"
}

# debian UID MISSING-PACKAGE
debian() {
    mock id "echo $1"
    mock dpkg-query "[ \"\$4\" != $2 ] && echo install ok installed"
    mock apt-get 'echo "$*" >>calls'
    ln -s "$(command -v grep)" "$(command -v env)" bin
    : >calls
}

install_deps() {
    run env -u CC PATH="$PWD/bin" "$FARO_TEST_SRCDIR/contrib/install-deps" "$@"
}

root_installs_only_what_is_missing_for_the_level() {
    debian 0 cmake
    install_deps build
    expect_success
    expect_empty calls
    install_deps test
    expect_success
    expect_in calls update "--no-install-recommends cmake"
    expect_not_in calls libhwloc-dev
}

another_user_goes_through_sudo_or_is_told_what_to_run() {
    debian 1000 libhwloc-dev
    install_deps build
    expect_failure
    expect_in stderr "apt-get install libhwloc-dev"
    expect_empty calls
    mock sudo 'echo sudo >>calls; exec "$@"'
    install_deps build
    expect_success
    expect_in calls sudo libhwloc-dev
}

a_failed_installation_is_a_failure() {
    debian 0 check
    mock apt-get 'exit 100'
    install_deps test
    expect_failure
    expect_in stderr "apt-get install check"
}

another_system_is_told_what_to_install_and_goes_on_if_it_can() {
    mock cc true
    mock make true
    mock pkg-config false
    install_deps build
    expect_failure
    expect_in stderr libhwloc-dev xxHash
    mock pkg-config true
    install_deps build
    expect_success
}

tap_test root_installs_only_what_is_missing_for_the_level
tap_test another_user_goes_through_sudo_or_is_told_what_to_run
tap_test a_failed_installation_is_a_failure
tap_test another_system_is_told_what_to_install_and_goes_on_if_it_can
tap_done
