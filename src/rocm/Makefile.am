include $(top_srcdir)/src/library.am

noinst_LTLIBRARIES = librocm.la
librocm_la_SOURCES = api.cc api.h handles.h system.cc system.h
librocm_la_LIBADD = -ldl -lpthread
