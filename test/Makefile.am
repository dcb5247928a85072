SUBDIRS = sim path info
