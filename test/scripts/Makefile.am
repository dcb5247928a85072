dist_check_SCRIPTS = counting
TESTS = $(dist_check_SCRIPTS)
AM_TESTS_ENVIRONMENT = export top_srcdir=$(top_srcdir);
