include $(top_srcdir)/test/support/flags.am

if HAVE_GTEST
check_PROGRAMS = test_reliability
TESTS = test_reliability
endif

test_reliability_SOURCES = \
	fault_messages.h \
	fault_sweep_test.cc \
	soak_test.cc
