if HAVE_GTEST
check_PROGRAMS = test_path
TESTS = test_path
endif

AM_CPPFLAGS = -I$(top_srcdir)/src $(VERBS_CPPFLAGS) $(ZLIB_CPPFLAGS) \
	$(GTEST_CPPFLAGS)
AM_CXXFLAGS = $(WARN_CXXFLAGS) -pthread

test_path_SOURCES = fake_root.h test_kernel.cc test_survey.cc test_trial.cc
test_path_LDADD = $(top_builddir)/src/path/libpath.la -lgtest_main $(GTEST_LIBS)
