# FARO_NVTX
# Looks for the header of NVTX 3 under --with-nvtx=DIR, or else where the compiler looks and then
# in nvcc's toolkit. Sets NVTX_CFLAGS and the conditional HAVE_NVTX. There is no library to link.
AC_DEFUN([FARO_NVTX], [
    AC_REQUIRE([FARO_CUDA_HOME])
    AC_ARG_WITH([nvtx],
        [AS_HELP_STRING([--with-nvtx@<:@=DIR@:>@], [require the header of NVTX 3, for NVTX ranges])],
        [], [with_nvtx=auto])
    AC_MSG_CHECKING([for nvtx3/nvToolsExt.h])
    AS_CASE([$with_nvtx],
        [no], [faro_places=],
        [auto|yes], [faro_places="system ${faro_cuda_home:+$faro_cuda_home/include}"],
        [faro_places=$with_nvtx/include])

    faro_found=no
    faro_saved=$CPPFLAGS
    for faro_place in $faro_places; do
        # After the system's own, since a toolkit's folder has many other headers.
        AS_IF([test "$faro_place" = system], [faro_flags=], [faro_flags="-idirafter $faro_place"])
        CPPFLAGS="$faro_saved $faro_flags"
        AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <nvtx3/nvToolsExt.h>]], [[nvtxMarkA("");]])], [
            faro_found=$faro_place
            NVTX_CFLAGS="-DFARO_HAVE_NVTX $faro_flags"
            break])
    done
    CPPFLAGS=$faro_saved
    AC_MSG_RESULT([$faro_found])

    AS_CASE([$faro_found,$with_nvtx],
        [no,no], [FARO_SUMMARY_ADD([NVTX ranges], [no (--without-nvtx)])],
        [no,auto], [FARO_SUMMARY_ADD([NVTX ranges], [no (nvtx3/nvToolsExt.h was not found)])],
        [no,*], [AC_MSG_ERROR([--with-nvtx was given, but nvtx3/nvToolsExt.h is in none of: $faro_places])],
        [FARO_SUMMARY_ADD([NVTX ranges], [yes ($faro_found)])])
    AC_SUBST([NVTX_CFLAGS])
    AM_CONDITIONAL([HAVE_NVTX], [test "$faro_found" != no])
])
