# SPDX-License-Identifier: BSD-3-Clause
# RD_FIND_CLIENTS
#
# The programs that test/clients runs on the plugin. All are optional: a test
# whose client is missing is skipped.
AC_DEFUN([RD_FIND_CLIENTS], [
RD_FIND_HIP
RD_FIND_MPI([OPENMPI], [openmpi], [Open MPI], [mpi-ext.h])
RD_FIND_MPI([MPICH], [mpich], [MPICH], [mpi_proto.h])
])

# RD_FIND_HIP
#
# Sets HIP_LIBRARY. It asks for no header, since conda-forge's HIP has none.
AC_DEFUN([RD_FIND_HIP], [
AC_ARG_WITH([hip], [AS_HELP_STRING([--with-hip=DIR],
    [prefix of HIP, for tests (default: that of ROCm)])], [], [with_hip=check])
AC_MSG_CHECKING([for HIP, for tests])
AS_CASE([$with_hip], [yes|check], [rd_hip=$ROCM_PREFIX], [rd_hip=$with_hip])
HIP_LIBRARY=
AS_IF([test "$with_hip" != no], [
    for rd_dir in "lib/`$CXX -print-multiarch 2>/dev/null`" lib64 lib; do
        AS_IF([test -r "$rd_hip/$rd_dir/libamdhip64.so"],
              [HIP_LIBRARY=`cd "$rd_hip/$rd_dir" && pwd`/libamdhip64.so; break])
    done])
AC_MSG_RESULT([${HIP_LIBRARY:-no}])
AS_CASE([$with_hip:$HIP_LIBRARY],
    [check:|no:], [DEPENDENCY_OPTIONS="$DEPENDENCY_OPTIONS --without-hip"],
    [*:], [AC_MSG_ERROR([HIP not found: no libamdhip64.so under $rd_hip])],
    [DEPENDENCY_OPTIONS="$DEPENDENCY_OPTIONS --with-hip=`cd "$rd_hip" && pwd`"])
AC_SUBST([HIP_LIBRARY])
])

# RD_FIND_MPI(VAR, option, description, a header that the other MPI lacks)
AC_DEFUN([RD_FIND_MPI], [
RD_FIND_PREFIX([$1], [$2], [$3, for tests], [$4], [], [$UCX_PREFIX], [:])
AS_IF([test -n "$$1_PREFIX"], [RD_FIND_LIBDIR([$1], [mpi])])
AM_CONDITIONAL([HAVE_$1], [test -n "$$1_PREFIX"])
])
