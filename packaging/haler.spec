# packaging/build defines the haler_* macros. The binary is packed as it is, whatever it was built for.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none

Name: haler
Version: %{haler_version}
Release: 1
Summary: %{haler_summary}
License: MIT OR Apache-2.0
Recommends: ca-certificates

%description
Run "haler install" to give a node its repository and its schedule.

%install
mkdir -p %{buildroot}
cp -a %{haler_tree} %{buildroot}/usr

%files
/usr/bin/haler
/usr/share/bash-completion/completions/haler
/usr/share/fish/vendor_completions.d/haler.fish
/usr/share/zsh/site-functions/_haler
%doc /usr/share/doc/haler
%doc /usr/share/man/man1/*
