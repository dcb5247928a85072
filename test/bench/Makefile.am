include $(top_srcdir)/test/support/flags.am

# contrib/bench runs it.
if HAVE_GTEST
check_PROGRAMS = bench
endif

bench_SOURCES = \
	bench.h \
	local.cc \
	main.cc \
	paired.cc
