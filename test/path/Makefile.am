# SPDX-License-Identifier: BSD-3-Clause
if HAVE_GTEST
check_PROGRAMS = test_path
TESTS = test_path
endif

AM_CPPFLAGS = -I$(top_srcdir)/src $(VERBS_CPPFLAGS) $(ZLIB_CPPFLAGS) \
	$(GTEST_CPPFLAGS)
AM_CXXFLAGS = $(WARN_CXXFLAGS) -pthread

test_path_SOURCES = fake_root.h kernel_test.cc survey_test.cc trial_test.cc
test_path_LDADD = $(top_builddir)/src/path/libpath.la $(ZLIB_LDFLAGS) -lz \
	-lgtest_main $(GTEST_LIBS)
