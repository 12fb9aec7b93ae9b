#!/usr/bin/env bash
# suite.sh BUILD_DIRECTORY RDMA_CORE_DIRECTORY [CHECK...]
#
# All that is tested on soft-RoCE, as root, under tools/rxe/devices.sh. The second directory holds
# the real libibverbs.so.1. A check that fails does not stop the later ones.
set -uo pipefail

build=$1
rdma_core=$2
checks=("${@:3}")
((${#checks[@]} > 0)) || checks=(provider errors clean loss down verbs)
PATH=$PATH:/usr/sbin:/sbin
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

gtest() { "$build/tests/bin/$1" --gtest_brief=1 | sed '/^Running main/d'; }

# perf SIDE ARG...
perf() {
  # An emulated processor that both ends share makes for round trips of many milliseconds.
  timeout 600 "$build/bin/metaroce" perf write_bw --provider ibverbs --planes "mr_${1}0,mr_${1}1" \
    --port 18599 --json --set timeout=60s --set min_rto=50ms --set initial_rtt=20ms "${@:2}"
}

# transfer CLIENT_ARG...
transfer() {
  perf b --bind 127.0.0.1 >"$scratch/server" &
  local server=$! status=0
  perf a 127.0.0.1 --verify -s 64K -t 4 "$@" >"$scratch/client" || status=$?
  wait "$server" && return "$status"
}

# Takes conditions on the client's report, in jq's language.
expect() {
  local condition filter='"\(.messages) messages, \(.counters.retransmissions) packets sent again"'
  for condition in '.verified' '.failed == 0' "$@"; do
    filter+=", if $condition then empty else \"not so: $condition\" end"
  done
  jq -r "$filter" "$scratch/client" >"$scratch/verdict"
  cat "$scratch/verdict"
  (($(wc -l <"$scratch/verdict") == 1)) || { jq -c . "$scratch/client" && false; }
}

packets_on() { cat "/sys/class/net/$1/statistics/tx_packets"; }

check_provider() { gtest rxe_test; }

# refused MESSAGE PLANE [WRAPPER...]
refused() {
  local output
  if output=$("${@:3}" "$build/bin/metaroce" perf write_bw --provider ibverbs --planes "$2" \
    --local -n 1 2>&1) || [[ $output != *"$1"* ]]; then
    echo "expected a failure with \"$1\", and got: $output"
    return 1
  fi
}

check_errors() {
  refused 'mr_a0:1:1 (198.18.70.1, RoCE v2 on IPv4)' mr_a0:1:99
  refused 'may lock only 64 KiB' mr_a0 prlimit --memlock=65536 setpriv --bounding-set -ipc_lock
  refused 'install ibverbs-providers' mr_a0 unshare --mount \
    sh -c 'mount -t tmpfs none /etc/libibverbs.d && exec "$@"' sh
}

check_clean() {
  transfer -n 100
  expect '.messages == 100' '.mtu == 4040' 'all(.planes[]; .bytes > 0)' \
    '.counters.send_drops + .peer_counters.send_drops + .peer_counters.crc_errors == 0'
}

# On the links, and so beneath rxe. netem marks CE in place of dropping when it is given `ecn`.
check_loss() {
  trap 'printf "qdisc replace dev %s root pfifo\n" mr-a0 mr-b0 mr-a1 | tc -force -batch -' EXIT
  tc qdisc replace dev mr-a0 root netem loss 5%
  tc qdisc replace dev mr-b0 root netem loss 5%
  tc qdisc replace dev mr-a1 root netem loss 5% ecn
  transfer -n 100
  expect '.messages == 100' '.counters.retransmissions > 0' \
    '.peer_counters.necessary_retransmissions_received > 0' '.peer_counters.ce_marks_received > 0'
}

check_down() {
  trap 'ip link set mr-a1 up' EXIT
  local client start at_cut
  start=$(packets_on mr-a1)
  transfer -D 12 &
  client=$!
  while (($(packets_on mr-a1) < start + 300)) && kill -0 "$client"; do sleep 0.1; done
  ip link set mr-a1 down
  at_cut=$(packets_on mr-a0)
  wait "$client"
  expect '.planes[1].bytes > 0' '.planes[1].bytes < .planes[0].bytes' \
    '.counters.plane_changes > 0' "$(packets_on mr-a0) > $at_cut + 300"
}

check_verbs() {
  local gid
  gid=$(grep -lis '^0000:.*:ffff:c612:4601$' /sys/class/infiniband/mr_a0/ports/1/gids/? || true)
  LD_LIBRARY_PATH=$rdma_core VERBS_TEST_DEVICE=mr_a0 VERBS_TEST_GID=${gid##*/} \
    VERBS_TEST_TRACE=$scratch/rxe gtest verbs_rc_test
  METAROCE_LOG=off VERBS_TEST_TRACE=$scratch/drop-in gtest verbs_rc_test
  diff -u "$scratch/rxe" "$scratch/drop-in"
  echo "rxe and the drop-in gave the same $(grep -c ': id ' "$scratch/rxe") completions"
  grep -q ': id ' "$scratch/rxe"
}

failed=0
for check in "${checks[@]}"; do
  start=$SECONDS
  (
    set -e
    "check_$check"
  )
  status=$?
  verdict=passed
  ((status == 0)) || verdict=FAILED failed=1
  echo "== rxe $check $verdict in $((SECONDS - start)) s"
done
((failed == 0))
