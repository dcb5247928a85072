include $(top_srcdir)/src/library.am

noinst_LTLIBRARIES = libnic.la
libnic_la_SOURCES = \
	registration_table.cc \
	registration_table.h
