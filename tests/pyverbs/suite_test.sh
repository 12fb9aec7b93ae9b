#!/bin/bash
# suite_test.sh METAROCE PYTHON SUITE CASE: all of rdma-core's own tests, in a network namespace.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin

metaroce=$1 python=$2 suite=$3
least_passed=90

skip() {
  echo "skipped: $1"
  exit 77
}

fail() {
  cat output
  echo "FAILED: $1"
  exit 1
}

# report FILTER: a fact about sums over all devices.
report() {
  jq -es "def sum(f): map(select(.event == \"close\") | f) | add; $1" report >/dev/null ||
    fail "the report does not show that $1"
}

if [[ ${5:-} != inside ]]; then
  for tool in ip jq; do
    command -v $tool >/dev/null || skip "$tool is missing; install iproute2 and jq"
  done
  isolate=(unshare --net)
  "${isolate[@]}" true 2>/dev/null || isolate+=(--map-root-user)
  "${isolate[@]}" true || skip "it takes root, or user namespaces"
  exec "${isolate[@]}" "$0" "$@" inside
fi

case $4 in
  PassesRdmaCoresTests) faults=none ;;
  # Each test opens its own devices and sends little. With this seed each loses its fourth packet.
  PassesRdmaCoresTestsUnderLoss) faults=loss=1%,seed=10 ;;
  *) echo "there is no case $4" && exit 1 ;;
esac

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
# Debian compresses the longer ones.
cp -r "$suite" tests
find tests -name '*.gz' -exec gunzip {} +
ip link set lo up
# Later releases first ask `rdma link` for the kernel's devices, which fails if it has no RDMA.
mkdir bin
printf '#!/bin/sh\necho []\n' >bin/rdma
chmod +x bin/rdma
PATH=$work/bin:$PATH

"$metaroce" run --faults "$faults" --report report -- \
  "$python" -B tests/run_tests.py --verbose >output 2>&1 || fail "some of the tests failed"
ran=$(sed -nE 's/^Ran ([0-9]+) tests.*/\1/p' output)
skipped=$(sed -nE 's/^OK.*skipped=([0-9]+).*/\1/p' output)
passed=$((ran - skipped))
echo "$passed of $ran passed, and the others were skipped"
((passed >= least_passed)) || fail "only $passed passed"

report 'sum(.planes[].bytes_received) > 2000000 and sum(.counters.datagrams_received) > 1000'
if [[ $faults != none ]]; then
  report 'sum(.counters.faults_lost) > 50 and sum(.counters.retransmissions) > 0'
fi
