# SPDX-License-Identifier: BSD-3-Clause
include $(top_srcdir)/src/library.am

AM_CPPFLAGS += $(VERBS_CPPFLAGS)

noinst_LTLIBRARIES = libnic.la
libnic_la_SOURCES = \
	directory.cc \
	directory.h \
	extent.h \
	key_table.cc \
	key_table.h \
	pieces.cc \
	pieces.h \
	proximity.cc \
	proximity.h \
	registrability.cc \
	registrability.h \
	registration.cc \
	registration.h \
	registration_table.cc \
	registration_table.h \
	router.cc \
	router.h \
	usage.cc \
	usage.h
