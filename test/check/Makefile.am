# SPDX-License-Identifier: BSD-3-Clause
if HAVE_GTEST
check_PROGRAMS = test_check
TESTS = test_check
endif

AM_CPPFLAGS = -I$(top_srcdir)/src -I$(top_srcdir)/test $(GTEST_CPPFLAGS) \
	$(ROCM_CPPFLAGS) $(JSON_CPPFLAGS) -DBUILD_DIR='"$(abs_top_builddir)"' \
	-DUCX_SERIES='"$(UCX_SERIES)"' \
	-DSCRIPT_DIR='"$(abs_srcdir)"' -DUCX_LIBDIR='"$(UCX_LIBDIR)"' \
	-DOPENMPI_PREFIX='"$(OPENMPI_PREFIX)"' -DMPICH_PREFIX='"$(MPICH_PREFIX)"'
AM_CXXFLAGS = $(WARN_CXXFLAGS) -pthread
if HAVE_SIMULATOR
AM_CPPFLAGS += -DHAVE_SIMULATOR
endif

test_check_SOURCES = nodes_test.cc parts_test.cc
EXTRA_DIST = two-nodes
test_check_LDADD = $(top_builddir)/src/tools/check/libcheck.la -lgtest_main \
	$(GTEST_LIBS)
