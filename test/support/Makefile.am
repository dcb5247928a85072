# SPDX-License-Identifier: BSD-3-Clause
include $(srcdir)/flags.am

if HAVE_GTEST
check_LTLIBRARIES = libsupport.la
endif

libsupport_la_SOURCES = \
	active_message.h \
	device_variable.cc \
	device_variable.h \
	devices.cc \
	devices.h \
	hardship.cc \
	hardship.h \
	job.cc \
	job.h \
	job_folder.h \
	job_launch.cc \
	job_ranks.cc \
	leak_check.cc \
	leak_check.h \
	loan.cc \
	loan.h \
	main.cc \
	memory.cc \
	memory.h \
	messages.cc \
	messages.h \
	namespaces.cc \
	namespaces.h \
	nic_load.cc \
	nic_load.h \
	nic_transport.cc \
	nic_transport.h \
	no_driver.cc \
	no_driver.h \
	other_ucx.h \
	patches.cc \
	patches.h \
	probes.cc \
	probes.h \
	profiler.cc \
	profiler.h \
	rank.cc \
	rank.h \
	rocr_release.h \
	sanitizer.cc \
	sanitizer.h \
	shell.h \
	staged_bytes.h \
	steps.cc \
	steps.h \
	ucp_link.cc \
	ucp_link.h \
	uct_link.cc \
	uct_link.h \
	window.cc \
	window.h
libsupport_la_LDFLAGS =
libsupport_la_CPPFLAGS = $(AM_CPPFLAGS) \
	-DPLUGIN_DIR='"$(abs_top_builddir)/src/uct/.libs"' \
	-DSIMULATOR='"$(abs_top_builddir)/sim/rocm-dmabuf-sim"' \
	-DUCX_PREFIX='"$(UCX_PREFIX)"' -DUCX_LIBDIR='"$(UCX_LIBDIR)"'
