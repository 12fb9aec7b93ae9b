#!/usr/bin/env bash
# Compares `metaroce perf` with bare UDP on loopback and bare DPDK on memif, and perftest under
# `metaroce run` with `metaroce perf`. A machine's speed drifts from one minute to the next, so each
# round runs every benchmark, and a ratio is taken within its round.
set -euo pipefail
shopt -s inherit_errexit
export LC_ALL=C

usage() {
  echo "usage: $0 [-r ROUNDS] [-D SECONDS] [-c CPU,CPU|none] [-m METAROCE] [-n]"
}

refuse() {
  echo "$0: $1" >&2
  exit 2
}

# The first two CPUs that this shell may use, or "none" if there is only one.
first_two_cpus() {
  awk '$1 == "Cpus_allowed_list:" {
    ranges = split($2, range, ",")
    for (i = 1; i <= ranges; i++) {
      ends = split(range[i], bound, "-")
      for (cpu = bound[1] + 0; cpu <= bound[ends] + 0 && found < 2; cpu++) cpus[++found] = cpu
    }
    print (found == 2 ? cpus[1] "," cpus[2] : "none")
  }' /proc/self/status
}

# field KEY: prints the number under KEY in `json`.
field() {
  local pattern="\"$1\":([0-9.e+-]+)"
  [[ $json =~ $pattern ]] || refuse "there is no $1 in: $json"
  echo "${BASH_REMATCH[1]}"
}

# measure NAME KEY ARGUMENT...: prints NAME and the number under KEY, and keeps the command's `json`.
measure() {
  json=$("$metaroce" "${@:3}" -D "$seconds" --json --cpus "$cpus") || exit
  printf '%s ' "$1"
  field "$2"
}

# tcp_has PORT [STATE]
tcp_has() { grep -qsE "^ *[0-9]+: \w+:$(printf %04X "$1") \S+ ${2:-}" /proc/net/tcp{,6}; }

# perftest PROGRAM COLUMN ARGUMENT...: prints PROGRAM and that column of its client's result.
# It repeats the last run of `metaroce perf`: the same size, MTU, iterations and CPUs.
perftest() {
  local port=18515 server output iterations on_client=() on_server=()
  while tcp_has "$port"; do ((++port)); done
  if [[ $cpus != none ]]; then on_client=(taskset -c "${cpus%,*}") on_server=(taskset -c "${cpus#*,}"); fi
  iterations=$(field messages)
  # Those of a ping-pong count both ways, and perftest takes no fewer than 5.
  if [[ $1 == *_lat ]]; then iterations=$((iterations / 2)); fi
  local command=("$metaroce" run -- "$1" -F -p "$port" -s "$(field size)" -m "$(field mtu)"
    -n $((iterations < 5 ? 5 : iterations)) "${@:3}")

  "${on_server[@]}" "${command[@]}" >/dev/null &
  server=$!
  while kill -0 "$server" 2>/dev/null && ! tcp_has "$port" 0A; do sleep 0.01; done
  if ! output=$("${on_client[@]}" "${command[@]}" 127.0.0.1) || ! wait "$server"; then
    kill "$server" 2>/dev/null || true
    refuse "$1 failed: $output"
  fi
  awk -v name="$1" -v column="$2" '$1 ~ /^[0-9]+$/ { print name, $column; found = 1 }
    END { exit !found }' <<<"$output" || refuse "no figure in the output of $1: $output"
}

run_round() {
  local json
  measure limit_bw goodput_gbps limit bw
  measure write_bw goodput_gbps perf write_bw --local -s 1048576
  if ((with_perftest)); then perftest ib_write_bw 4 -t "$(field tx_depth)" --report_gbits --noPeak; fi
  measure limit_lat latency_us_p50 limit lat
  measure write_lat latency_us_p50 perf write_lat --local -s 8
  if ((with_perftest)); then perftest ib_write_lat 5; fi
  measure send_lat latency_us_p50 perf send_lat --local -s 8
  if [[ -e $(dirname -- "$(readlink -f -- "$metaroce")")/../lib/metaroce/libmetaroce-dpdk-limit.so ]]; then
    measure limit_dpdk goodput_gbps limit bw --provider dpdk
    measure dpdk_write_bw goodput_gbps perf write_bw --local -s 1048576 --provider dpdk
  fi
}

summarize() {
  awk '
    { value[$1, ++count[$1]] = $2 }

    # Sorts the figures of `name`, each divided by that of `base` if there is one.
    function sort_figures(name, base,    i, j, x) {
      for (i = 1; i <= count[name]; i++) {
        x = value[name, i] / (base == "" ? 1 : value[base, i])
        for (j = i; j > 1 && sorted[j - 1] > x; j--) sorted[j] = sorted[j - 1]
        sorted[j] = x
      }
      return count[name]
    }

    function median(n) { return (sorted[int((n + 1) / 2)] + sorted[int(n / 2) + 1]) / 2 }

    function row(label, unit, name, base,    n) {
      if (!(name in count)) return
      n = sort_figures(name, "")
      printf "%-18s %-7s %8.2f %8.2f %8.2f", label, unit, median(n), sorted[1], sorted[n]
      if (base != "") {
        n = sort_figures(name, base)
        printf "   %.2f x %s (%.2f to %.2f)", median(n), base ~ /^limit/ ? "limit" : base,
          sorted[1], sorted[n]
      }
      printf "\n"
    }

    END {
      printf "%-26s %8s %8s %8s   %s\n", "", "median", "min", "max", "ratio"
      row("UDP limit", "Gbit/s", "limit_bw", "")
      row("write_bw, 1 MiB", "Gbit/s", "write_bw", "limit_bw")
      row("ib_write_bw, 1 MiB", "Gbit/s", "ib_write_bw", "write_bw")
      row("UDP limit, 8 B", "usec", "limit_lat", "")
      row("write_lat, 8 B", "usec", "write_lat", "limit_lat")
      row("ib_write_lat, 8 B", "usec", "ib_write_lat", "write_lat")
      row("send_lat, 8 B", "usec", "send_lat", "limit_lat")
      row("DPDK limit", "Gbit/s", "limit_dpdk", "")
      row("write_bw on DPDK", "Gbit/s", "dpdk_write_bw", "limit_dpdk")
    }'
}

rounds=5
seconds=1
with_perftest=1
cpus=$(first_two_cpus)
metaroce=build/bin/metaroce
[[ $0 == */* ]] && metaroce=${0%/*}/../$metaroce || metaroce=../$metaroce
while getopts ":r:D:c:m:nh" flag; do
  case $flag in
    r) rounds=$OPTARG ;;
    D) seconds=$OPTARG ;;
    c) cpus=$OPTARG ;;
    m) metaroce=$OPTARG ;;
    n) with_perftest=0 ;;
    h) usage && exit ;;
    *) refuse "$(usage)" ;;
  esac
done
((OPTIND > $#)) || refuse "$(usage)"
[[ $rounds =~ ^[1-9][0-9]*$ ]] || refuse "-r takes a number of rounds, such as 5"
[[ -x $metaroce ]] || refuse "there is no $metaroce; do ./run build, or name the command with -m"
((!with_perftest)) || command -v ib_write_bw >/dev/null ||
  refuse "there is no ib_write_bw; install perftest, or leave it out with -n"

echo "Rounds: $rounds, of $seconds s for each benchmark. CPUs: $cpus."
figures=
for ((round = 0; round < rounds; round++)); do
  figures+=$(run_round)$'\n'
done
printf %s "$figures" | summarize
