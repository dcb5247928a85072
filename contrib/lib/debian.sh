# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# Private copies of Debian's packages in the cache folder.

# shellcheck source=contrib/lib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# Empty on a host that is not Debian, where mmdebstrap picks a mirror itself.
host_mirror() {
    if have apt-get; then
        # shellcheck disable=SC2016 # The format is apt's, not the shell's.
        apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p
    fi
}

host_apt_settings() {
    if have apt-config; then
        apt-config dump --no-empty Acquire::http Acquire::https \
            Acquire::Check-Valid-Until Acquire::Check-Date
    fi
}

# bootstrap_debian DIR SUITE [MMDEBSTRAP_OPTION...]: DIR appears once it is whole.
bootstrap_debian() {
    local root=$1 suite=$2 mirror
    shift 2
    require_programs mmdebstrap
    mirror=$(host_mirror)
    host_apt_settings >"$root.apt.conf"
    # Through an archive, so that the files end up owned by the caller.
    logged "$root.log" mmdebstrap --aptopt="$root.apt.conf" "$@" "$suite" \
        "$root.tar" ${mirror:+"$mirror"}
    rm -rf "$root.partial"
    mkdir -p "$root.partial"
    tar -xf "$root.tar" -C "$root.partial" --no-same-owner --exclude='./dev/*'
    rm "$root.tar" "$root.apt.conf"
    mv "$root.partial" "$root"
}

# Prints the folder of Debian 13's UCX, unpacking it if need be. That UCX has its
# own ROCm module, and the folder has every library that it needs.
debian_ucx_tree() (
    local tree=$cache_dir/debian/trixie-ucx
    mkdir -p "${tree%/*}"
    exec 9>"$tree.lock"
    flock 9
    if [ ! -d "$tree" ]; then
        say "Unpacking Debian trixie's UCX in $tree"
        bootstrap_debian "$tree" trixie --variant=extract --include=libucx0
    fi
    echo "$tree"
)
