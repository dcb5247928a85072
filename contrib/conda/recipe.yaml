recipe:
  name: ucx-rocm-dmabuf
  version: 0.3.0

source:
  path: ../..

about:
  license: BSD-3-Clause
  license_file: LICENSE

outputs:
  - package:
      name: ucx-rocm-dmabuf
    build:
      script:
        - ./autogen.sh
        - ./configure --prefix="$PREFIX" --with-ucx="$PREFIX"
          --with-rocm="$PREFIX" --with-verbs="$PREFIX" --without-libdrm
        - make -C src -j "$CPU_COUNT" install
        - rm "$PREFIX"/lib/ucx/*rocm*.la
    requirements:
      build:
        - ${{ compiler("c") }}
        - ${{ compiler("cxx") }}
        - ${{ stdlib("c") }}
        - autoconf
        - automake
        - libtool
        - make
      host:
        - nlohmann_json >=3.9
        - rdma-core
        - rocr-runtime >=6.1
        - ucx >=1.16,<1.24
        - zlib
      # Its export would tie the package to one minor version.
      ignore_run_exports:
        from_package: [ucx]
      run:
        - ucx >=1.16
        - rocr-runtime >=6.1
    tests:
      - script:
          - rocm-dmabuf-check --version
          - rocm-dmabuf-info --version
          - test -e "$PREFIX/share/ucx-rocm-dmabuf/rocm-dmabuf-alerts.yml"
          - test -e "$PREFIX/lib/ucx/libuct_rocmdmabuf.so.0"
    about:
      summary: UCX plugin for zero-copy access to AMD GPU memory

  - package:
      name: ucx-rocm-dmabuf-sim
    build:
      script:
        - ./autogen.sh
        - ./configure --prefix="$PREFIX" --with-ucx="$PREFIX"
          --with-rocm="$PREFIX" --with-verbs="$PREFIX" --with-libdrm="$PREFIX"
        - make -C sim -j "$CPU_COUNT" install
    requirements:
      build:
        - ${{ compiler("c") }}
        - ${{ compiler("cxx") }}
        # The plugin also runs on older systems; the simulator does not.
        - sysroot_linux-64 2.34.*
        - autoconf
        - automake
        - libtool
        - make
      host:
        - libdrm
        - nlohmann_json >=3.9
        - rdma-core
        - rocr-runtime >=6.1
        - ucx >=1.16,<1.24
        - zlib
      # Only their headers are used.
      ignore_run_exports:
        from_package: [libdrm, rdma-core, rocr-runtime, ucx, zlib]
    tests:
      - script:
          - rocm-dmabuf-sim -- test -e /dev/kfd
    about:
      summary: Simulated AMD GPUs and RDMA NICs for testing
