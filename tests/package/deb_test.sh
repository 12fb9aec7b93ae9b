#!/bin/bash
# deb_test.sh DIRECTORY: checks the packages there, and uses them unpacked. It installs nothing.
set -euo pipefail
packages=$(readlink -f -- "$1")
# shellcheck source=tests/package/common.sh
source "$(dirname -- "$0")/common.sh"

# depends PACKAGE: the names, one on each line.
depends() { dpkg-deb --field "$packages/$1"_*.deb Depends | tr , '\n' | awk '{ print $1 }'; }

expect_dependency() { grep -qxF "$2" <(depends "$1") || fail "$1 does not depend on $2"; }

# Each library that a package's files link is in it, or in a package that it depends on.
for package in metaroce metaroce-{dpdk,gloo,torch} python3-metaroce; do
  dpkg-deb --extract "$packages/$package"_*.deb "$package"
  {
    find "$package" metaroce
    # One that is virtual has no list.
    depends "$package" | xargs dpkg-query --listfiles 2>/dev/null || true
  } | sed 's|.*/||' >supplied
  find "$package" -type f \( -name '*.so*' -o -path '*/bin/metaroce' \) -exec objdump -p {} + |
    awk '$1 == "NEEDED" { print $2 }' >needed
  [[ -s needed ]] || fail "$package has no program or library"
  if grep -vxFf supplied needed; then fail "$package does not depend on what supplies those"; fi
  if [[ $package != metaroce ]]; then
    expect '\bmetaroce \(= ' dpkg-deb --field "$packages/$package"_*.deb Depends
  fi
done
# The loop cannot see these: a drop-in has the name of the first, and no file links the others.
for name in libibverbs1 libabsl-dev libpcap0.8 libssl3; do expect_dependency metaroce $name; done
expect_dependency metaroce-dpdk librte-meta-mempool
expect_dependency metaroce-gloo libgloo-dev
expect_dependency metaroce-torch python3-torch
expect_dependency python3-metaroce python3
if depends metaroce | grep -E 'rte|dpdk|gloo|torch|python'; then fail "metaroce needs those"; fi
expect '^Inst metaroce-torch ' apt-get install --simulate --reinstall "$packages"/*.deb

prefix=$work/metaroce/usr
expect_no_trace_of_the_checkout "$prefix"
use_installed "$prefix"
expect metaroce0 "$prefix/bin/metaroce" run -- ibv_devices
expect ACTIVE "$prefix/bin/metaroce" run -- cat /sys/class/infiniband/metaroce0/ports/1/state
PYTHONPATH=python3-metaroce/usr/lib/python3/dist-packages \
  expect 'request 7 has arrived' /usr/bin/python3 "$prefix/share/doc/metaroce/examples/transfer.py"

# What is missing names its package, and works once that is unpacked.
METAROCE_PROVIDER=dpdk refuse 'package metaroce-dpdk' ./by-pkg-config
refuse 'package metaroce-gloo' cmake by-cmake -DGLOO_PROGRAM=transfer.cc
cp -r metaroce-dpdk/usr metaroce
transfer_on_dpdk ./by-pkg-config
echo "passed: the .deb files"
