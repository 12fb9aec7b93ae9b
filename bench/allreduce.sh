#!/usr/bin/env bash
# Measures Gloo's all-reduce between two ranks, over MetaRoCE and over TCP, on four planes of network
# namespaces and on loopback. Prints one JSON object, and each run's rate on standard error.
set -euo pipefail
export LC_ALL=C

script=$(readlink -f -- "${BASH_SOURCE[0]}")
# shellcheck source=bench/support/script.sh
source "${script%/*}/support/script.sh"

# Network, transport and percentage lost.
runs=("fabric metaroce 0" "fabric tcp 0" "fabric metaroce 1" "loopback metaroce 0" "loopback tcp 0")

usage() { echo "usage: $0 [-r ROUNDS] [-n ITERATIONS] [-s SIZE] [-l MBPS] [-m METAROCE]"; }

# measure ROUND NETWORK TRANSPORT LOSS
measure() {
  local other second_host=h1
  local validate=("$metaroce" validate --ranks 2 -t all_reduce -b "$size" -e "$size"
    -n "$iterations" --json)
  if [[ $2 == fabric ]]; then
    second_host=h2
    validate+=(--root 10.200.0.1 --planes "e0,e1,e2,e3")
  else
    validate+=(--root 127.0.0.1 --planes 127.0.0.1)
  fi
  if [[ $3 == tcp ]]; then validate+=(--tcp); fi
  "$fabric" loss all "$4"
  "$fabric" on "$second_host" "${validate[@]}" --rank 1 &
  other=$!
  "$fabric" on h1 "${validate[@]}" --rank 0 >"$scratch/out" || refuse "$3 failed on $2" 1
  wait "$other"
  jq -c --argjson round "$1" --arg network "$2" --argjson loss_percent "$4" '
    if (.transport == "metaroce") != (.bytes_received >= .collectives[0].size)
    then error("the counters do not fit the transport") else . end
    | {$round, $network, transport, $loss_percent, retransmissions}
      + (.collectives[0] | {time_us, busbw_gbps: (.busbw_gbytes_per_s * 8)})' "$scratch/out" |
    tee -a "$scratch/runs" | jq -r '[.network, .transport, .loss_percent, .busbw_gbps] | @tsv' |
    awk '{ printf "%-9s %-9s %d%% loss %8.3f Gbit/s\n", $1, $2, $3, $4 }' >&2
}

summarize() {
  jq -s --arg size "$size" --argjson link_mbps "$mbps" "$jq_median"'
    def rate($network; $transport; $loss):
      map(select([.network, .transport, .loss_percent] == [$network, $transport, $loss]).busbw_gbps)
      | median;
    {$size, $link_mbps,
     fabric: ({metaroce_gbps: rate("fabric"; "metaroce"; 0), tcp_gbps: rate("fabric"; "tcp"; 0),
               lossy_gbps: rate("fabric"; "metaroce"; 1)}
              | . + {times_tcp: (.metaroce_gbps / .tcp_gbps),
                     kept_under_loss: (.lossy_gbps / .metaroce_gbps)}),
     loopback: ({metaroce_gbps: rate("loopback"; "metaroce"; 0),
                 tcp_gbps: rate("loopback"; "tcp"; 0)}
                | . + {times_tcp: (.metaroce_gbps / .tcp_gbps)}),
     runs: .}' "$scratch/runs"
}

read_flags() {
  rounds=5 iterations=3 size=64M mbps=500 metaroce=$root/build/bin/metaroce
  local flag word OPTIND
  while getopts ":r:n:s:l:m:h" flag; do
    case $flag in
      r) rounds=$OPTARG ;;
      n) iterations=$OPTARG ;;
      s) size=$OPTARG ;;
      l) mbps=$OPTARG ;;
      m) metaroce=$OPTARG ;;
      h) usage && exit ;;
      *) refuse "$(usage)" ;;
    esac
  done
  ((OPTIND > $#)) || refuse "$(usage)"
  for word in "$rounds" "$iterations" "$mbps"; do
    [[ $word =~ ^[1-9][0-9]*$ ]] || refuse "-r, -n and -l take whole numbers above 0"
  done
  [[ -x $metaroce ]] || refuse "there is no $metaroce; do ./run build, or name the command with -m"
}

run_rounds() {
  local round run network transport loss
  read_flags "$@"
  make_scratch
  for ((round = 1; round <= rounds; round++)); do
    for run in "${runs[@]}"; do
      read -r network transport loss <<<"$run"
      measure "$round" "$network" "$transport" "$loss"
    done
  done
  summarize
}

main() {
  read_flags "$@"
  need_tools jq
  # shellcheck disable=SC2016
  exec "$fabric" start -r "$mbps" "$BASH" -c 'source "$1"; run_rounds "${@:2}"' bash "$script" "$@"
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then main "$@"; fi
