# SPDX-License-Identifier: BSD-3-Clause
include $(top_srcdir)/src/library.am
ucx_cppflags = $(UCX_CPPFLAGS)

moduledir = $(libdir)/ucx
module_LTLIBRARIES = libucx_perftest_rocmdmabuf.la

libucx_perftest_rocmdmabuf_la_SOURCES = allocator.h module.cc
libucx_perftest_rocmdmabuf_la_LIBADD = ../../rocm/librocm.la $(UCX_LDFLAGS) \
	-lucs
libucx_perftest_rocmdmabuf_la_LDFLAGS = -version-info 0:0:0 -Wl,-z,nodelete \
	-Wl,--version-script=$(top_srcdir)/src/uct/exports.map
