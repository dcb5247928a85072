# SPDX-License-Identifier: BSD-3-Clause
# RD_CHOOSE_DESTINATION
#
# UCX 1.22 and later load whatever is in their own module folder. So a UCX that
# the user names is the default prefix, unless it is the system's. Sets
# ACTIVATION to a sentence on how to switch the installed plugin on.
AC_DEFUN([RD_CHOOSE_DESTINATION], [
AS_CASE([$prefix:$with_ucx:$UCX_PREFIX],
    [NONE:check:*|NONE:yes:*|NONE:*:/usr], [prefix=$ac_default_prefix],
    [NONE:*], [prefix=$UCX_PREFIX])
AS_IF([test "$prefix:$exec_prefix:$libdir" = "$UCX_PREFIX"':NONE:${exec_prefix}/lib'],
      [libdir='${exec_prefix}'${UCX_LIBDIR#"$UCX_PREFIX"}])

rd_modules=`test "$exec_prefix" = NONE && exec_prefix=$prefix
            eval "eval echo \"$libdir/ucx\""`
rd_preload="export LD_PRELOAD=$rd_modules/libuct_rocmdmabuf.so.0"
AS_IF([test "$rd_modules" = "$UCX_LIBDIR/ucx"],
    [ACTIVATION="The UCX in $UCX_PREFIX loads the plugin by itself if it is 1.22 or later. For any other: $rd_preload"],
    [ACTIVATION="To activate the plugin: $rd_preload"])
AC_SUBST([ACTIVATION])
])

# RD_PRINT_SUMMARY
AC_DEFUN([RD_PRINT_SUMMARY], [
AC_MSG_NOTICE([$PACKAGE_STRING
    UCX:        $UCX_SERIES in $UCX_PREFIX
    ROCm:       $ROCM_PREFIX
    rdma-core:  $VERBS_PREFIX
    Simulator:  $SIMULATOR
    GoogleTest: ${GTEST_PREFIX:-no, so no tests}
    Prefix:     $prefix
$ACTIVATION])
])
