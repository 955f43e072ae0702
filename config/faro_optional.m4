# Optional libraries, and the summary that tells which were found.

# FARO_OPTIONAL(option, PREFIX, pkg-config names, what it enables, [program])
# Adds --with-option, and sets PREFIX_CFLAGS, PREFIX_LIBS and the conditional HAVE_PREFIX from the
# first name that pkg-config knows. --with-option=NAME picks the name, and --with-option=/DIR looks
# under that prefix first. With a program, a version that cannot compile it counts as missing.
AC_DEFUN([FARO_OPTIONAL], [
    AC_ARG_WITH([$1],
        [AS_HELP_STRING([--with-$1@<:@=DIR|PACKAGE@:>@], [require $1, for $4])],
        [], [with_$1=auto])
    faro_names="$3"
    faro_path=$PKG_CONFIG_PATH
    AS_CASE([$with_$1],
        [auto|yes], [],
        [no], [faro_names=],
        [/*], [faro_path="$with_$1/lib/pkgconfig:$with_$1/lib64/pkgconfig:$faro_path"],
        [faro_names=$with_$1])

    AC_MSG_CHECKING([for $1])
    faro_found=no
    for faro_name in $faro_names; do
        AS_IF([faro_version=`PKG_CONFIG_PATH=$faro_path $PKG_CONFIG --modversion $faro_name 2>/dev/null`], [
            faro_found="$faro_name $faro_version"
            # Their headers are not held to our warnings.
            $2_CFLAGS=`PKG_CONFIG_PATH=$faro_path $PKG_CONFIG --cflags $faro_name |
                sed 's/^-I/-isystem /; s/ -I/ -isystem /g'`
            $2_LIBS=`PKG_CONFIG_PATH=$faro_path $PKG_CONFIG --libs $faro_name`
            break])
    done
    faro_reason="pkg-config knows none of: $faro_names"
    m4_ifval([$5], [AS_IF([test "$faro_found" != no], [
        faro_saved_CPPFLAGS=$CPPFLAGS
        CPPFLAGS="$CPPFLAGS -D_GNU_SOURCE $$2_CFLAGS"
        AC_COMPILE_IFELSE([$5], [], [
            faro_reason="the headers of $faro_found are missing or too old; see config.log"
            faro_found=no])
        CPPFLAGS=$faro_saved_CPPFLAGS])])
    AC_MSG_RESULT([$faro_found])

    AS_CASE([$faro_found,$with_$1],
        [no,no], [FARO_SUMMARY_ADD([$4], [no (--without-$1)])],
        [no,auto], [FARO_SUMMARY_ADD([$4], [no ($faro_reason)])],
        [no,*], [AC_MSG_ERROR([--with-$1 was given, but $faro_reason])],
        [FARO_SUMMARY_ADD([$4], [yes ($faro_found)])])
    AC_SUBST([$2_CFLAGS])
    AC_SUBST([$2_LIBS])
    AM_CONDITIONAL([HAVE_$2], [test "$faro_found" != no])
])

# FARO_SUMMARY_ADD(feature, verdict)
AC_DEFUN([FARO_SUMMARY_ADD], [
    faro_summary="$faro_summary
`printf '  %-18s' '$1'`$2"
])

AC_DEFUN([FARO_SUMMARY], [
    AS_ECHO([""])
    AS_ECHO(["$PACKAGE_STRING, to be installed in $prefix:$faro_summary"])
])
