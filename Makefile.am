ACLOCAL_AMFLAGS = -I m4
SUBDIRS = src test
EXTRA_DIST = autogen.sh LICENSE README.md docs contrib buildlib \
	.clang-format .clang-tidy
