# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# Reads what "make check" leaves in a build tree.

# shellcheck source=contrib/lib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

totals_line() {
    echo "$1 passed, $2 failed, $3 skipped"
}

forget_results() {
    find "$1/test" \( -name '*.trs' -o -name '*.xml' \) -delete
}

# Prints "PASSED FAILED SKIPPED" from the report that GoogleTest has written.
cases_in() {
    awk -F '"' '/^ *<testsuite / {
            for (i = 1; i < NF; i += 2) { sub(/.* /, "", $i); n[$i] += $(i + 1) }
        }
        END {
            not_passed = n["failures="] + n["skipped="] + n["disabled="]
            print n["tests="] - not_passed, n["failures="] + 0, n["skipped="] + 0
        }' "$1"
}

# counts_of PROGRAM: reads PROGRAM.trs, PROGRAM.log and PROGRAM.xml.
counts_of() {
    local passed=0 failed=0 skipped=0 verdict
    verdict=$(sed -n 's/^:global-test-result: //p' "$1.trs")
    if [ -e "$1.xml" ]; then
        read -r passed failed skipped < <(cases_in "$1.xml")
    elif [ "$verdict" = SKIP ]; then
        skipped=1
    elif grep -q '^\[ RUN      \]' "$1.log"; then
        verdict="ended in mid-run"
    elif [ "$verdict" = PASS ]; then
        passed=1
    fi
    # A crash, or a leak that is found at exit, is in no report.
    if [[ $failed == 0 && $verdict != @(PASS|SKIP) ]]; then
        failed=1
    fi
    echo "$passed $failed $skipped"
}

# Prints "PASSED FAILED SKIPPED PROGRAM" for each test program that ran.
program_results() {
    local file
    while read -r file; do
        echo "$(counts_of "$1/${file%.trs}") ${file%.trs}"
    done < <(cd "$1" && find test -name '*.trs' | sort)
}

# Adds up the first three columns.
sum_results() {
    awk '{ passed += $1; failed += $2; skipped += $3 }
         END { print passed + 0, failed + 0, skipped + 0 }' "$@"
}

results_table() {
    awk 'BEGIN { print "  passed  failed skipped" }
         { printf "%8d%8d%8d  %s\n", $1, $2, $3, $4 }' "$@"
}

# Prints a test program's log without the cases that passed.
without_passes() {
    awk '/^\[ RUN      \] / { printf "%s", held; held = "" }
         /^\[       OK \] / { held = ""; next }
         /^\[----------\] |^$/ { next }
         { held = held $0 "\n" }
         END { printf "%s", held }' "$1"
}

# failure_logs DIR RESULTS_FILE
failure_logs() {
    local failed program
    while read -r _ failed _ program; do
        if [ "$failed" != 0 ]; then
            printf '\n-------- %s --------\n' "$program.log"
            without_passes "$1/$program.log"
        fi
    done <"$2"
}
