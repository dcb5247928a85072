# SPDX-License-Identifier: BSD-3-Clause
include $(top_srcdir)/src/library.am
ucx_cppflags = $(UCX_CPPFLAGS)

moduledir = $(libdir)/ucx
module_LTLIBRARIES = libuct_rocmdmabuf.la

# These are apart because the tools or the tests link them too.
noinst_LTLIBRARIES = libabi.la libpending.la
libpending_la_SOURCES = pending_queue.cc pending_queue.h
libabi_la_SOURCES = \
	abi/adapters.cc \
	abi/adapters.h \
	abi/binding.cc \
	abi/binding.h \
	abi/declarations.h \
	abi/layout.cc \
	abi/layout.h \
	abi/lists.h \
	abi/spy.cc \
	abi/spy.h \
	abi/ucx_copy.cc \
	abi/ucx_copy.h \
	abi/version.h

libuct_rocmdmabuf_la_SOURCES = \
	copy/copy_domain.cc \
	copy/copy_interface.cc \
	copy/copy_interface.h \
	domain.cc \
	domain.h \
	endpoint.h \
	entry.cc \
	gpu_warning.cc \
	gpu_warning.h \
	held_memory.cc \
	held_memory.h \
	interface.cc \
	interface.h \
	interface_ops.cc \
	interface_progress.cc \
	ipc/ipc_domain.cc \
	ipc/ipc_domain.h \
	ipc/ipc_interface.cc \
	ipc/ipc_interface.h \
	module.cc \
	module.h \
	operation_log.h \
	patches/atomics.cc \
	patches/imports.cc \
	patches/imports.h \
	patches/in_tree_module.cc \
	patches/memory_events.cc \
	patches/nic_domains.cc \
	patches/nic_handles.cc \
	patches/nic_handles.h \
	patches/nic_ratings.cc \
	patches/patches.h \
	patches/rocr_hooks.cc \
	patches/ucp.cc \
	patches/wire_up.cc \
	plugin.cc \
	plugin.h \
	settings.cc \
	settings.h \
	status.cc \
	status.h \
	system_devices.cc \
	system_devices.h
libuct_rocmdmabuf_la_LIBADD = libabi.la libpending.la ../nic/libnic.la \
	../share/libshare.la ../path/libpath.la ../rocm/librocm.la
libuct_rocmdmabuf_la_LDFLAGS = $(module_ldflags)
EXTRA_libuct_rocmdmabuf_la_DEPENDENCIES = exports.map
EXTRA_DIST = exports.map
