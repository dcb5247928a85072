# SPDX-License-Identifier: BSD-3-Clause
include $(top_srcdir)/src/library.am

# It links no UCX: each program fills in the table of UCX's functions.
ucx_cppflags = $(UCX_CPPFLAGS)

noinst_LTLIBRARIES = libtools.la
libtools_la_SOURCES = \
	gpu_buffer.cc gpu_buffer.h \
	peer_process.cc peer_process.h \
	ucp_worker.cc ucp_worker.h \
	ucx_api.cc ucx_api.h
libtools_la_LIBADD = $(top_builddir)/src/rocm/librocm.la
