#!/usr/bin/env bash
# Usage: scripts_test.sh METAROCE
# Checks what the fabric's script refuses, and that the benchmark runs on it.
set -euo pipefail

metaroce=$1
root=$(dirname -- "$(readlink -f -- "$0")")/../..
fabric=$root/tools/fabric/fabric.sh
# shellcheck source=tests/fabric/expect.sh
source "$root/tests/fabric/expect.sh"

expect 3 "" "$fabric" start -p 1 sh -c 'exit 3'
expect 2 "there is no fabric here" "$fabric" cut p0
expect 2 "from 1 to 16" "$fabric" start -p 17 true
expect 2 'no plane or spine "p1"' "$fabric" start -p 1 "$fabric" cut p1
expect 2 "0 to 100 percent" "$fabric" start -p 1 "$fabric" loss p0 101

results=$("$root/bench/fabric.sh" -m "$metaroce" -D 1 -t telemetry -s "loss5 cut" -v)
expect 0 true jq '.runs | length == 2 and all(.verified and .mbps > 0 and .longest_stall_ms > 0)' \
  <<<"$results"
