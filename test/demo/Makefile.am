# SPDX-License-Identifier: BSD-3-Clause
dist_check_SCRIPTS = transfer
if HAVE_SIMULATOR
TESTS = transfer
endif
AM_TESTS_ENVIRONMENT = export top_srcdir=$(top_srcdir) \
	top_builddir=$(abs_top_builddir);
