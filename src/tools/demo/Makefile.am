# SPDX-License-Identifier: BSD-3-Clause
# An ordinary client of UCX and ROCr: it links nothing of the plugin.
bin_PROGRAMS = rocm-dmabuf-demo
dist_man1_MANS = rocm-dmabuf-demo.1
rocm_dmabuf_demo_SOURCES = \
	channel.cc channel.h \
	gpu_buffer.cc gpu_buffer.h \
	inspect.cc inspect.h \
	main.cc \
	status.h \
	transfer.cc transfer.h \
	worker.cc worker.h
AM_CPPFLAGS = -I$(top_srcdir)/src $(UCX_CPPFLAGS) $(ROCM_CPPFLAGS)
AM_CXXFLAGS = $(WARN_CXXFLAGS)
AM_LDFLAGS = $(RUNTIME_LDFLAGS)
LDADD = $(UCX_LDFLAGS) -lucp -luct -lucs $(ROCM_LDFLAGS) -lhsa-runtime64
