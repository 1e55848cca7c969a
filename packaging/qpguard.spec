Name: qpguard
Version: %{qpguard_version}
Release: 1
Summary: Keeps MPI jobs within an adapter's queue pairs and hardware contexts
License: MIT or ASL 2.0
Requires: glibc >= 2.17, bash
AutoReqProv: no

# The tree is built already, and the package must open on RHEL 7.
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w9.gzdio

%description
A wrapper that sets the variables which make an MPI job fit its adapter, and a
preloaded library that names the true cause when it does not.

%install
mkdir -p %{buildroot}
cp -a %{qpguard_tree} %{buildroot}/usr
mv %{buildroot}/usr/lib %{buildroot}/usr/lib64

%files
%defattr(-,root,root)
/usr/bin/qpguard
/usr/lib64/libqpguard.so
/usr/libexec/qpguard
/usr/share/qpguard
/usr/share/doc/qpguard
/usr/share/man/man1/*
/usr/share/bash-completion/completions/*
/usr/share/zsh/site-functions/*
/usr/share/fish/vendor_completions.d/*
/usr/share/modulefiles/qpguard
/usr/share/modulefiles/qpguard-on
