# SPDX-License-Identifier: BSD-3-Clause
include $(top_srcdir)/src/library.am

noinst_LTLIBRARIES = librocm.la
librocm_la_SOURCES = \
	access_cache.cc \
	access_cache.h \
	allocation.h \
	allocation_index.cc \
	allocation_index.h \
	allocation_map.cc \
	allocation_map.h \
	api.cc \
	api.h \
	bounce_ring.cc \
	bounce_ring.h \
	classify.cc \
	classify.h \
	code_objects.cc \
	code_objects.h \
	completion_event.cc \
	completion_event.h \
	copier.cc \
	copier.h \
	copy_command.h \
	copy_queue.cc \
	copy_queue.h \
	cpu_access.cc \
	cpu_access.h \
	current_gpu.cc \
	current_gpu.h \
	dispatch_tables.cc \
	dispatch_tables.h \
	existing_memory.cc \
	existing_memory.h \
	exit_guard.cc \
	exit_guard.h \
	export.cc \
	export.h \
	handles.h \
	hooks.cc \
	hooks.h \
	host_pin.cc \
	host_pin.h \
	imported_buffer.cc \
	imported_buffer.h \
	kept_dmabufs.cc \
	kept_dmabufs.h \
	kfd_mapping.cc \
	kfd_mapping.h \
	runtime.cc \
	runtime.h \
	signal_pool.cc \
	signal_pool.h \
	spare_descriptors.cc \
	spare_descriptors.h \
	submitter.cc \
	submitter.h \
	topology.cc \
	topology.h \
	tracker.cc \
	tracker.h \
	vmm_lock.h
librocm_la_LIBADD = -ldl -lpthread
