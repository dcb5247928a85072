# SPDX-License-Identifier: BSD-3-Clause
# RD_CHECK_COMPILER
#
# GCC 8 accepts -std=c++17, but keeps std::filesystem in a library of its own.
AC_DEFUN([RD_CHECK_COMPILER], [
CXX="$CXX -std=c++17"
AC_MSG_CHECKING([whether $CXX supports C++17])
AC_LINK_IFELSE([RD_CXX17_PROGRAM], [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     AC_MSG_ERROR([a C++17 compiler is needed: GCC 9 or later, or Clang. On RHEL 8, install gcc-toolset. Set CXX to choose one])])
])

AC_DEFUN([RD_CXX17_PROGRAM], [AC_LANG_PROGRAM([[#include <charconv>
#include <filesystem>]], [[return std::filesystem::exists("/");]])])

# RD_CHOOSE_RUNTIME
#
# The plugin enters programs that have an older C++ library, a newer one or
# none, so it carries its own. Sets RUNTIME_LDFLAGS.
AC_DEFUN([RD_CHOOSE_RUNTIME], [
AC_ARG_ENABLE([static-runtime], [AS_HELP_STRING([--disable-static-runtime],
    [link the shared C++ library, as the sanitizers need])])
AS_IF([test "$enable_static_runtime" != no], [
    AC_MSG_CHECKING([for a static C++ library])
    rd_saved=$LDFLAGS
    LDFLAGS="$LDFLAGS -static-libstdc++ -static-libgcc"
    AC_LINK_IFELSE([RD_CXX17_PROGRAM], [AC_MSG_RESULT([yes])],
        [AC_MSG_RESULT([no])
         AC_MSG_ERROR([libstdc++.a is needed: install libstdc++-static, or pass --disable-static-runtime])])
    LDFLAGS=$rd_saved
    RUNTIME_LDFLAGS="-Wc,-static-libstdc++ -Wc,-static-libgcc -Wl,--exclude-libs,ALL -Wl,-z,defs"])
AC_SUBST([RUNTIME_LDFLAGS])

dnl libtool names the shared C++ library itself, whatever the flags say. These
dnl leave that to the compiler. libtool 2.6 keeps -nostdlib in a variable.
stdlibflag=
archive_cmds_CXX=`AS_ECHO(["$archive_cmds_CXX"]) | sed 's/ -nostdlib//'`
predep_objects_CXX= postdep_objects_CXX= postdeps_CXX=
compiler_lib_search_path_CXX=
])
