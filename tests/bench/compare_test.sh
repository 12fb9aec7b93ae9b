#!/usr/bin/env bash
# Usage: compare_test.sh MAIN_PY BUILD
# Every contender must give a figure. Only the counts are judged, since they do not depend on time.
set -euo pipefail

out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

"$1" --build "$2" --out "$out" --rounds 1 --seconds 0.02 --sizes 4096

expect() { jq -e "$1" "$out/results.json" >/dev/null || { echo "FAILED: $1" && exit 1; }; }
expect '.targets | length == 25 and all(.other == null or .median > 0)'
expect '[.sweeps[][]["4096"].median] | length == 12 and min > 0'
expect '.targets | map(select(.figure == "allocations" or .figure == "bytes").met) == [true, true]'
expect '.figures["write_1MiB, counted"].instructions.median > 100'
grep -q 'metaroce udp' "$out/bandwidth.svg"
grep -q 'libfabric rxd' "$out/latency.svg"
