SUBDIRS = rocm path share uct tools/info
if HAVE_SIMULATOR
SUBDIRS += sim
endif
