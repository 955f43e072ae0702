m4_define([faro_major], [0])
m4_define([faro_minor], [1])
m4_define([faro_patch], [0])

AC_PREREQ([2.69])
AC_INIT([Faro], [faro_major.faro_minor.faro_patch], [], [faro])
AC_CONFIG_SRCDIR([include/faro/faro.h])
AC_CONFIG_AUX_DIR([config/aux])
AC_CONFIG_MACRO_DIR([config])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AC_SUBST([FARO_VERSION_MAJOR], [faro_major])
AC_SUBST([FARO_VERSION_MINOR], [faro_minor])
AC_SUBST([FARO_VERSION_PATCH], [faro_patch])

AS_CASE([`pwd`:$srcdir], [*" "*],
    [AC_MSG_ERROR([libtool cannot build under a path with a space in it; move this folder])])

AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Werror])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_LN_S
LT_INIT([disable-static dlopen])
PKG_PROG_PKG_CONFIG

FARO_WARNINGS
FARO_RELOCATE

PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.0])
PKG_CHECK_MODULES([XXHASH], [libxxhash >= 0.8])
# Only some builds of xxHash choose their vector instructions at run time.
AC_CHECK_LIB([xxhash], [XXH3_64bits_withSeed_dispatch],
    [AC_CHECK_HEADER([xxh_x86dispatch.h], [XXHASH_CFLAGS="$XXHASH_CFLAGS -DFARO_HAVE_XXH_DISPATCH"])],
    [], [$XXHASH_LIBS])
FARO_OPTIONAL([check], [CHECK], [check], [make check])

FARO_OPTIONAL([mpi], [MPI], [ompi-c mpich mpi], [comm/mpi])
FARO_OPTIONAL([mpich], [MPICH], [mpich], [tests on MPICH])

FARO_OPTIONAL([pmix], [PMIX], [pmix], [bootstrap/pmix], [AC_LANG_PROGRAM([[#include <pmix.h>]], [[
    /* The newest of what the component uses: PMIx 4.2.2 has them all. */
    const pmix_status_t codes[] = {PMIX_ERR_PROC_ABORTED_BY_SIG, PMIX_ERR_PROC_TERM_WO_SYNC,
                                   PMIX_ERR_PROC_KILLED_BY_CMD, PMIX_ERR_EXIT_NONZERO_TERM};
    return codes[0];]])])
FARO_OPTIONAL([ucx], [UCX], [ucx], [comm/ucx])
FARO_OPTIONAL([ofi], [OFI], [libfabric], [comm/ofi])
AC_SUBST([OFI_LIBDIR], [`PKG_CONFIG_PATH=$faro_path $PKG_CONFIG --variable=libdir $faro_name 2>/dev/null`])
FARO_CUDA

FARO_OPTIONAL([zlib], [ZLIB], [zlib], [gzip input])
FARO_OPTIONAL([libarchive], [LIBARCHIVE], [libarchive], [other compression])

FARO_OPTIONAL([python], [PYTHON], [python3], [Python package])

FARO_NVTX

AC_CONFIG_FILES([Makefile include/faro/version.h
                 config/faro.pc config/faro-config.cmake config/faro-config-version.cmake])
AC_OUTPUT

FARO_SUMMARY
