SUBDIRS = sim
