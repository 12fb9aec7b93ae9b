#!/usr/bin/env bash
# Measures both controllers, and MPTCP with BBR, on four planes of network namespaces. Prints one
# JSON object, and each run's figures on standard error as it goes.
set -euo pipefail
export LC_ALL=C PATH=$PATH:/usr/sbin:/sbin

script=$(readlink -f -- "${BASH_SOURCE[0]}")
# shellcheck source=bench/support/script.sh
source "${script%/*}/support/script.sh"

planes=(0 1 2 3)
payload_bytes=4096
# A write's own headers and mCRC, then UDP, IPv4 and Ethernet: what the links' limiter counts.
header_bytes=$((52 + 8 + 20 + 14))
# MPTCP finds its subflows and their rates on clean links, in seconds that are not measured.
warm_up_s=2

usage() {
  echo "usage: $0 [-r ROUNDS] [-D SECONDS] [-l MBPS] [-t TRANSPORTS] [-s SCENARIOS] [-v] [-m METAROCE]"
}

# Prints how much each plane's router has passed, as a JSON array.
plane_bytes() {
  local plane
  for plane in "${planes[@]}"; do "$fabric" bytes "p$plane"; done | jq -sc .
}

has_passed() { (($("$fabric" bytes p0) > $1)); }

is_listening() { [[ -n $("$fabric" on h2 ss -Hltn) ]]; }

