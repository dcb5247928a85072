# One plugin is built for each UCX minor version listed here.
ucx:
  - "1.22"
c_stdlib:
  - sysroot
c_stdlib_version:
  - "2.28"
c_compiler_version:
  - "14"
cxx_compiler_version:
  - "14"
