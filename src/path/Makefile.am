include $(top_srcdir)/src/library.am

AM_CPPFLAGS += $(VERBS_CPPFLAGS) $(ZLIB_CPPFLAGS) \
	-DVERBS_LIBDIR='"$(VERBS_LIBDIR)"'

noinst_LTLIBRARIES = libpath.la

libpath_la_SOURCES = \
	decision.cc decision.h \
	evidence.cc evidence.h \
	kernel.cc kernel.h \
	line_reader.cc line_reader.h \
	nic.cc nic.h \
	rocr.h \
	survey.cc survey.h \
	verbs_table.cc verbs_table.h
libpath_la_LIBADD = $(ZLIB_LDFLAGS) -lz -ldl
