# SPDX-License-Identifier: BSD-3-Clause
include $(top_srcdir)/src/library.am

noinst_LTLIBRARIES = libshare.la
libshare_la_SOURCES = \
	bell.cc \
	bell.h \
	claimant.cc \
	claimant.h \
	claims.cc \
	claims.h \
	contact.cc \
	contact.h \
	exporter.cc \
	exporter.h \
	host_peer.cc \
	host_peer.h \
	import_cache.cc \
	import_cache.h \
	importer.cc \
	importer.h \
	ledger.cc \
	ledger.h \
	peer.cc \
	peer.h \
	protocol.cc \
	protocol.h \
	server.cc \
	server.h \
	socket.cc \
	socket.h \
	socket_folder.cc \
	socket_folder.h \
	watcher.cc \
	watcher.h
