# SPDX-License-Identifier: BSD-3-Clause
include $(top_srcdir)/test/support/flags.am

AM_CPPFLAGS += -DPLUGIN_DIR='"$(abs_top_builddir)/src/uct/.libs"' \
	-DPROGRAM_DIR='"$(abs_builddir)"' -DUCX_LIBDIR='"$(UCX_LIBDIR)"' \
	-DROCM_LIBDIR='"$(ROCM_LIBDIR)"'

if HAVE_GTEST
check_PROGRAMS = test_unseen exchange two_ranks
TESTS = test_unseen
endif

test_unseen_SOURCES = \
	gpu_traffic_test.cc \
	host_jobs_test.cc \
	installation.cc \
	installation.h \
	instructions_test.cc \
	outcome.cc \
	outcome.h \
	scenario.cc \
	scenario.h

# It must not link ROCr, since the tests ask who has loaded that.
exchange_SOURCES = \
	buffer.cc \
	buffer.h \
	connection.cc \
	connection.h \
	exchange.cc \
	facts.cc \
	facts.h
exchange_LDFLAGS = $(AM_LDFLAGS) -export-dynamic
exchange_LDADD = $(top_builddir)/test/support/libsupport.la $(GTEST_LIBS) \
	$(UCX_LDFLAGS) -lucp -lucs -ldl

two_ranks_SOURCES = two_ranks.cc
two_ranks_LDADD =
