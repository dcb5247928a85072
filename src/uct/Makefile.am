# SPDX-License-Identifier: BSD-3-Clause
include $(top_srcdir)/src/library.am
ucx_cppflags = $(UCX_CPPFLAGS)
AM_CPPFLAGS += $(VERBS_CPPFLAGS)

moduledir = $(libdir)/ucx
module_LTLIBRARIES = libuct_rocmdmabuf.la

# These are apart because the tools or the tests link them too.
noinst_LTLIBRARIES = libabi.la libpending.la libspelling.la libucpkey.la
libspelling_la_SOURCES = spelling.cc spelling.h
libucpkey_la_SOURCES = abi/ucp_key.cc abi/ucp_key.h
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
	abi/protection_domain.cc \
	abi/protection_domain.h \
	abi/read_safely.h \
	abi/spy.cc \
	abi/spy.h \
	abi/ucp_private.h \
	abi/ucx_copy.cc \
	abi/ucx_copy.h \
	abi/version.h

libuct_rocmdmabuf_la_SOURCES = \
	abi/rendezvous.cc \
	abi/rendezvous.h \
	copy/copy_domain.cc \
	copy/copy_interface.cc \
	copy/copy_interface.h \
	domain.cc \
	domain.h \
	endpoint.h \
	entry.cc \
	gpu_state.cc \
	gpu_state.h \
	gpu_warnings.cc \
	gpu_warnings.h \
	held_memory.cc \
	held_memory.h \
	interface.cc \
	interface.h \
	interface_ops.cc \
	interface_progress.cc \
	ipc/cma_domain.cc \
	ipc/cma_interface.cc \
	ipc/cma_interface.h \
	ipc/ipc_domain.cc \
	ipc/ipc_domain.h \
	ipc/ipc_interface.cc \
	ipc/ipc_interface.h \
	ipc/meeting_place.cc \
	ipc/meeting_place.h \
	ipc/pointers.cc \
	ipc/pointers.h \
	ipc/unreached_peers.cc \
	ipc/unreached_peers.h \
	module.cc \
	module.h \
	operation_log.h \
	patches/atomic_protocols.cc \
	patches/atomics.cc \
	patches/imports.cc \
	patches/imports.h \
	patches/in_tree_module.cc \
	patches/memory_events.cc \
	patches/mixed_iov.cc \
	patches/nic_domains.cc \
	patches/nic_handles.cc \
	patches/nic_handles.h \
	patches/nic_interfaces.cc \
	patches/nic_piece.cc \
	patches/nic_piece.h \
	patches/nic_range.cc \
	patches/nic_range.h \
	patches/nic_ratings.cc \
	patches/nic_request.cc \
	patches/nic_request.h \
	patches/patches.h \
	patches/rendezvous_keys.cc \
	patches/rendezvous_keys.h \
	patches/rocr_hooks.cc \
	patches/ucp.cc \
	patches/ucp_keys.cc \
	patches/ucp_queries.cc \
	patches/wire_up.cc \
	plugin.cc \
	plugin.h \
	setting_types.cc \
	setting_types.h \
	settings.cc \
	settings.h \
	spans/gate.cc \
	spans/gate.h \
	spans/gathered_message.cc \
	spans/host_buffer.cc \
	spans/host_buffer.h \
	spans/local_copy.cc \
	spans/local_copy.h \
	spans/local_table.cc \
	spans/local_table.h \
	spans/operations.cc \
	spans/ordering.cc \
	spans/remote_table.cc \
	spans/remote_table.h \
	spans/span_handle.h \
	spans/span_interface.h \
	spans/split_operation.cc \
	spans/split_operation.h \
	status.cc \
	status.h \
	system_devices.cc \
	system_devices.h
libuct_rocmdmabuf_la_LIBADD = libabi.la libpending.la libspelling.la \
	libucpkey.la ../metrics/libmetrics.la ../nic/libnic.la \
	../share/libshare.la ../path/libpath.la ../rocm/librocm.la
libuct_rocmdmabuf_la_LDFLAGS = $(module_ldflags)
EXTRA_libuct_rocmdmabuf_la_DEPENDENCIES = exports.map
EXTRA_DIST = exports.map
