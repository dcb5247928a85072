include $(top_srcdir)/test/support/flags.am

if HAVE_GTEST
check_PROGRAMS = test_plugin
TESTS = test_plugin
endif

test_plugin_SOURCES = \
	copy_test.cc \
	dispatch_test.cc \
	events_test.cc \
	kinds_test.cc \
	loading_test.cc \
	machines_test.cc \
	nic_test.cc \
	paths_test.cc \
	query_test.cc \
	vmm_test.cc
if HAVE_SIMULATOR
test_plugin_SOURCES += foreign_test.cc
AM_CPPFLAGS += $(DRM_CPPFLAGS)
endif
test_plugin_LDADD = $(top_builddir)/src/rocm/librocm.la $(LDADD)
