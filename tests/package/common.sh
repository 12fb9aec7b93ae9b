# shellcheck shell=bash
# Sourced by each test. It moves to an empty directory, $work, with a copy of the outside project.

here=$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")
checkout=$(readlink -f -- "$here/../..")
work=$(readlink -f -- "$(mktemp -d)")
trap 'rm -rf "$work"' EXIT
cp -r "$here/outside" "$work"
cd "$work" || exit
unset LD_LIBRARY_PATH "${!METAROCE_@}"
# A busy machine must not pass for a dead peer.
export METAROCE_TIMEOUT=1min

fail() {
  echo "FAILED: $(basename -- "$0"): $1"
  exit 1
}

# quietly COMMAND...: leaves what it prints in $output, and shows that only if it fails.
quietly() {
  output=$("$@" 2>&1) || fail "$*"$'\n'"$output"
}

# expect PATTERN COMMAND...: it succeeds, and prints a line that matches.
expect() {
  quietly timeout 120 "${@:2}"
  grep -qE -- "$1" <<<"$output" || fail "no '$1' from ${*:2}"$'\n'"$output"
}

# refuse PATTERN COMMAND...: it fails, and prints a line that matches.
refuse() {
  if output=$(timeout 120 "${@:2}" 2>&1); then fail "${*:2} succeeded"; fi
  grep -qE -- "$1" <<<"$output" || fail "no '$1' from ${*:2}"$'\n'"$output"
}

# Makes metaroce.git, since the checkout may have changes that are not committed, or no .git.
make_snapshot() {
  local git=(git --git-dir=metaroce.git --work-tree="$checkout" -c user.name=test -c user.email=
    -c commit.gpgsign=false)
  git init --quiet --bare --initial-branch=main metaroce.git
  "${git[@]}" add --all
  "${git[@]}" commit --quiet --no-verify --message=snapshot
}

# build_with_cmake [CMAKE_ARG...]: makes by-cmake/transfer.
build_with_cmake() {
  quietly cmake -S outside -B by-cmake -G Ninja "$@"
  quietly cmake --build by-cmake --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}

# expect_comparison PROGRAM: it is examples/controller.cc, and prints the table of `metaroce sim`.
expect_comparison() {
  expect '^ +hybla +telemetry +baseline$' "$1"
  grep -qE '^ +verified +yes +yes +yes$' <<<"$output" || fail "$1 verified nothing"$'\n'"$output"
}

# use_installed PREFIX [CMAKE_ARG...]: builds the outside programs in both ways, and runs each.
use_installed() {
  local prefix=$1 libdir flags program
  cp "$prefix/share/doc/metaroce/examples/controller.cc" outside
  build_with_cmake -DCMAKE_PREFIX_PATH="$prefix" -DCONTROLLER_PROGRAM=controller.cc "${@:2}"

  local -x PKG_CONFIG_PATH
  PKG_CONFIG_PATH=$(dirname -- "$(find "$prefix" -name metaroce.pc)")
  libdir=$(pkg-config --variable=libdir metaroce)
  read -ra flags <<<"$(pkg-config --cflags --libs metaroce)"
  quietly c++ -std=c++20 outside/transfer.cc "${flags[@]}" -Wl,-rpath,"$libdir" -o by-pkg-config
  read -ra flags <<<"$(pkg-config --cflags --libs metaroce-scenarios)"
  quietly c++ -std=c++20 outside/controller.cc "${flags[@]}" -Wl,-rpath,"$libdir" -o controller
  expect_comparison by-cmake/controller
  expect_comparison ./controller

  for program in by-cmake/transfer ./by-pkg-config; do
    expect "libmetaroce\.so\.[0-9]+\.[0-9]+ => $prefix/" ldd "$program"
    expect '^OK on udp$' "$program"
  done
  expect '"verified": *true' "$prefix/bin/metaroce" perf write_bw --local -n 50 --verify --json
}

# transfer_on_dpdk PROGRAM: between two ports that are joined in memory.
transfer_on_dpdk() {
  local link=socket=metaroce-package-$$,bsize=4352
  local ports="--vdev=net_memif0,role=server,$link --vdev=net_memif1,role=client,$link"
  METAROCE_PROVIDER=dpdk METAROCE_DPDK_ARGS="--no-pci --no-huge -m 128 $ports" \
    expect '^OK on dpdk$' "$1" net_memif0=198.18.0.1/24 net_memif1=198.18.0.2/24
}

# expect_no_trace_of_the_checkout DIRECTORY
expect_no_trace_of_the_checkout() {
  local file
  if grep -rIlF "$checkout/" "$1"; then fail "those files name the checkout"; fi
  while read -r file; do
    if grep -F "$checkout/" <(readelf --dynamic "$file"); then fail "$file names the checkout"; fi
  done < <(find "$1" -type f \( -name '*.so*' -o -path '*/bin/metaroce' \))
}
