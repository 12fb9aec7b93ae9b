#!/bin/bash
# tree_test.sh BUILD: installs a build that has every optional part, moves the tree, and uses it.
set -euo pipefail
build=$(readlink -f -- "$1")
# shellcheck source=tests/package/common.sh
source "$(dirname -- "$0")/common.sh"

quietly cmake --install "$build" --prefix "$work/first"
prefix=$work/moved
mv first "$prefix"
libdir=$(dirname -- "$(find "$prefix" -name libmetaroce.so)")
expect_no_trace_of_the_checkout "$prefix"

exports() { nm --dynamic --defined-only --demangle --format=just-symbols "$libdir/$1"; }

# Each name that a library exports in our namespace is a word of a public header.
for library in libmetaroce.so libmetaroce-{gloo,scenarios}.so; do
  expect "soname: \[$library\.[0-9]+\.[0-9]+\]" readelf --dynamic "$libdir/$library"
  exports "$library" | sed -E 's/^(typeinfo|typeinfo name|vtable) for //; s/[[(].*//' >names
  if grep -vE '^metaroce::(scenario::|transfer::)?[A-Z]' names; then fail "$library exports those"; fi
  grep -rohE '\w+' "$prefix/include" | sort -u >words
  if grep -oE '\w+' names | grep -vxFf words; then fail "$library exports those"; fi
done
for module in "$libdir"/metaroce/libmetaroce-*.so; do
  [[ $(exports "${module#"$libdir"/}") =~ ^metaroce_[a-z_]+$ ]] || fail "$module exports too much"
done
[[ ! -e $libdir/libibverbs.so.1 ]] || fail "the drop-in would hide the system's library"

expect '^ncclNetPlugin_v12' nm --dynamic --format=just-symbols "$libdir/libnccl-net-metaroce.so"

cp "$prefix/share/doc/metaroce/examples/regroup.cc" outside
use_installed "$prefix" -DGLOO_PROGRAM=regroup.cc
transfer_on_dpdk by-cmake/transfer
METAROCE_TIMEOUT=4s expect '^3 of 4 workers finished$' by-cmake/gloo_program
read -ra flags <<<"$(PKG_CONFIG_PATH=$libdir/pkgconfig pkg-config --cflags --libs metaroce-gloo)"
quietly c++ -std=c++20 outside/regroup.cc "${flags[@]}" -o gloo-by-pkg-config

# The command finds its files through a link, as from a directory on PATH.
ln -s "$prefix/bin/metaroce" metaroce
expect "$libdir/metaroce/librdmacm\.so\.1" ./metaroce run -- cat /proc/self/maps
expect ACTIVE ./metaroce run -- cat /sys/class/infiniband/metaroce0/ports/1/state
pair=(unshare --map-root-user --net "$here/pair.sh")
verbs='./metaroce run -- ibv_rc_pingpong -g 0 -n 100 -s 4096 -c -e'
expect '^819200 bytes in' "${pair[@]}" "$verbs" "$verbs 127.0.0.1"
rank='./metaroce validate --root 127.0.0.1 --ranks 2 --tests all_reduce -e 4K --rank'
expect '^# PASS$' "${pair[@]}" "$rank 0" "$rank 1"
expect '"verified": *true' ./metaroce perf write_bw --local --provider dpdk -n 50 --verify --json
[[ -f $prefix/share/metaroce/wireshark/metaroce.lua ]] || fail "there is no dissector"
export PYTHONPATH=$prefix/lib/python3/dist-packages
for package in metaroce metaroce_torch; do
  [[ -f $PYTHONPATH/$package/metaroce/libmetaroce-dpdk.so ]] || fail "$package cannot find the modules"
  expect "^$prefix/" /usr/bin/python3 -c "import $package; print($package.__file__)"
done
echo "passed: a moved tree"
