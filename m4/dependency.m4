# SPDX-License-Identifier: BSD-3-Clause
# RD_FIND_PREFIX(VAR, option, description, header, pkg-config module,
#                usual prefixes, if-missing)
#
# Handles --with-OPTION=DIR. Sets VAR_PREFIX to the installation that holds the
# header, and VAR_CPPFLAGS to match. A prefix that the user names must hold it.
# Otherwise pkg-config is asked first.
# DEPENDENCY_OPTIONS collects the options that find the same ones again.
AC_DEFUN([RD_FIND_PREFIX], [
AC_ARG_WITH([$2], [AS_HELP_STRING([--with-$2=DIR],
    [prefix of $3 (default: search)])], [], [with_$2=check])
AC_MSG_CHECKING([for $3])
AS_CASE([$with_$2],
    [yes|check],
    [rd_candidates="m4_ifval([$5], [RD_PKG_PREFIX([$5]) ])$6 $CONDA_PREFIX /usr/local /usr"],
    [no], [rd_candidates=],
    [rd_candidates=$with_$2])
$1_PREFIX=
for rd_dir in $rd_candidates; do
    AS_IF([test -r "$rd_dir/include/$4"],
          [$1_PREFIX=`cd "$rd_dir" && pwd`; break])
done
AC_MSG_RESULT([${$1_PREFIX:-no}])
AS_IF([test -z "$$1_PREFIX"], [
    rd_problem="$3 not found: no include/$4 under: `echo $rd_candidates`. Install its development files or pass --with-$2=DIR"
    AS_IF([test "$with_$2" = no], [rd_problem="$3 is needed: --without-$2 is not possible"])
    AS_CASE([$with_$2],
        [check|no], [m4_default([$7], [AC_MSG_ERROR([$rd_problem])])],
        [AC_MSG_ERROR([$rd_problem])])])
dnl -isystem /usr/include would break the C++ library's #include_next.
AS_CASE([$$1_PREFIX], [/usr|""], [$1_CPPFLAGS=],
        [$1_CPPFLAGS="-isystem $$1_PREFIX/include"])
DEPENDENCY_OPTIONS="$DEPENDENCY_OPTIONS --with-$2=${$1_PREFIX:-no}"
AC_SUBST([DEPENDENCY_OPTIONS])
AC_SUBST([$1_PREFIX])
AC_SUBST([$1_CPPFLAGS])
])

# RD_FIND_LIBDIR(VAR, library name)
#
# Sets VAR_LIBDIR and VAR_LDFLAGS for a library below VAR_PREFIX, and
# defines VAR_RUNDIR, where to look for it if the dynamic loader finds none.
AC_DEFUN([RD_FIND_LIBDIR], [
AC_MSG_CHECKING([for lib$2])
$1_LIBDIR=
for rd_dir in "lib/`$CXX -print-multiarch 2>/dev/null`" lib64 lib; do
    AS_IF([test -r "$$1_PREFIX/$rd_dir/lib$2.so"],
          [$1_LIBDIR=`cd "$$1_PREFIX/$rd_dir" && pwd`; break])
done
AC_MSG_RESULT([${$1_LIBDIR:-no}])
AS_IF([test -z "$$1_LIBDIR"],
      [AC_MSG_ERROR([$$1_PREFIX has the headers of lib$2 but no lib$2.so])])
AS_IF([test "$$1_PREFIX" = /usr], [$1_LDFLAGS=],
      [test "$enable_portable" = yes],
      [$1_LDFLAGS="-L$$1_LIBDIR -Wl,-rpath-link,$$1_LIBDIR"],
      [$1_LDFLAGS="-L$$1_LIBDIR -Wl,-rpath,$$1_LIBDIR"])
AS_IF([test "$enable_portable" = yes], [rd_dir=/usr/local/lib], [rd_dir=$$1_LIBDIR])
AC_DEFINE_UNQUOTED([$1_RUNDIR], ["$rd_dir"], [The last place to look for lib$2.])
AC_SUBST([$1_LIBDIR])
AC_SUBST([$1_LDFLAGS])
])

# RD_PREFIX_OF(program): the prefix of a program on PATH, as shell text.
AC_DEFUN([RD_PREFIX_OF], [`command -v $1 | sed 's,/bin/$1$,,'`])

# RD_PKG_PREFIX(module): the prefix that pkg-config gives it, as shell text.
AC_DEFUN([RD_PKG_PREFIX], [`$PKG_CONFIG --variable=prefix $1 2>/dev/null`])
