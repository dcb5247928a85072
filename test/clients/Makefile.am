# SPDX-License-Identifier: BSD-3-Clause
include $(top_srcdir)/test/support/flags.am

AM_CPPFLAGS += -DHIP_LIBRARY='"$(HIP_LIBRARY)"' \
	-DOPENMPI_PREFIX='"$(OPENMPI_PREFIX)"' -DMPICH_PREFIX='"$(MPICH_PREFIX)"' \
	-DUCX_LIBDIR='"$(UCX_LIBDIR)"' -DSOURCE_DIR='"$(abs_top_srcdir)"' \
	-DBUILD_DIR='"$(abs_top_builddir)"' -DINSTALLED_BINDIR='"$(bindir)"' \
	-DINSTALLED_LIBDIR='"$(libdir)"' \
	-DINSTALLED_MODULEFILE='"$(datadir)/modulefiles/$(PACKAGE)/$(VERSION)"'

if HAVE_GTEST
check_LTLIBRARIES = libhip.la future_ucx.la odd_ucx.la wheel_client.la
check_PROGRAMS = test_clients load_locally own_network
TESTS = test_clients
if HAVE_OPENMPI
check_PROGRAMS += openmpi_exchange openmpi_own_ucx_exchange
endif
if HAVE_MPICH
check_PROGRAMS += mpich_exchange
endif
endif

EXTRA_DIST = make-bundle

libhip_la_SOURCES = hip.cc hip.h
libhip_la_LDFLAGS =

test_clients_SOURCES = \
	bundle_test.cc \
	earlier_release_test.cc \
	hip_test.cc \
	modulefile_test.cc \
	mpi_launch.cc \
	mpi_launch.h \
	mpi_test.cc \
	nixl_agent.cc \
	nixl_agent.h \
	nixl_test.cc \
	perftest_test.cc \
	preload_test.cc \
	programs.h \
	rocm_mpi_test.cc
test_clients_LDADD = libhip.la $(LDADD)

load_locally_SOURCES = load_locally.cc
load_locally_LDADD = -ldl

own_network_SOURCES = own_network.cc
own_network_LDADD =

# Libtool makes a shared object only of what has a place to be installed.
module_ldflags = -module -avoid-version -rpath $(abs_builddir)

future_ucx_la_SOURCES = future_ucx.cc
future_ucx_la_LDFLAGS = $(module_ldflags)

odd_ucx_la_SOURCES = odd_ucx.cc
odd_ucx_la_LDFLAGS = $(module_ldflags)

wheel_client_la_SOURCES = wheel_client.cc
wheel_client_la_LIBADD = $(LDADD)
wheel_client_la_LDFLAGS = $(module_ldflags)

# Our UCX comes first, so that MPI runs on it and not on the one beside it. The
# test finds out whether it can.
mpi_cppflags = $(AM_CPPFLAGS) -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX
mpi_ldflags = $(AM_LDFLAGS) $(UCX_LDFLAGS) -Wl,--allow-shlib-undefined

any_mpi_sources = mpi/exchange.cc mpi/world.cc mpi/world.h
rocm_mpi_sources = $(any_mpi_sources) mpi/application.cc mpi/application.h \
	mpi/collectives.cc mpi/messages.cc mpi/windows.cc

openmpi_exchange_SOURCES = $(rocm_mpi_sources)
openmpi_exchange_CPPFLAGS = $(OPENMPI_CPPFLAGS) $(mpi_cppflags)
openmpi_exchange_LDFLAGS = $(mpi_ldflags)
openmpi_exchange_LDADD = libhip.la $(LDADD) $(OPENMPI_LDFLAGS) -lmpi

# This one gets the UCX that lies beside Open MPI.
openmpi_own_ucx_exchange_SOURCES = $(any_mpi_sources)
openmpi_own_ucx_exchange_CPPFLAGS = $(openmpi_exchange_CPPFLAGS)
openmpi_own_ucx_exchange_LDFLAGS = $(OPENMPI_LDFLAGS) $(mpi_ldflags)
openmpi_own_ucx_exchange_LDADD = $(openmpi_exchange_LDADD)

mpich_exchange_SOURCES = $(rocm_mpi_sources)
mpich_exchange_CPPFLAGS = $(MPICH_CPPFLAGS) $(mpi_cppflags)
mpich_exchange_LDFLAGS = $(mpi_ldflags)
mpich_exchange_LDADD = libhip.la $(LDADD) $(MPICH_LDFLAGS) -lmpi
