# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# What every script in contrib/, buildlib/ and .ci/ starts with.

set -euo pipefail
shopt -s inherit_errexit

source_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache_dir=${XDG_CACHE_HOME:-$HOME/.cache}/ucx-rocm-dmabuf
export source_dir cache_dir

say() {
    printf '== %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# Prints the comment at the top of the running script.
show_help() {
    sed -n '/^# shellcheck/d; /^# SPDX/d; 3,/^[^#]/s/^# \{0,1\}//p' "$0"
    exit 0
}

bad_usage() {
    printf '%s: %s\nTry "%s --help".\n' "${0##*/}" "$*" "$0" >&2
    exit 2
}

have() {
    command -v "$1" >/dev/null
}

require_programs() {
    local program
    for program; do
        have "$program" || die "$program is needed but is not on PATH"
    done
}

# logged FILE COMMAND...: runs quietly, and shows the log's end on failure.
logged() {
    local log=$1
    shift
    mkdir -p "$(dirname "$log")"
    if ! "$@" >"$log" 2>&1; then
        tail -n 40 "$log" >&2
        die "\"${1##*/}\" failed; its whole output is in $log"
    fi
}
