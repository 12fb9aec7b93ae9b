#!/usr/bin/env bash
# Usage: fabric.sh start mpirun_test.sh METAROCE
# Checks `metaroce validate` under mpirun, on the loopback of a host where its port is surely free.
set -euo pipefail

metaroce=$1
fabric=$(dirname -- "$(readlink -f -- "$0")")/../../../tools/fabric/fabric.sh

if [[ $(mpirun --version 2>&1) != *"Open MPI"* ]] || ! command -v jq >/dev/null; then
  echo "skipped: install openmpi-bin and jq"
  exit 77
fi
TMPDIR=$(mktemp -d)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT

# expect STATUS CONDITION FLAG...: of mpirun, and of the one report.
expect() {
  local report status=0
  report=$("$fabric" on h1 mpirun --allow-run-as-root --oversubscribe --bind-to none -n 3 \
    "$metaroce" validate --root 127.0.0.1 --json -t p2p -b 4K -e 4K -D 10ms --min-share 0 \
    --set timeout=1min "${@:3}" </dev/null) || status=$?
  [[ $status == "$1" ]] && jq -es "length == 1 and (.[0] | $2)" <<<"$report" >/dev/null && return
  printf '%s\n' "got $status, where $1 and $2 were expected:" "$report" >&2
  exit 1
}

expect 0 '.pass and (.hosts | length == 3) and (.links | length == 6)'
# The report must be out before mpirun kills the job for a rank that failed.
expect 1 '(.pass | not) and (.findings[0].text | startswith("every link"))' --min-link 100000
