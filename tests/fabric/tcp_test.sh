#!/usr/bin/env bash
# Usage: tcp_test.sh cable|tcp METAROCE BUILD
# Checks the cable, or the benchmark that compares with TCP. Nothing here depends on speed.
set -euo pipefail

metaroce=$2 build=$3
root=$(dirname -- "$(readlink -f -- "$0")")/../..
fabric=$root/tools/fabric/fabric.sh
bench=("$root/bench/tcp.sh" -m "$metaroce" -B "$build")
# shellcheck source=tests/fabric/expect.sh
source "$root/tests/fabric/expect.sh"

# Prints the client's report of checked writes over a lossy cable.
transfer() {
  # shellcheck disable=SC2016
  "$fabric" start -p 1 "$BASH" -c 'source "$1"; read_flags "${@:2}"
    check_cases; read_link cable:1500:4:1000:500:2; make_scratch; lay_link 600
    perf=("$metaroce" perf write_bw --planes cable --json)
    "$fabric" on h2 "${perf[@]}" >/dev/null &
    "$fabric" on h1 "${perf[@]}" "$address" -s 64K -n 8 --verify' \
    bash "${bench[@]}" -t metaroce -s 1ms
}

test_cable() {
  local cable=$build/bin/cable report
  expect 2 "two different network namespaces" "$cable" h1 h1
  expect 2 "--loss takes" "$cable" h1 h2 --loss 101%
  expect 1 "cannot enter the network namespace h3" "$fabric" start -p 1 "$cable" h1 h3

  # The kernel grants twice what it is asked for.
  report=$(LD_PRELOAD=$build/lib/libstock_buffers.so "$fabric" start -p 1 "$fabric" on h1 \
    "$metaroce" devices --planes e0 --json)
  expect 0 true jq '.limits | [.receive_buffer_bytes, .send_buffer_bytes] | min > 0 and max <= 425984' \
    <<<"$report"

  report=$(transfer)
  expect 0 true jq '.verified and .messages == 8 and .counters.retransmissions > 0
                    and .elapsed_s >= 0.008' <<<"$report"
}

test_tcp() {
  local results
  expect 2 'not "cable:1500:1"' "${bench[@]}" -s 1ms,cable:1500:1
  expect 2 'RTT_MS of' "${bench[@]}" -s cable:1500:20ms:500:1500:0
  expect 2 'LOSS_PERCENT of' "${bench[@]}" -s cable:1500:20:500:1500:1%+bbr
  expect 2 "not below 100 percent" "${bench[@]}" -s cable:1500:1:100:100:100
  expect 2 "above 0" "${bench[@]}" -D 0.0
  expect 2 "name a build with -B" "${bench[@]}" -B "$build/none"
  METAROCE_MTU=7 expect 1 '"error": "metaroce: ' "${bench[@]}" -w 0 -D 0.01 -t metaroce -s veth

  results=$("${bench[@]}" -w 0 -D 0.1 -s router:1500:50:64+2000pps+cubic)
  expect 0 true jq '(.runs | map(.transport) == ["cubic", "metaroce"])
    and (.runs | all(.mbps >= 0 and .retransmitted < 1))
    and .summary[0].metaroce_mbps == .runs[1].mbps' <<<"$results"
}

"test_$1"
