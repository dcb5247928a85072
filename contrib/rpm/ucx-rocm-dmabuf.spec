# rpmbuild -tb [--define 'configure_options ...'] ucx-rocm-dmabuf-VERSION.tar.gz

# Modules, not libraries to link against.
%global __provides_exclude_from ^%{_libdir}/(ucx|%{name})/
# Only the demo links UCX and ROCr, and the plugin is for any UCX on the machine.
%global __requires_exclude_from ^%{_bindir}/rocm-dmabuf-demo$

Name:           ucx-rocm-dmabuf
Version:        0.3.0
Release:        1%{?dist}
Summary:        UCX plugin for zero-copy access to AMD GPU memory
License:        BSD-3-Clause
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64

BuildRequires:  gcc-c++
BuildRequires:  libstdc++-static
BuildRequires:  make
BuildRequires:  pkgconfig(libdrm_amdgpu)
BuildRequires:  pkgconfig(libibverbs)
BuildRequires:  pkgconfig(nlohmann_json) >= 3.9
BuildRequires:  pkgconfig(ucx) >= 1.16
BuildRequires:  pkgconfig(zlib)
BuildRequires:  (rocm-runtime-devel or hsa-rocr-devel)
Recommends:     ucx >= 1.16~

%description
Lets an installed UCX register AMD GPU memory with RDMA NICs through dma-buf,
and share it between the processes of a node. Includes rocm-dmabuf-info, which
shows the path that transfers take, and why, and rocm-dmabuf-check, which tests
the links between nodes.

%package sim
Summary:        Simulated AMD GPUs and RDMA NICs for testing

%description sim
Runs unmodified ROCm communication programs on a machine that has no AMD GPU
and no RDMA NIC. It does not need the plugin.

%prep
%setup -q

%build
%configure %{?configure_options}
%make_build

%install
%make_install
rm -f %{buildroot}%{_libdir}/ucx/*.la %{buildroot}%{_libdir}/ucx/*.so

%files
%license LICENSE
%doc docs/*
%{_bindir}/rocm-dmabuf-bundle
%{_bindir}/rocm-dmabuf-check
%{_bindir}/rocm-dmabuf-demo
%{_bindir}/rocm-dmabuf-info
%{_libdir}/ucx/*.so.*
%{_datadir}/modulefiles/%{name}/
%{_datadir}/%{name}/
%{_mandir}/man1/rocm-dmabuf-check.1*
%{_mandir}/man1/rocm-dmabuf-demo.1*
%{_mandir}/man1/rocm-dmabuf-info.1*

%files sim
%license LICENSE
%{_bindir}/rocm-dmabuf-sim
%{_includedir}/rocm_dmabuf_sim.h
%{_libdir}/%{name}/
%{_mandir}/man1/rocm-dmabuf-sim.1*
