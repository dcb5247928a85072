# SPDX-License-Identifier: BSD-3-Clause
# Spack's modules can be imported only inside Spack.
# mypy: allow-subclassing-any, disable-error-code="import"

from pathlib import Path
from typing import List

from spack.package import EnvironmentModifications, depends_on, license, requires, version
from spack_repo.builtin.build_systems.autotools import AutotoolsPackage


class UcxRocmDmabuf(AutotoolsPackage):
    """A plugin that gives an installed UCX zero-copy access to AMD GPU memory."""

    # The clone that holds this recipe.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("BSD-3-Clause")

    version("main", branch="main")

    requires("platform=linux target=x86_64:")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("autoconf", type="build")
    depends_on("automake", type="build")
    depends_on("libtool", type="build")
    depends_on("m4", type="build")
    depends_on("nlohmann-json@3.9:", type="build")
    depends_on("pkgconfig", type="build")

    depends_on("hsa-rocr-dev@6.1:")
    depends_on("rdma-core@34:")
    # Without these variants, Spack's UCX cannot use a NIC.
    depends_on("ucx@1.16:1.23 +verbs +rc +ud")
    depends_on("zlib-api")

    def configure_args(self) -> List[str]:
        return [
            f"--with-ucx={self.spec['ucx'].prefix}",
            f"--with-rocm={self.spec['hsa-rocr-dev'].prefix}",
            f"--with-verbs={self.spec['rdma-core'].prefix}",
            f"--with-zlib={self.spec['zlib-api'].prefix}",
            f"--with-json={self.spec['nlohmann-json'].prefix}",
            "--without-gtest",
            "--without-libdrm",
        ]

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        env.prepend_path("LD_PRELOAD", self.prefix.lib.ucx.join("libuct_rocmdmabuf.so.0"))
