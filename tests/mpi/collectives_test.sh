#!/bin/bash
# collectives_test.sh METAROCE PROGRAM CASE: an MPI job on the two hosts of the namespace fabric.
set -euo pipefail

metaroce=$1 program=$2
here=$(dirname -- "$(readlink -f -- "$0")")
fabric=$here/../../tools/fabric/fabric.sh

skip() {
  echo "skipped: $1"
  exit 77
}

fail() {
  cat "$TMPDIR/output"
  echo "FAILED: $1"
  exit 1
}

# launch HOSTS PLANES: mpirun's own traffic keeps to the control link, so the routers see only ours.
# A busy machine must not pass for a dead peer, or for one that cannot tell its planes. Open MPI 5
# must have the host that it runs on by its name.
launch() {
  local job=(mpirun --allow-run-as-root --bind-to none --host "$1"
    --mca mpi_yield_when_idle 1 --mca plm_rsh_agent "$TMPDIR/rsh" --mca oob_tcp_if_include control
    "$metaroce" run --planes "$2" --report "$TMPDIR/report" --set timeout=1min
    --set hrnr_timeout=1min --set discovery_timeout=1min -- "$program")
  ln -s "$here/remote_shell.sh" "$TMPDIR/rsh"
  timeout 200 "$TMPDIR/rsh" 10.200.0.1 "${job[*]@Q}" >"$TMPDIR/output" 2>&1
}

# report FILTER: a fact about the devices that carried data.
report() {
  jq -es "map(select(.event == \"close\" and .counters.data_packets_sent > 0)) | $1" \
    "$TMPDIR/report" >/dev/null || fail "the report does not show that $1"
}

# expect_exact RANKS
expect_exact() {
  local plane
  (($(grep -c "of $1 is exact" "$TMPDIR/output") == $1)) || fail "not every rank finished"
  if grep -q 'unable to reach' "$TMPDIR/output"; then fail "Open MPI complained"; fi
  report "length == $1"
  # The largest all-to-all sends 4 MiB to each peer, and the largest all-reduce at least 4 in all.
  report "all([.planes[].bytes_sent] | add >= $1 * 4194304 and length == 4 and min > 0)"
  for plane in p0 p1 p2 p3; do
    (($("$fabric" bytes $plane) > 100000)) || fail "$plane carried next to nothing"
  done
}

if [[ ${4:-} != inside ]]; then
  [[ -x $program ]] || skip "install libopenmpi-dev, and build again"
  for tool in mpirun jq fi_info; do
    command -v $tool >/dev/null || skip "$tool is missing; install openmpi-bin, jq and libfabric-bin"
  done
  exec "$fabric" start "$0" "$@" inside
fi

TMPDIR=$(mktemp -d)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT

case $3 in
  ThreeRanksAreExact)
    launch h1:2,10.200.0.2 e0,e1,e2,e3 || fail "mpirun failed"
    expect_exact 3
    ;;
  TwoRanksAreExactUnderLoss)
    "$fabric" loss all 1
    launch h1,10.200.0.2 e0,e1,e2,e3 || fail "mpirun failed"
    expect_exact 2
    report "map(.counters.retransmissions) | add > 0"
    ;;
  DoesNotFallBackToTcp)
    # libfabric will not use loopback planes, while TCP would work.
    if launch h1,10.200.0.2 4; then fail "the job ran without us"; fi
    grep -qE 'PML cm cannot be selected|to be opened in the pml framework' "$TMPDIR/output" ||
      fail "the job failed for another reason"
    ;;
  *) fail "there is no case $3" ;;
esac
