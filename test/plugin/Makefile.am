include $(top_srcdir)/test/support/flags.am

if HAVE_GTEST
check_PROGRAMS = test_plugin
TESTS = test_plugin
endif

test_plugin_SOURCES = \
	events_test.cc \
	nic_test.cc \
	query_test.cc
