# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# Private conda-forge environments in the cache folder.

# shellcheck source=contrib/lib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# The versions that are used when the system's will not do.
export default_ucx=1.22 default_rocr=6.3.3

conda_client() {
    local client
    for client in micromamba "${MAMBA_EXE-}" mamba conda "${CONDA_EXE-}"; do
        if [ -n "$client" ] && command -v "$client"; then
            return
        fi
    done
    return 1
}

# conda_prefix NAME PACKAGE...: prints the prefix, creating it if need be.
conda_prefix() (
    local prefix=$cache_dir/conda/$1 client
    shift
    mkdir -p "${prefix%/*}"
    exec 9>"$prefix.lock"
    flock 9
    # Written last, so that an interrupted download is not taken for done.
    if [ "$(cat "$prefix/.packages" 2>/dev/null)" != "$*" ]; then
        client=$(conda_client) || die "cannot get $*.
Either install the dependencies that docs/reference/building.md lists, or put micromamba,
mamba or conda on PATH to have them fetched into $cache_dir."
        say "Fetching $* from conda-forge"
        rm -rf "$prefix"
        logged "$prefix.log" "$client" create --yes --prefix "$prefix" \
            --override-channels --channel conda-forge "$@"
        echo "$*" >"$prefix/.packages"
    fi
    echo "$prefix"
)
