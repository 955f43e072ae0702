#!/bin/sh
# How configure finds the CUDA toolkit, tried on toolkits that only answer where they are.
. "$FARO_TEST_SRCDIR/tests/support/tap.sh"

# make_toolkit FOLDER [FOLDER-OF-HEADERS]
make_toolkit() {
    mkdir -p "$1/bin" local/bin
    printf '#!/bin/sh\necho "#$ TOP=%s/bin/.." >&2\n' "$PWD/$1" >"$1/bin/nvcc"
    chmod +x "$1/bin/nvcc"
    [ $# -eq 1 ] || { mkdir -p "$1/$2" && touch "$1/$2/cuda_runtime_api.h"; }
}

make_wrapper() {
    printf '#!/bin/sh\nexec "%s/bin/nvcc" "$@"\n' "$PWD/$1" >local/bin/nvcc
    chmod +x local/bin/nvcc
}

expect_toolkit() {
    "$FARO_TEST_SRCDIR/config/find-cuda" "$PWD/local/bin/nvcc" >found
    readlink -f "$1" | diff - found
}

a_toolkit_is_found_through_a_link() {
    make_toolkit cuda include
    ln -s ../../cuda/bin/nvcc local/bin/nvcc
    expect_toolkit cuda
}

a_toolkit_is_found_through_a_script() {
    make_toolkit cuda targets/x86_64-linux/include
    make_wrapper cuda
    expect_toolkit cuda
}

a_distributions_toolkit_is_where_its_script_is() {
    make_toolkit local/lib/cuda
    make_wrapper local/lib/cuda
    expect_toolkit local
}

a_script_that_leads_nowhere_is_no_toolkit() {
    printf '#!/bin/sh\nexit 127\n' >nvcc
    chmod +x nvcc
    run "$FARO_TEST_SRCDIR/config/find-cuda" "$PWD/nvcc"
    expect_success
    expect_empty stdout
}

without_nvcc_there_is_no_toolkit() {
    run "$FARO_TEST_SRCDIR/config/find-cuda" "$PWD/nvcc"
    expect_success
    expect_empty stdout
}

tap_test a_toolkit_is_found_through_a_link
tap_test a_toolkit_is_found_through_a_script
tap_test a_distributions_toolkit_is_where_its_script_is
tap_test a_script_that_leads_nowhere_is_no_toolkit
tap_test without_nvcc_there_is_no_toolkit
tap_done
