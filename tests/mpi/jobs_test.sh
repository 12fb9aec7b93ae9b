#!/bin/bash
# jobs_test.sh METAROCE CASE PREFIX [PROGRAM]: a job of the UCX or MPI that is installed in PREFIX,
# on the two hosts of the namespace fabric. It gets no variable but those of `metaroce run`.
set -euo pipefail

metaroce=$1 case=$2 prefix=$3 program=${4:-}
here=$(dirname -- "$(readlink -f -- "$0")")
fabric=$here/../../tools/fabric/fabric.sh
mib=1048576

fail() {
  cat "$TMPDIR/output"
  echo "FAILED: $1"
  exit 1
}

need() {
  command -v "$1" >/dev/null && return
  echo "skipped: $1 is missing; ./run test --all installs it, if need be with micromamba"
  exit 77
}

# on HOST_NUMBER COMMAND...
on() {
  local words=("${@:2}")
  timeout 200 "$TMPDIR/rsh" "10.200.0.$1" "${words[*]@Q}" >>"$TMPDIR/output" 2>&1
}

# prepare LOSS_PERCENT [PLANES] sets `run`. A busy machine must not pass for a dead peer, or for one
# that cannot tell its planes.
prepare() {
  loss=$1
  "$fabric" loss all "$loss"
  local plane
  for plane in 0 1 2 3; do routed[plane]=$("$fabric" bytes p$plane); done
  truncate --size 0 "$TMPDIR"/{output,report}
  run=("$metaroce" run --planes "${2:-e0,e1,e2,e3}" --report "$TMPDIR/report" --require-traffic
    --set timeout=1min --set hrnr_timeout=1min --set discovery_timeout=1min --)
}

# launch HOSTS [OPTION...] -- PROGRAM...: the launcher's own traffic keeps to the control link, so
# the routers see only ours. Open MPI 5 must have the host that it runs on by its name.
launch() {
  local options=() word
  for word in "${@:2}"; do
    if [[ $word == -- ]]; then options+=("${run[@]}"); else options+=("$word"); fi
  done
  if [[ -e $prefix/bin/mpichversion ]]; then
    on 1 "$prefix/bin/mpirun" -launcher rsh -launcher-exec "$TMPDIR/rsh" -iface control \
      -hosts "$1" -n "$ranks" "${options[@]}"
  else
    on 1 "$prefix/bin/mpirun" --allow-run-as-root --bind-to none --host "$1" \
      --mca mpi_yield_when_idle 1 --mca plm_rsh_agent "$TMPDIR/rsh" \
      --mca oob_tcp_if_include control "${options[@]}"
  fi
}

# report FILTER: a fact about the devices that carried data.
report() {
  jq -es "map(select(.event == \"close\" and any(.planes[]; .bytes_sent + .bytes_received > 0))) |
    $1" "$TMPDIR/report" >/dev/null || fail "the report does not show that $1: $(<"$TMPDIR/report")"
}

# expect_carried BYTES: by us, on every plane, and through the loss if there is any.
expect_carried() {
  local plane
  if grep -E 'metaroce: |unable to reach|UCX +(WARN|ERROR)' "$TMPDIR/output"; then
    fail "there were complaints"
  fi
  report "[.[].planes[].bytes_received] | add >= $1"
  for plane in 0 1 2 3; do
    report "map(.planes[$plane].bytes_received) | add > 0"
    (($("$fabric" bytes p$plane) > routed[plane] + 100000)) || fail "p$plane carried next to nothing"
  done
  ((loss == 0)) || report "map(.counters.retransmissions) | add > 0"
}

# expect_exact HOSTS RANKS BYTES [OPTION...] -- PROGRAM...
expect_exact() {
  ranks=$2
  launch "$1" "${@:4}" || fail "mpirun failed"
  (($(grep -c "of $2 is exact" "$TMPDIR/output") == $2)) || fail "not every rank finished"
  report "length >= $2"
  expect_carried "$3"
}

# collectives [OPTION...]. Between the hosts, each way, the largest all-to-all sends 4 MiB for each
# pair of ranks, the largest all-reduce 4, and the reused buffers 6.
collectives() {
  prepare 0
  expect_exact h1:2,10.200.0.2 3 $((2 * 18 * mib)) "$@" -- "$program"
  prepare 1
  expect_exact h1,10.200.0.2 2 $((2 * 14 * mib)) "$@" -- "$program"
}

# on_terminal HOST_NUMBER COMMAND...: without one, a ucx_perftest that was built with MPI, as Debian
# 13's is, takes itself for a rank.
on_terminal() { on "$@" </dev/ptmx; }

