# SPDX-License-Identifier: BSD-3-Clause
# An ordinary client, which is linked with UCX and ROCr and starts them itself.
bin_PROGRAMS = rocm-dmabuf-demo
dist_man1_MANS = rocm-dmabuf-demo.1
rocm_dmabuf_demo_SOURCES = \
	inspect.cc inspect.h \
	main.cc \
	transfer.cc transfer.h
AM_CPPFLAGS = -I$(top_srcdir)/src $(UCX_CPPFLAGS) $(ROCM_CPPFLAGS)
AM_CXXFLAGS = $(WARN_CXXFLAGS) -pthread
AM_LDFLAGS = $(RUNTIME_LDFLAGS)
LDADD = $(top_builddir)/src/tools/common/libtools.la \
	$(UCX_LDFLAGS) -lucp -luct -lucs $(ROCM_LDFLAGS) -lhsa-runtime64
