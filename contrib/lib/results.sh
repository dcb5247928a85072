# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# Reads what "make check" leaves in a build tree.

# shellcheck source=contrib/lib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

totals_line() {
    echo "$1 passed, $2 failed, $3 skipped"
}

forget_results() {
    find "$1/test" -name '*.trs' -delete
}

# Prints "PASSED FAILED SKIPPED PROGRAM" for each test program that ran.
program_results() {
    local file verdict counts
    while read -r file; do
        file=${file%.trs}
        verdict=$(sed -n 's/^:global-test-result: //p' "$1/$file.trs")
        counts=$(awk -v result="$verdict" \
            -f "$source_dir/contrib/lib/count.awk" "$1/$file.log")
        echo "$counts $file"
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
