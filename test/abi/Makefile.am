# SPDX-License-Identifier: BSD-3-Clause
dist_check_SCRIPTS = exports without-libdw
TESTS = exports
AM_TESTS_ENVIRONMENT = export NM='$(NM)' \
	module=$(top_builddir)/src/uct/.libs/libuct_rocmdmabuf.so.0;

if HAVE_LIBDW
if HAVE_GTEST
check_PROGRAMS = test_abi
TESTS += test_abi
endif
else
TESTS += without-libdw
endif

AM_CPPFLAGS = -I$(top_srcdir)/src -I$(top_srcdir)/test $(UCX_CPPFLAGS) \
	$(VERBS_CPPFLAGS) $(LIBDW_CPPFLAGS) $(GTEST_CPPFLAGS) \
	-DUCX_LIBDIR='"$(UCX_LIBDIR)"'
AM_CXXFLAGS = $(WARN_CXXFLAGS) -pthread

test_abi_SOURCES = comparison.cc comparison.h debug_info.cc debug_info.h \
	declared.cc declarations_test.cc protection_domain_test.cc
test_abi_LDADD = $(top_builddir)/src/uct/libabi.la $(LIBDW_LDFLAGS) -ldw -ldl \
	-lgtest_main $(GTEST_LIBS)

# The test reads its own debug information, whatever flags the user chose.
override CXXFLAGS += -g2 -fno-lto -fno-eliminate-unused-debug-types
