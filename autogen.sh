#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# Generates configure. Needed in a clone, not in a release tarball.
set -eu
cd "$(dirname "$0")"
exec autoreconf --install "$@"
