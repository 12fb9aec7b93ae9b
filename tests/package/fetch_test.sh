#!/bin/bash
# fetch_test.sh: a project takes the working tree through FetchContent, with our defaults.
set -euo pipefail
# shellcheck source=tests/package/common.sh
source "$(dirname -- "$0")/common.sh"

make_snapshot

# A project needs none of what only our tools and tests use.
build_with_cmake -DURL="file://$work/metaroce.git" \
  -DCMAKE_DISABLE_FIND_PACKAGE_{CLI11,GTest,nlohmann_json}=ON
expect '^OK on udp$' by-cmake/transfer

[[ -z $(find by-cmake -name '*.so*') ]] || fail "it built libraries that it does not link"
grep -qx 'CMAKE_BUILD_TYPE:STRING=' by-cmake/CMakeCache.txt || fail "we chose its build type"
quietly cmake --install by-cmake --prefix installed
[[ ! -e installed ]] || fail "it installs files of ours"

# With nlohmann_json and CLI11, it can have the scenario runner too.
build_with_cmake -DCONTROLLER_PROGRAM="$checkout/examples/controller.cc" \
  -DCMAKE_DISABLE_FIND_PACKAGE_{CLI11,nlohmann_json}=OFF
expect_comparison by-cmake/controller
echo "passed: FetchContent"
