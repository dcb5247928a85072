# SPDX-License-Identifier: BSD-3-Clause
# Reads the log of one test program and prints "PASSED FAILED SKIPPED".
# The variable "result" is Automake's verdict on the program.

/^\[ RUN      \] / { started = 1 }
/^\[       OK \] / { finished++ }

# A test may run GoogleTest in a child. The last summary is the program's own.
/^\[==========\] .* ran\./ { summary = 1; passed = failed = skipped = 0 }
/^\[  PASSED  \] [0-9]+ test/ { passed = $4 }
/^\[  FAILED  \] [0-9]+ tests?, listed/ { failed = $4 }
/^\[  SKIPPED \] [0-9]+ tests?, listed/ { skipped = $4 }

END {
    if (!summary) {
        passed = finished
    }
    if (result == "SKIP") {
        skipped += !skipped
    } else if (result == "PASS" && !summary && !started) {
        passed = 1
    } else if (result != "PASS" || !summary) {
        # Also a crash, a leak found at exit, or an exit in mid-run.
        failed += !failed
    }
    print passed + 0, failed + 0, skipped + 0
}
