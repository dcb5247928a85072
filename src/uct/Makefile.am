# SPDX-License-Identifier: BSD-3-Clause
include $(top_srcdir)/src/library.am
ucx_cppflags = $(UCX_CPPFLAGS)

moduledir = $(libdir)/ucx
module_LTLIBRARIES = libuct_rocmdmabuf.la

libuct_rocmdmabuf_la_SOURCES = \
	abi/declarations.h \
	abi/guard.cc \
	abi/guard.h \
	abi/symbols.h \
	copy_domain.cc \
	copy_interface.cc \
	copy_interface.h \
	domain.cc \
	domain.h \
	endpoint.h \
	gpu_warning.cc \
	gpu_warning.h \
	held_memory.cc \
	held_memory.h \
	interface.cc \
	interface.h \
	interface_ops.cc \
	interface_progress.cc \
	ipc_domain.cc \
	ipc_domain.h \
	ipc_interface.cc \
	ipc_interface.h \
	module.cc \
	operation_log.h \
	patches/atomics.cc \
	patches/in_tree_module.cc \
	patches/memory_events.cc \
	patches/nic_domains.cc \
	patches/nic_handles.cc \
	patches/nic_handles.h \
	patches/patches.h \
	patches/rocr_hooks.cc \
	pending_queue.cc \
	pending_queue.h \
	plugin.cc \
	plugin.h \
	settings.cc \
	settings.h \
	status.cc \
	status.h
libuct_rocmdmabuf_la_LIBADD = ../nic/libnic.la ../share/libshare.la \
	../path/libpath.la ../rocm/librocm.la $(UCX_LDFLAGS) -luct -lucs -lucm
# UCX and ROCr keep pointers into the module, so it must never be unloaded.
libuct_rocmdmabuf_la_LDFLAGS = -version-info 0:0:0 -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/exports.map
EXTRA_libuct_rocmdmabuf_la_DEPENDENCIES = exports.map
EXTRA_DIST = exports.map
