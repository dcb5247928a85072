# SPDX-License-Identifier: BSD-3-Clause
include $(top_srcdir)/src/library.am
ucx_cppflags = $(UCX_CPPFLAGS)

moduledir = $(libdir)/ucx
module_LTLIBRARIES = libucx_perftest_rocmdmabuf.la

libucx_perftest_rocmdmabuf_la_SOURCES = allocator.h module.cc
libucx_perftest_rocmdmabuf_la_LIBADD = ../../rocm/librocm.la
libucx_perftest_rocmdmabuf_la_LDFLAGS = $(module_ldflags)
EXTRA_DIST = exports.map
