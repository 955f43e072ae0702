#!/bin/sh
# The installed tree, as `make stage` leaves it: away from its prefix.
. "$FARO_TEST_SRCDIR/tests/support/tap.sh"

stage=$FARO_TEST_BUILDDIR/stage
library=$(find "$stage" -name libfaro.so)
libdir=${library#"$stage"/}
libdir=${libdir%/*}

write_program() {
    cat >program.c <<'END'
#include <faro/faro.h>
#include <stdio.h>
int main(void)
{
    faro_context_t *ctx;
    if (faro_init(NULL, &ctx) != FARO_OK) {
        fprintf(stderr, "%s\n", faro_error_message());
        return 1;
    }
    puts(faro_components(ctx));
    return faro_finalize(ctx) != FARO_OK;
}
END
}

the_library_exports_just_what_the_headers_declare() {
    nm -D --defined-only "$library" | awk '{ print $3 }' | sort >exported
    declared_symbols "$stage"/include/faro/*.h >declared
    expect_in exported faro_init
    diff declared exported
    [ "$(grep -c '^faro_' exported)" -eq "$(wc -l <exported)" ]
}

the_library_has_a_versioned_soname_and_links_no_transport() {
    readelf -d "$library" >dynamic
    expect_in dynamic "[libfaro.so.1]"
    ldd "$library" | awk '{ print $1 }' >needed
    expect_in needed libhwloc
    for name in libmpi libuc libpmix libcuda; do
        expect_not_in needed $name
    done
}

a_plugin_exports_only_its_descriptor() {
    for plugin in "$stage/$libdir"/faro/*; do
        nm -D --defined-only "$plugin" | awk '$3 !~ /^_/ { print $3 }' >exported
        echo "faro_$(basename "$plugin" .so)_component" | diff - exported
    done
}

# each_header_compiles_alone COMPILER FLAG...
each_header_compiles_alone() {
    command -v "$1" >/dev/null || skip "no $1"
    for header in "$stage"/include/faro/*.h; do
        case $header in
        *mpi.h) [ -n "$(configured MPI_LIBS)" ] || continue ;;
        *ucx.h) [ -n "$(configured UCX_LIBS)" ] || continue ;;
        esac
        printf '#include <faro/%s>\n' "${header##*/}" "${header##*/}" >"${header##*/}.c"
    done
    printf '#include <faro/faro.h>\nfaro_options_t options = FARO_OPTIONS_INIT;\n' >options.c
    # shellcheck disable=SC2046
    "$@" -Wall -Wextra -Wpedantic -Werror -fsyntax-only -I"$stage/include" \
        $(configured MPI_CFLAGS) $(configured UCX_CFLAGS) ./*.c
}

# the_main_header_is_quiet_in_a_strict_program COMPILER FLAG...
the_main_header_is_quiet_in_a_strict_program() {
    command -v "$1" >/dev/null || skip "no $1"
    echo '#include <faro/faro.h>' | "$@" -O2 -Wall -Wextra -Wshadow -Wconversion -Wcast-qual \
        -Wundef -Werror -fsyntax-only -I"$stage/include" -
}

inline_calls_compile_for_any_processor_and_syntax() {
    [ "$(uname -m)" = x86_64 ] || skip "not x86-64"
    cat >caller.c <<'END'
#include <faro/faro.h>
__attribute__((target("arch=haswell"))) int special(faro_shuffler_t *shuffler, faro_slot_t *slot)
{
    return faro_shuffler_reserve(shuffler, 0, 0, 8, slot);
}
END
    compile -O2 -c -I"$stage/include" caller.c
    compile -O2 -c -I"$stage/include" -masm=intel caller.c
}

the_main_header_needs_no_other_library() {
    echo '#include <faro/faro.h>' | compile -I"$stage/include" -M -x c - >included
    expect_in included faro/shuffler.h
    for name in mpi.h ucp.h pmix.h hwloc.h cuda_runtime; do
        expect_not_in included "/$name"
    done
}

a_moved_tree_uses_its_own_library_components_and_parameter_file() {
    cp -R "$stage" "new place"
    mkdir -p "new place/etc"
    echo "checksum = yes" >"new place/etc/faro-mca-params.conf"
    for tool in "new place"/bin/*; do
        ldd "$tool" | grep libfaro >found
        expect_in found "/new place/"
    done
    run env -u FARO_MCA_checksum "new place/bin/faro_info" --all --parsable
    expect_success
    expect_in stdout "/new place/$libdir/faro/mca_comm_self.so"
    [ "$(configured SYSCONFDIR_FROM_LIBDIR)" != ../etc ] || expect_in stdout checksum:value:yes

    run "new place/bin/faro_shuffle" -k country -p 2 -o out "$FARO_TEST_SRCDIR/contrib/sample.csv"
    expect_success
    [ "$(cat out/part-* | wc -l)" -eq 22 ]
}

pkg_config_builds_a_program_and_knows_the_plugin_folder() {
    export PKG_CONFIG_PATH="$stage/$libdir/pkgconfig"
    [ -f "$(pkg-config --variable=plugindir faro)/mca_comm_self.so" ]
    write_program
    # shellcheck disable=SC2046
    compile program.c $(pkg-config --cflags --libs faro)
    run ./a.out
    expect_success
    expect_in stdout comm/self
}

cmake_finds_a_fitting_version_and_builds_a_program() {
    command -v cmake >/dev/null || skip "no cmake"
    write_program
    cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.13)
project(program C)
find_package(faro 99 QUIET)
if(faro_FOUND)
    message(FATAL_ERROR "a version that does not exist was found")
endif()
find_package(faro 0.1 REQUIRED)
add_executable(program program.c)
target_link_libraries(program faro::faro)
END
    CC=$(configured CC) CFLAGS=$(configured CFLAGS) cmake -S . -B build -DCMAKE_PREFIX_PATH="$stage"
    cmake --build build
    run build/program
    expect_success
    expect_in stdout comm/self
}

each_tool_has_a_sound_manual() {
    command -v groff >/dev/null || skip "no groff"
    for tool in "$stage"/bin/*; do
        run groff -man -ww -Tutf8 -z "$stage/share/man/man1/${tool##*/}.1"
        expect_success
        expect_empty stderr
    done
}

