# SPDX-License-Identifier: BSD-3-Clause
include $(top_srcdir)/test/support/flags.am

if HAVE_GTEST
check_PROGRAMS = test_harness
TESTS = test_harness
endif

test_harness_SOURCES = harness_test.cc
test_harness_CPPFLAGS = $(AM_CPPFLAGS) \
	-DSIMULATOR='"$(abs_top_builddir)/sim/rocm-dmabuf-sim"'
