# SPDX-License-Identifier: BSD-3-Clause
include $(top_srcdir)/test/support/flags.am

if HAVE_GTEST
check_PROGRAMS = test_parity
TESTS = test_parity
endif

test_parity_SOURCES = \
	allocation_test.cc \
	differential_test.cc \
	host_memory_test.cc \
	key_reach_test.cc \
	no_gpu_test.cc \
	pointers_test.cc \
	uct_contract_test.cc
