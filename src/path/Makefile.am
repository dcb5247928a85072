noinst_LTLIBRARIES = libpath.la

libpath_la_SOURCES = \
	decision.cc decision.h \
	evidence.cc evidence.h \
	kernel.cc kernel.h \
	line_reader.cc line_reader.h \
	nic.cc nic.h \
	survey.cc survey.h \
	verbs_table.cc verbs_table.h
libpath_la_CPPFLAGS = -I$(top_srcdir)/src $(VERBS_CPPFLAGS) $(ZLIB_CPPFLAGS) \
	-DVERBS_LIBDIR='"$(VERBS_LIBDIR)"'
libpath_la_CXXFLAGS = $(WARN_CXXFLAGS) -pthread -fvisibility=hidden \
	-fvisibility-inlines-hidden
libpath_la_LIBADD = $(ZLIB_LDFLAGS) -lz -ldl
