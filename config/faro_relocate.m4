# Paths from one installed folder to another, so that an installed tree works wherever it is moved.

# FARO_EXPAND_DIR(variable, directory variable): the folder, with no variable left in it.
AC_DEFUN([FARO_EXPAND_DIR], [
    $1=`
        test "x$prefix" != xNONE || prefix=$ac_default_prefix
        test "x$exec_prefix" != xNONE || exec_prefix=$prefix
        eval "dir=\"$$2\""; eval "dir=\"$dir\""; eval "dir=\"$dir\""
        AS_ECHO(["$dir/"]) | sed 's|//*|/|g'`
])

# FARO_RELATIVE_DIR(VARIABLE, from, to, origin)
# Sets VARIABLE to the folder `to`, spelled from `origin`, which stands for the folder `from` and
# ends with a slash unless it is empty. A folder outside the prefix, such as /etc, stays absolute.
AC_DEFUN([FARO_RELATIVE_DIR], [
    FARO_EXPAND_DIR([faro_root], [prefix])
    FARO_EXPAND_DIR([faro_from], [$2])
    FARO_EXPAND_DIR([faro_to], [$3])
    AS_CASE([$faro_from:$faro_to],
        ["$faro_root"*:"$faro_root"*], [
            faro_up=`AS_ECHO(["${faro_from@%:@"$faro_root"}"]) | sed 's|[[^/]]*/|../|g'`
            faro_to='$4'$faro_up${faro_to@%:@"$faro_root"}])
    AC_SUBST([$1], [${faro_to%/}])
])

AC_DEFUN([FARO_RELOCATE], [
    FARO_RELATIVE_DIR([LIBDIR_FROM_BINDIR], [bindir], [libdir], [$$ORIGIN/])
    FARO_RELATIVE_DIR([SYSCONFDIR_FROM_LIBDIR], [libdir], [sysconfdir], [])
    FARO_RELATIVE_DIR([INCLUDEDIR_FROM_LIBDIR], [libdir], [includedir], [])
    FARO_RELATIVE_DIR([PC_INCLUDEDIR], [libdir], [includedir], [${libdir}/])
    FARO_RELATIVE_DIR([PC_PREFIX], [libdir], [prefix], [${libdir}/])
])
