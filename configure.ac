# SPDX-License-Identifier: BSD-3-Clause
AC_PREREQ([2.69])
AC_INIT([ucx-rocm-dmabuf], [0.3.0])
AC_CONFIG_SRCDIR([autogen.sh])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT([disable-static])
AC_LANG([C++])

RD_CHECK_COMPILER
RD_CHOOSE_RUNTIME
AC_ARG_VAR([PKG_CONFIG], [the pkg-config program])
AC_ARG_VAR([PKG_CONFIG_PATH], [folders that pkg-config searches first])
AC_CHECK_TOOL([PKG_CONFIG], [pkg-config], [false])

AC_ARG_ENABLE([portable], [AS_HELP_STRING([--enable-portable],
    [record no path of a dependency, for a build that runs elsewhere])])
AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
WARN_CXXFLAGS="-Wall -Wextra"
AS_IF([test "$enable_werror" = yes], [WARN_CXXFLAGS="$WARN_CXXFLAGS -Werror"])
AC_SUBST([WARN_CXXFLAGS])

RD_FIND_PREFIX([UCX], [ucx], [UCX], [uct/api/uct.h], [ucx],
               [RD_PREFIX_OF([ucx_info]) /opt/ucx])
RD_FIND_LIBDIR([UCX], [uct])
AC_MSG_CHECKING([the version of UCX's headers])
UCX_SERIES=`$AWK '/define UCT_VERNO_MAJOR/ { major = $3 }
                  /define UCT_VERNO_MINOR/ { print major "." $3 }' \
                "$UCX_PREFIX/include/uct/api/version.h"`
AC_MSG_RESULT([$UCX_SERIES])
AS_CASE([$UCX_SERIES], [[1.1[6-9]|1.2[0-3]]], [],
    [AC_MSG_ERROR([UCX $UCX_SERIES in $UCX_PREFIX is not supported: 1.16 to 1.23 is needed. Pass --with-ucx=DIR])])
AC_SUBST([UCX_SERIES])

RD_FIND_PREFIX([ROCM], [rocm], [ROCm], [hsa/hsa_ext_amd.h], [],
               [$ROCM_PATH /opt/rocm $UCX_PREFIX])
AS_IF([grep hsa_amd_vmem_retain_alloc_handle \
           "$ROCM_PREFIX/include/hsa/hsa_ext_amd.h" >/dev/null], [],
    [AC_MSG_ERROR([the ROCr in $ROCM_PREFIX is too old: ROCm 6.1 or later is needed. Pass --with-rocm=DIR])])
RD_FIND_LIBDIR([ROCM], [hsa-runtime64])
dnl conda's ROCr needs the C++ library beside it, and a test program loads it too
dnl late to ask. UCX's folder comes first because ROCr's may hold another UCX.
AS_IF([test "$enable_portable" != yes && test "$ROCM_PREFIX" != /usr &&
       test -r "$ROCM_LIBDIR/libstdc++.so.6"],
      [LDFLAGS="$LDFLAGS ${UCX_LDFLAGS#* } -Wl,-rpath,$ROCM_LIBDIR"])

RD_FIND_PREFIX([VERBS], [verbs], [rdma-core], [infiniband/verbs.h], [libibverbs],
               [$UCX_PREFIX])
AS_IF([grep ibv_reg_dmabuf_mr \
           "$VERBS_PREFIX/include/infiniband/verbs.h" >/dev/null], [],
    [AC_MSG_ERROR([the rdma-core in $VERBS_PREFIX is too old: version 34 or later is needed. Pass --with-verbs=DIR])])
RD_FIND_LIBDIR([VERBS], [ibverbs])

RD_FIND_PREFIX([ZLIB], [zlib], [zlib], [zlib.h], [zlib], [$UCX_PREFIX])
RD_FIND_LIBDIR([ZLIB], [z])

RD_FIND_PREFIX([JSON], [json], [nlohmann-json], [nlohmann/json.hpp],
               [nlohmann_json], [$UCX_PREFIX])
AS_IF([grep ordered_map "$JSON_PREFIX/include/nlohmann/json.hpp" >/dev/null], [],
    [AC_MSG_ERROR([the nlohmann-json in $JSON_PREFIX is too old: version 3.9 or later is needed. Pass --with-json=DIR])])

RD_FIND_PREFIX([DRM], [libdrm], [libdrm], [libdrm/amdgpu.h], [libdrm_amdgpu],
               [$ROCM_PREFIX /opt/amdgpu],
               [AC_MSG_NOTICE([no libdrm: the simulator will not be built])])
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[#include <features.h>
static_assert(__GLIBC_PREREQ(2, 34));]])],
    [AS_IF([test -n "$DRM_PREFIX"], [SIMULATOR=yes],
           [SIMULATOR="no: it needs libdrm"])],
    [SIMULATOR="no: it needs glibc 2.34 or later"])
AS_IF([test -r "$VERBS_PREFIX/include/infiniband/mlx5dv.h"], [],
      [SIMULATOR="no: it needs infiniband/mlx5dv.h of rdma-core"])
AS_IF([test "$enable_portable" = yes], [SIMULATOR="no: the build is portable"])
AC_SUBST([SIMULATOR])
AM_CONDITIONAL([HAVE_SIMULATOR], [test "$SIMULATOR" = yes])

RD_FIND_PREFIX([GTEST], [gtest], [GoogleTest], [gtest/gtest.h], [gtest],
               [$UCX_PREFIX],
               [AC_MSG_NOTICE([no GoogleTest: "make check" will not work])])
AM_CONDITIONAL([HAVE_GTEST], [test -n "$GTEST_PREFIX"])
AS_CASE([$GTEST_PREFIX], [/usr|""], [GTEST_LIBS=-lgtest],
    [GTEST_LIBS="-L$GTEST_PREFIX/lib -Wl,-rpath,$GTEST_PREFIX/lib -lgtest"])
AC_SUBST([GTEST_LIBS])

RD_FIND_PREFIX([LIBDW], [libdw], [libdw], [elfutils/libdw.h], [libdw], [],
               [AC_MSG_NOTICE([no libdw: the ABI test will skip])])
AM_CONDITIONAL([HAVE_LIBDW], [test -n "$LIBDW_PREFIX"])
AS_IF([test -n "$LIBDW_PREFIX"], [RD_FIND_LIBDIR([LIBDW], [dw])])

RD_FIND_CLIENTS
RD_CHOOSE_DESTINATION

AC_CONFIG_FILES([
Makefile
src/Makefile
src/metrics/Makefile
src/nic/Makefile
src/path/Makefile
src/rocm/Makefile
src/share/Makefile
src/tools/check/Makefile
src/tools/common/Makefile
src/tools/demo/Makefile
src/tools/info/Makefile
src/tools/perftest/Makefile
src/uct/Makefile
sim/Makefile
test/Makefile
test/abi/Makefile
test/bench/Makefile
test/check/Makefile
test/clients/Makefile
test/demo/Makefile
test/fuzz/Makefile
test/harness/Makefile
test/info/Makefile
test/kernel/Makefile
test/parity/Makefile
test/path/Makefile
test/plugin/Makefile
test/rc/Makefile
test/reliability/Makefile
test/scripts/Makefile
test/share/Makefile
test/spans/Makefile
test/sim/Makefile
test/support/Makefile
test/unit/Makefile
test/unseen/Makefile
])
AC_OUTPUT
RD_PRINT_SUMMARY
