SUBDIRS = rocm path share uct tools/info tools/demo tools/perftest
if HAVE_SIMULATOR
SUBDIRS += sim
endif

noinst_HEADERS = util/counters.h util/error.h util/format.h util/ring.h \
	util/unique_fd.h
