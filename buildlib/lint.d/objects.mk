# SPDX-License-Identifier: BSD-3-Clause
# Read after a folder's own Makefile: "compiles" every object with RECORDER.

override CC := $(RECORDER) $(filter -%,$(CC))
override CXX := $(RECORDER) $(filter -%,$(CXX))
override LIBTOOL = $(SHELL) -c \
	'while [ "$$1" != --mode=compile ]; do shift; done; shift; "$$@"' libtool
override am__mv = :

lint_objects = $(foreach list,$(filter %_OBJECTS,$(.VARIABLES)),$($(list)))

lint-objects: $(BUILT_SOURCES) $(filter %.o %.lo,$(lint_objects))
