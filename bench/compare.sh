#!/usr/bin/env bash
# Compares `metaroce perf` with bare UDP on loopback. A machine's speed drifts from one minute to
# the next, so each round runs every benchmark, and a ratio is taken within its round.
set -euo pipefail
export LC_ALL=C

usage() {
  echo "usage: $0 [-r ROUNDS] [-D SECONDS] [-c CPU,CPU|none] [-m METAROCE]"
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

# measure NAME KEY ARGUMENT...: prints NAME and the number under KEY in the command's JSON.
measure() {
  local name=$1 pattern="\"$2\":([0-9.e+-]+)" json
  shift 2
  json=$("$metaroce" "$@" -D "$seconds" --json --cpus "$cpus") || exit
  [[ $json =~ $pattern ]] || refuse "no figure in the output of: metaroce $*"
  echo "$name ${BASH_REMATCH[1]}"
}

run_round() {
  measure limit_bw goodput_gbps limit bw
  measure write_bw goodput_gbps perf write_bw --local -s 1048576
  measure limit_lat latency_us_p50 limit lat
  measure write_lat latency_us_p50 perf write_lat --local -s 8
  measure send_lat latency_us_p50 perf send_lat --local -s 8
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
      n = sort_figures(name, "")
      printf "%-18s %-7s %8.2f %8.2f %8.2f", label, unit, median(n), sorted[1], sorted[n]
      if (base != "") {
        n = sort_figures(name, base)
        printf "   %.2f x limit (%.2f to %.2f)", median(n), sorted[1], sorted[n]
      }
      printf "\n"
    }

    END {
      printf "%-26s %8s %8s %8s   %s\n", "", "median", "min", "max", "ratio"
      row("UDP limit", "Gbit/s", "limit_bw", "")
      row("write_bw, 1 MiB", "Gbit/s", "write_bw", "limit_bw")
      row("UDP limit, 8 B", "usec", "limit_lat", "")
      row("write_lat, 8 B", "usec", "write_lat", "limit_lat")
      row("send_lat, 8 B", "usec", "send_lat", "limit_lat")
    }'
}

rounds=5
seconds=1
cpus=$(first_two_cpus)
metaroce=build/bin/metaroce
[[ $0 == */* ]] && metaroce=${0%/*}/../$metaroce || metaroce=../$metaroce
while getopts ":r:D:c:m:h" flag; do
  case $flag in
    r) rounds=$OPTARG ;;
    D) seconds=$OPTARG ;;
    c) cpus=$OPTARG ;;
    m) metaroce=$OPTARG ;;
    h) usage && exit ;;
    *) refuse "$(usage)" ;;
  esac
done
((OPTIND > $#)) || refuse "$(usage)"
[[ $rounds =~ ^[1-9][0-9]*$ ]] || refuse "-r takes a number of rounds, such as 5"
[[ -x $metaroce ]] || refuse "there is no $metaroce; do ./run build, or name the command with -m"

echo "Rounds: $rounds, of $seconds s for each benchmark. CPUs: $cpus."
figures=
for ((round = 0; round < rounds; round++)); do
  figures+=$(run_round)$'\n'
done
printf %s "$figures" | summarize
