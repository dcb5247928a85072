# SPDX-License-Identifier: BSD-3-Clause
dist_check_SCRIPTS = counting package-versions
TESTS = $(dist_check_SCRIPTS)
AM_TESTS_ENVIRONMENT = export top_srcdir=$(top_srcdir) version=$(VERSION);
