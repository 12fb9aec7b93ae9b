#!/usr/bin/env bash
# Usage: compare_test.sh PYTHON MAIN_PY BUILD
# Every contender must give a figure. How good it is, is not for a test to judge.
set -euo pipefail

if ! command -v jq >/dev/null || ! "$1" -c 'import matplotlib' 2>/dev/null; then
  echo "skipped: install jq and python3-matplotlib"
  exit 77
fi

out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

"$1" "$2" --build "$3" --against "$3" --out "$out" --rounds 1 --seconds 0.02 --sizes 4096 |
  tee "$out/table"

expect() { jq -e "$1" "$out/results.json" >/dev/null || { echo "FAILED: $1" && exit 1; }; }
expect '.targets | all(.other == null or .median > 0)'
# How many counts of shards are measured depends on the cores, and Gloo and Python on the build.
expect '[.targets[] | select(.job | test("^(shards|Gloo|Python)") | not)] | length == 32'
if [[ -e $3/python/metaroce ]]; then
  expect '[.targets[] | select(.other // "" | endswith("beside Python"))] | length == 4'
  if "$1" -c 'import torch' 2>/dev/null; then
    expect '[.targets[] | select(.other // "" | startswith("PyTorch on TCP"))] | length == 3'
  fi
fi
if [[ -e $3/lib/metaroce/libmetaroce-collectives.so ]]; then
  expect '[.targets[] | select(.other // "" | startswith("Gloo on TCP"))] | length == 7'
fi
expect '[.ratios[] | select(.job | startswith("UCX on the drop-in"))] | length == 3'
expect '.figures | [.["takeover", "udp send, 8 B", "ib_write_lat, 8 B"]]
  | all(.p999_us.median >= .p50_us.median and .p50_us.median > 0)'
# shellcheck disable=SC2016  # The variables are jq's.
expect '.figures as $all | def each($job; $figure): [$all["\($job) (\(.ucx[]))"][$figure].median];
  $all["UCX tagged"].gbps.median == (each("UCX tagged"; "gbps") | max) and
  $all["UCX tagged, 8 B"].p99_us.median == (each("UCX tagged, 8 B"; "p99_us") | min)'
expect '.figures["shards, 1"].gbps.median > 0'
if (($(nproc) > 1)); then expect '.figures["shards, 2"].gbps.median > 0'; fi
# Higher is better: a rate is ours over theirs, and a time theirs over ours.
expect '([.targets[] | select(.other) | [.figure, .job, .other]]
  - [.ratios[] | [.figure, .job, .other]]) == []'
# shellcheck disable=SC2016  # The variables are jq's.
expect '.figures as $all | .ratios | all(
  ($all[.job][.figure].median / $all[.other][.figure].median) as $quotient
  | (if .figure | IN("gbps", "per_s") then .median / $quotient else .median * $quotient end)
  | . > 0.999 and . < 1.001)'
grep -q '^p50_us: udp send, 8 B against UCX tagged, 8 B  *[0-9.,]*$' "$out/table"
expect '[.sweeps[][]["4096"].median] | length == 7 and min > 0'
expect '.figures["idle"].bytes.median > 1000'
expect '.figures["write_1MiB, counted"].instructions.median > 100'
grep -q 'metaroce udp' "$out/bandwidth.svg"
grep -q 'UCX tagged' "$out/latency.svg"