uninstall_removes_every_file() {
    prefix=$(configured prefix)
    mkdir -p "root${prefix%/*}"
    cp -R "$stage" "root$prefix"
    make -s -C "$FARO_TEST_BUILDDIR" uninstall DESTDIR="$PWD/root"
    find root ! -type d >left
    expect_empty left
}

configure_refuses_a_path_that_libtool_would_split() {
    mkdir "a b" && cd "a b"
    run "$FARO_TEST_SRCDIR/configure"
    expect_failure
    expect_in stderr "a path with a space"
}

unset MAKEFLAGS
tap_test the_library_exports_just_what_the_headers_declare
tap_test the_library_has_a_versioned_soname_and_links_no_transport
tap_test a_plugin_exports_only_its_descriptor
tap_test each_header_compiles_alone cc -std=c99
tap_test each_header_compiles_alone cc -std=c11
tap_test each_header_compiles_alone c++ -std=c++11 -x c++
tap_test the_main_header_is_quiet_in_a_strict_program cc -x c -Wdeclaration-after-statement
tap_test the_main_header_is_quiet_in_a_strict_program c++ -x c++ -Wold-style-cast
tap_test the_main_header_is_quiet_in_a_strict_program clang++ -x c++ -Wold-style-cast
tap_test inline_calls_compile_for_any_processor_and_syntax
tap_test the_main_header_needs_no_other_library
tap_test a_moved_tree_uses_its_own_library_components_and_parameter_file
tap_test pkg_config_builds_a_program_and_knows_the_plugin_folder
tap_test cmake_finds_a_fitting_version_and_builds_a_program
tap_test each_tool_has_a_sound_manual
tap_test uninstall_removes_every_file
tap_test configure_refuses_a_path_that_libtool_would_split
tap_done