# perftest TEST BYTES COUNT
perftest() {
  local server
  port=$((port + 1))
  on_terminal 2 "${run[@]}" "$prefix/bin/ucx_perftest" -p "$port" &
  server=$!
  until [[ -n $("$fabric" on h2 ss -Hltn "sport = $port") ]]; do
    kill -0 "$server" || fail "the server has ended"
    sleep 0.02
  done
  on_terminal 1 "${run[@]}" "$prefix/bin/ucx_perftest" -p "$port" 10.200.0.2 -t "$1" -s "$2" \
    -n "$3" -w 1 || fail "the client of $1 failed"
  wait "$server" || fail "the server of $1 failed"
  expect_carried $(($2 * $3))
}

if [[ -z ${METAROCE_TEST_IN_FABRIC:-} ]]; then
  need jq
  case $case in
    Ucx*) need "$prefix/bin/ucx_perftest" ;;
    *) need "$prefix/bin/mpirun" ;;
  esac
  case $case in
    Python*) "$prefix/bin/python3" -c 'import mpi4py' 2>/dev/null || need mpi4py ;;
    Ucx*) ;;
    *) need "$program" ;;
  esac
  METAROCE_TEST_IN_FABRIC=yes exec "$fabric" start "$0" "$@"
fi

TMPDIR=$(mktemp -d)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT
ln -s "$here/remote_shell.sh" "$TMPDIR/rsh"
port=13337

case $case in
  CollectivesAreExact) collectives ;;
  CollectivesAreExactOnLibfabric)
    if [[ -e $prefix/bin/mpichversion ]]; then
      collectives -genv MPIR_CVAR_CH4_NETMOD ofi
    else
      collectives --mca pml cm
    fi
    ;;
  PythonMakesAWindow)
    for percent in 0 1; do
      prepare $percent
      expect_exact h1,10.200.0.2 2 $((2 * 8 * mib)) -- "$prefix/bin/python3" -B "$here/window.py"
    done
    ;;
  DoesNotFallBackToTcp)
    # Loopback planes do not reach the other host, while TCP would.
    prepare 0 4
    if launch h1,10.200.0.2 -- env UCX_UD_TIMEOUT=1s "$program"; then
      fail "the job ran without us"
    fi
    if grep 'is exact' "$TMPDIR/output"; then fail "a rank finished"; fi
    grep -q 'loopback alone' "$TMPDIR/output" || fail "the job failed for another reason"
    ;;
  RanksOfOneHostShareMemoryOnlyOnRealPlanes)
    ranks=2
    prepare 0 1
    launch h1:2 -- "$program" || fail "mpirun failed on loopback"
    report "[.[].planes[].bytes_received] | add >= $((2 * 14 * mib))"
    prepare 0
    run=("$metaroce" run --planes e0 --report "$TMPDIR/report" --)
    launch h1:2 -- "$program" || fail "mpirun failed"
    report "[.[].planes[].bytes_received, 0] | add < $mib"
    ;;
  UcxMovesItsBytes)
    # As docs/troubleshooting.md says for a UCX that has a strong fence only on Mellanox's NICs.
    remedy=()
    if [[ $("$prefix/bin/ucx_info" -v) != *--disable-params-check* &&
      $("$prefix/bin/ucx_info" -c) == *UCX_FENCE_MODE* ]]; then remedy=(env UCX_FENCE_MODE=weak); fi
    for percent in 0 1; do
      for test in tag_bw ucp_put_bw ucp_get ucp_am_bw; do
        prepare $percent
        run+=("${remedy[@]}")
        perftest $test $((mib / 4)) 32
      done
    done
    ;;
  UcxOnTcpDrawsAWarningAndAQueryNone)
    on 1 "$metaroce" run --planes e0 -- "$prefix/bin/ucx_info" -d || fail "ucx_info failed"
    grep -q 'Transport: rc_verbs' "$TMPDIR/output" || fail "UCX does not list us"
    if [[ -e $prefix/bin/fi_info ]]; then
      on 1 "$metaroce" run --planes e0 -- "$prefix/bin/fi_info" || fail "fi_info failed"
    fi
    if grep 'metaroce: ' "$TMPDIR/output"; then fail "a query drew a warning"; fi
    on_terminal 1 "$metaroce" run --planes e0 -- env UCX_TLS=tcp "$prefix/bin/ucx_perftest" -l \
      -t tag_bw -n 10 -w 1 || fail "ucx_perftest failed"
    grep -q 'warning: the program opened metaroce0 but sent' "$TMPDIR/output" || fail "no warning"
    ;;
  *) fail "there is no case $case" ;;
esac
