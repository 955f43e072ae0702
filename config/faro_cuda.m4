# The CUDA toolkit, which has no dependable pkg-config file.

# FARO_CUDA_HOME
# Sets faro_cuda_home to the folder of nvcc's toolkit, or to nothing.
AC_DEFUN([FARO_CUDA_HOME], [
    AC_PATH_PROG([NVCC], [nvcc], [], [$PATH$PATH_SEPARATOR/usr/local/cuda/bin])
    faro_cuda_home=`"$srcdir/config/find-cuda" "$NVCC"`
])

# FARO_CUDA
# Adds --with-cuda[=DIR], and sets CUDA_CFLAGS, CUDA_LIBS and the conditional HAVE_CUDA. Without a
# DIR the toolkit is the one that nvcc belongs to. Nothing is compiled with nvcc.
AC_DEFUN([FARO_CUDA], [
    AC_REQUIRE([FARO_CUDA_HOME])
    AC_ARG_WITH([cuda],
        [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@], [require the CUDA toolkit, for accelerator/cuda])],
        [], [with_cuda=auto])
    faro_cuda=
    faro_reason="no nvcc on the PATH leads to a toolkit"
    AS_CASE([$with_cuda],
        [no], [faro_reason=--without-cuda],
        [auto|yes], [faro_cuda=$faro_cuda_home],
        [faro_cuda=$with_cuda])

    faro_found=no
    AS_IF([test -n "$faro_cuda"], [
        faro_reason="$faro_cuda has no static CUDA runtime of version 12.5 or later"
        CUDA_CFLAGS=
        CUDA_LIBS="-lcudart_static -ldl -lrt -lpthread"
        # A distribution's toolkit lies in the compiler's own folders.
        AS_IF([test "$faro_cuda" != /usr], [
            for faro_dir in "$faro_cuda" "$faro_cuda"/targets/*; do
                AS_IF([test -f "$faro_dir/include/cuda_runtime_api.h"], [break])
            done
            CUDA_CFLAGS="-isystem $faro_dir/include"
            AS_IF([test -d "$faro_dir/lib64"], [faro_dir=$faro_dir/lib64], [faro_dir=$faro_dir/lib])
            CUDA_LIBS="-L$faro_dir $CUDA_LIBS"])

        AC_MSG_CHECKING([for the CUDA runtime in $faro_cuda])
        faro_cppflags=$CPPFLAGS faro_libs=$LIBS
        CPPFLAGS="$CPPFLAGS $CUDA_CFLAGS" LIBS="$CUDA_LIBS $LIBS"
        AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <cudaTypedefs.h>
                                          #include <cuda_runtime_api.h>]],
                [[_Static_assert(CUDART_VERSION >= 12050, ""); return cudaGetLastError();]])],
            [faro_found=yes])
        CPPFLAGS=$faro_cppflags LIBS=$faro_libs
        AC_MSG_RESULT([$faro_found])])

    AS_CASE([$faro_found,$with_cuda],
        [no,no|no,auto], [
            CUDA_CFLAGS= CUDA_LIBS=
            FARO_SUMMARY_ADD([accelerator/cuda], [no ($faro_reason)])],
        [no,*], [AC_MSG_ERROR([--with-cuda was given, but $faro_reason])],
        [FARO_SUMMARY_ADD([accelerator/cuda], [yes ($faro_cuda)])])
    AC_SUBST([CUDA_CFLAGS])
    AC_SUBST([CUDA_LIBS])
    AM_CONDITIONAL([HAVE_CUDA], [test "$faro_found" = yes])
])