# The 100 kB leave out iperf3's control connection.
has_subflows() {
  (($("$fabric" on h1 ss -Htin | grep -cE '\bbbr .* bytes_acked:[0-9]{6}') == ${#planes[@]}))
}

# run_metaroce CONTROLLER SCENARIO
run_metaroce() {
  local size=1M server client before
  local perf=("$metaroce" perf write_bw --planes "e0,e1,e2,e3" --set "congestion_control=$1" --json)
  # Short messages, so that a gap between completions is the fault's and not the message's.
  if [[ $2 == loss* ]]; then "$fabric" loss all "${2#loss}"; else size=64K; fi
  before=$("$fabric" bytes p0)
  "$fabric" on h2 "${perf[@]}" >/dev/null &
  server=$!
  "$fabric" on h1 "${perf[@]}" 10.200.0.2 -s "$size" -t 64 -D "$seconds" "${verify[@]}" \
    >"$scratch/out" &
  client=$!
  if [[ $2 != loss* ]]; then
    await "traffic" has_passed "$before"
    sleep "$((seconds * 250))e-3"
    if [[ $2 == cut ]]; then "$fabric" cut p1; else "$fabric" loss p1 "${2#drop}"; fi
    # A loaded machine can be late, and the run then shows nothing of the fault.
    [[ ! -s $scratch/out ]] || say "the fault came after the run; raise -D"
  fi
  wait "$client" || refuse "$1 failed in $2" 1
  wait "$server"
  jq '{mbps: (.goodput_gbps * 1000), longest_stall_ms, verified, plane_shares: [.planes[].share],
       retransmitted: (.counters.retransmissions / .counters.data_packets_sent)}' "$scratch/out"
}

prepare_mptcp() {
  local host plane
  for host in h1 h2; do
    "$fabric" on "$host" ip mptcp limits set subflows 8 add_addr_accepted 8
    # Buffers that never limit it, though it must reorder across planes while it repairs losses.
    "$fabric" on "$host" tee /proc/sys/net/ipv4/tcp_{r,w}mem >/dev/null <<<"4096 16777216 134217728"
    # One run's losses must not set the next one's start.
    "$fabric" on "$host" tee /proc/sys/net/ipv4/tcp_no_metrics_save >/dev/null <<<1
  done
  for plane in "${planes[@]:1}"; do
    "$fabric" on h2 ip mptcp endpoint add "10.$plane.2.2" dev "e$plane" signal
  done
}

# run_mptcp SCENARIO
run_mptcp() {
  local server client before start
  "$fabric" on h2 mptcpize run iperf3 --server --one-off --bind 0.0.0.0 >/dev/null &
  server=$!
  await "iperf3" is_listening
  start=${EPOCHREALTIME/./}
  "$fabric" on h1 mptcpize run iperf3 --client 10.0.2.2 --congestion bbr --omit "$warm_up_s" \
    --time "$seconds" --length 1M --json >"$scratch/out" &
  client=$!
  await "four subflows with BBR" has_subflows
  "$fabric" loss all "${1#loss}"
  ((${EPOCHREALTIME/./} - start < warm_up_s * 1000000)) || say "MPTCP's loss began late, in its favour"
  before=$(plane_bytes)
  wait "$client" || refuse "iperf3 failed: $(jq -r .error "$scratch/out")" 1
  wait "$server"
  jq --argjson before "$before" --argjson after "$(plane_bytes)" '
    ([$after, $before] | transpose | map(.[0] - .[1])) as $bytes
    | if $bytes | min <= add / 100 then error("an MPTCP subflow carried no data") else . end
    | {mbps: (.end.sum_received.bits_per_second / 1e6),
       plane_shares: ($bytes | map(. / ($bytes | add)))}' "$scratch/out"
}

# measure ROUND SCENARIO TRANSPORT
measure() {
  "$fabric" reset
  if [[ $3 == mptcp ]]; then run_mptcp "$2"; else run_metaroce "$3" "$2"; fi >"$scratch/run"
  jq -c --argjson round "$1" --arg scenario "$2" --arg transport "$3" --argjson ideal "$ideal" \
    '{$round, $scenario, $transport, share_of_ideal: (.mbps / $ideal)} + .' "$scratch/run" |
    tee -a "$scratch/runs" |
    jq -r '[.scenario, .transport, .mbps, .share_of_ideal * 100, .longest_stall_ms // "-"] | @tsv' |
    awk '{ printf "%-8s %-10s %6.0f Mbit/s %5.1f%% of ideal", $1, $2, $3, $4
           if ($5 != "-") printf "   longest stall %.1f ms", $5; print "" }' >&2
}

summarize() {
  jq -s --argjson link_mbps "$mbps" --argjson ideal_mbps "$ideal" --argjson duration_s "$seconds" \
    "$jq_median"'
    {$link_mbps, $ideal_mbps, $duration_s,
     summary: (group_by([.scenario, .transport]) | map({
       scenario: .[0].scenario, transport: .[0].transport, mbps: (map(.mbps) | median),
       share_of_ideal: (map(.share_of_ideal) | median),
       longest_stall_ms: (map(.longest_stall_ms) | max)})),
     runs: .}' "$scratch/runs"
}

read_flags() {
  rounds=1 seconds=3 mbps=500 verify=() metaroce=$root/build/bin/metaroce
  transports=(telemetry baseline mptcp) scenarios=(loss0 loss1 loss5 cut drop30)
  local flag word OPTIND
  while getopts ":r:D:l:t:s:m:vh" flag; do
    case $flag in
      r) rounds=$OPTARG ;;
      D) seconds=$OPTARG ;;
      l) mbps=$OPTARG ;;
      t) IFS=", " read -ra transports <<<"$OPTARG" ;;
      s) IFS=", " read -ra scenarios <<<"$OPTARG" ;;
      m) metaroce=$OPTARG ;;
      v) verify=(--verify) ;;
      h) usage && exit ;;
      *) refuse "$(usage)" ;;
    esac
  done
  ((OPTIND > $# && ${#transports[@]} > 0 && ${#scenarios[@]} > 0)) || refuse "$(usage)"
  for word in "$rounds" "$seconds" "$mbps"; do
    [[ $word =~ ^[1-9][0-9]*$ ]] || refuse "-r, -D and -l take whole numbers above 0"
  done
  for word in "${transports[@]}"; do
    [[ $word =~ ^(telemetry|baseline|mptcp)$ ]] || refuse "-t takes telemetry, baseline and mptcp"
  done
  for word in "${scenarios[@]}"; do
    [[ $word =~ ^(cut|(loss|drop)[0-9.]+)$ ]] || refuse "-s takes such as loss1, cut and drop30"
  done
  [[ -x $metaroce ]] || refuse "there is no $metaroce; do ./run build, or name the command with -m"
}

uses_mptcp() { [[ ${transports[*]} == *mptcp* ]]; }

run_rounds() {
  local round scenario transport
  read_flags "$@"
  make_scratch
  touch "$scratch/runs"
  ideal=$(jq -n "${#planes[@]} * $mbps * $payload_bytes / ($payload_bytes + $header_bytes)")
  if uses_mptcp; then prepare_mptcp; fi
  for ((round = 1; round <= rounds; round++)); do
    for scenario in "${scenarios[@]}"; do
      for transport in "${transports[@]}"; do
        # iperf3 cannot time a stall.
        [[ $transport != mptcp || $scenario == loss* ]] || continue
        measure "$round" "$scenario" "$transport"
      done
    done
  done
  summarize
}

main() {
  read_flags "$@"
  local tools=(jq)
  if uses_mptcp; then
    tools+=(iperf3 mptcpize)
    [[ -d /proc/sys/net/mptcp ]] || refuse "this kernel lacks MPTCP; leave it out with -t" 77
  fi
  need_tools "${tools[@]}"
  # shellcheck disable=SC2016
  exec "$fabric" start -r "$mbps" "$BASH" -c 'source "$1"; run_rounds "${@:2}"' bash "$script" "$@"
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then main "$@"; fi
