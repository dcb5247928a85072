# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# Finds or fetches the dependencies, and configures and builds the tree.

# shellcheck source=contrib/lib/conda.sh
. "$(dirname "${BASH_SOURCE[0]}")/conda.sh"

jobs=${JOBS:-$(nproc)}

# The functions below add to this, and configure_tree uses it. The prefix keeps
# a later "make install" out of the private UCX, which other builds share.
configure_options=(--prefix=/usr/local)

# The versions that came from conda-forge, if any did.
conda_ucx='' conda_rocr=''

has_amd_gpu() {
    [ -r /dev/kfd ] && [ -w /dev/kfd ] &&
        grep -qs '^simd_count [1-9]' \
            /sys/class/kfd/kfd/topology/nodes/*/properties
}

system_has_header() {
    local compiler
    read -ra compiler <<<"${CXX:-c++}"
    echo "#include <$1>" |
        "${compiler[@]}" -std=c++17 -x c++ -E - >/dev/null 2>&1
}

require_toolchain() {
    require_programs flock make
    system_has_header optional ||
        die "a C++17 compiler is needed: install g++, or set CXX"
}

configure_is_current() {
    local stamp=$source_dir/build-aux/autogen.stamp
    [ -x "$source_dir/configure" ] || return 1
    # A release tarball comes with its configure.
    [ -e "$source_dir/.git" ] || return 0
    [ -e "$stamp" ] && [ -z "$(find "$source_dir"/{*.a[cm],m4,src,test} \
        -newer "$stamp" \( -name '*.a[cm]' -o -name '*.m4' \))" ]
}

generate_configure() {
    local prefix
    configure_is_current && return
    if ! { have autoreconf && have automake && have libtoolize; }; then
        prefix=$(conda_prefix autotools autoconf automake libtool)
        PATH=$PATH:$prefix/bin
    fi
    say "Generating configure"
    logged "$source_dir/build/autogen.log" "$source_dir/autogen.sh"
    touch "$source_dir/build-aux/autogen.stamp"
}

# unpack_revision REVISION: prints its full name, and leaves its source in
# build/source-NAME, ready to be configured.
unpack_revision() {
    local name tree
    name=$(git -C "$source_dir" rev-parse --quiet --verify \
        --end-of-options "$1^{commit}") ||
        die "$1 is not a revision of this git checkout"
    tree=$source_dir/build/source-$name
    if [ ! -x "$tree/configure" ]; then
        mkdir -p "$tree"
        git -C "$source_dir" archive "$name" | tar -x -C "$tree"
        source_dir=$tree generate_configure
    fi
    echo "$name"
}

# need_library OPTION HEADER PACKAGE
need_library() {
    local prefix
    if ! system_has_header "$2"; then
        prefix=$(conda_prefix "$3" "$3")
        configure_options+=("--with-$1=$prefix")
    fi
}

prepare_tools() {
    require_toolchain
    generate_configure
    need_library zlib zlib.h zlib
    need_library json nlohmann/json.hpp nlohmann_json
}

need_test_libraries() {
    need_library gtest gtest/gtest.h gtest
    need_library libdw elfutils/libdw.h elfutils
}

# system_suffices [CONFIGURE_OPTION...]: configure itself is the judge.
system_suffices() {
    local probe=$source_dir/build/probe.$$ problem=
    mkdir -p "$probe"
    if ! (cd "$probe" && "$source_dir/configure" --no-create \
        "${configure_options[@]}" "$@" >output 2>&1); then
        problem=$(sed -n 's/^configure: error: //p' "$probe/output")
        problem=${problem:-configure failed}
    elif ! has_amd_gpu && grep -q "^DRM_PREFIX=''" "$probe/config.log"; then
        problem="libdrm not found, which the simulator needs"
    fi
    rm -rf "$probe"
    if [ -n "$problem" ]; then
        say "The system's libraries will not do: ${problem%%[:.] *}"
        return 1
    fi
}

# UCX has a prefix to itself. Code that does not include it then compiles alike
# for every version, and ccache builds it once.
conda_ucx_prefix() {
    conda_prefix "ucx-$1" "ucx=$1" rdma-core
}

use_conda_ucx() {
    local prefix
    prefix=$(conda_ucx_prefix "$1")
    say "Using conda-forge's UCX $1"
    configure_options+=("--with-ucx=$prefix")
    conda_ucx=$1
}

use_conda_rocr() {
    local prefix
    prefix=$(conda_prefix "rocr-$1" "rocr-runtime=$1" libdrm rdma-core)
    say "Using conda-forge's ROCr $1"
    configure_options+=("--with-rocm=$prefix" "--with-verbs=$prefix"
        "--with-libdrm=$prefix")
    conda_rocr=$1
}

# use_system_or_conda [CONFIGURE_OPTION...]
use_system_or_conda() {
    if system_suffices "$@"; then
        say "Using the system's UCX and ROCm"
        return
    fi
    if [[ " $*" != *" --with-ucx="* ]]; then
        use_conda_ucx "$default_ucx"
        # A real GPU may be newer than conda-forge's ROCr.
        if has_amd_gpu && system_suffices "$@"; then
            say "Using the system's ROCm"
            return
        fi
    fi
    if [[ " $*" != *" --with-rocm="* ]]; then
        use_conda_rocr "$default_rocr"
    fi
}

conda_hip_prefix() {
    conda_prefix hip "hip-runtime-amd=$default_rocr" "rocr-runtime=$default_rocr"
}

# conda-forge builds each client against one version of what lies below it, so
# these do nothing on another.
use_conda_hip() {
    local prefix
    [ "$conda_rocr" = "$default_rocr" ] || return 0
    prefix=$(conda_hip_prefix)
    configure_options+=("--with-hip=$prefix")
}

use_conda_mpi() {
    local openmpi mpich
    [ "$conda_ucx $conda_rocr" = "$default_ucx $default_rocr" ] || return 0
    openmpi=$(conda_prefix openmpi openmpi=5 "ucx=$default_ucx")
    mpich=$(conda_prefix mpich mpich "ucx=$default_ucx")
    configure_options+=("--with-openmpi=$openmpi" "--with-mpich=$mpich")
}

# configure_tree DIR [CONFIGURE_OPTION...]: does nothing if nothing changed.
configure_tree() {
    local dir=$1 options=("${configure_options[@]}") variable configure
    shift
    if [ -z "${CXX-}" ] && have ccache; then
        options+=("CXX=ccache c++")
    fi
    for variable in CXX CPPFLAGS CXXFLAGS LDFLAGS; do
        options+=(${!variable+"$variable=${!variable}"})
    done
    options+=("$@")

    mkdir -p "$dir"
    if [ -e "$dir/Makefile" ] && [ ! "$source_dir/configure" -nt \
        "$dir/config.status" ] &&
        [ "$(cat "$dir/.options" 2>/dev/null)" = "${options[*]}" ]; then
        return
    fi
    say "Configuring in $dir"
    if [ -e "$dir/.options" ] &&
        [ "$(cat "$dir/.options")" != "${options[*]}" ]; then
        # make does not notice new flags.
        find "$dir" \( -name '*.o' -o -name '*.lo' \) -delete
    fi
    # A relative path lets ccache share objects between checkouts.
    configure=$(realpath --relative-to="$dir" "$source_dir")/configure
    logged "$dir/configure.txt" env -C "$dir" "$configure" "${options[@]}"
    echo "${options[*]}" >"$dir/.options"
}

# build_tree DIR [MAKE_ARGUMENT...]
build_tree() {
    local dir=$1
    shift
    say "Building with $jobs jobs (log: $dir/make.txt)"
    logged "$dir/make.txt" make -C "$dir" -j "$jobs" "$@"
}

# configured DIR VARIABLE: what configure found.
configured() {
    sed -n "s/^$2 = //p" "$1/Makefile"
}

# require_simulator DIR
require_simulator() {
    local built
    built=$(configured "$1" SIMULATOR)
    [ "$built" = yes ] ||
        die "without an AMD GPU this needs the simulator, but${built#no:}"
}

# plugin_setting DIR: the NAME=VALUE that loads the plugin from a build tree.
plugin_setting() {
    echo "LD_PRELOAD=$1/src/uct/.libs/libuct_rocmdmabuf.so.0"
}
