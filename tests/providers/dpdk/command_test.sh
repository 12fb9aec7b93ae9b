#!/usr/bin/env bash
# Usage: command_test.sh METAROCE local|errors|fabric
# Runs `metaroce perf` on the provider dpdk. The last needs a fabric of two planes beside it.
set -euo pipefail

metaroce=$1
fabric=$(dirname -- "$(readlink -f -- "$0")")/../../../tools/fabric/fabric.sh
small="--no-huge --no-pci -m 96"

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

# holds CONDITION COMMAND...: the command succeeds in silence, and jq finds CONDITION true of it.
holds() {
  local output
  output=$("${@:2}" 2>&1) && jq -e "$1" <<<"$output" >/dev/null && return
  fail "${*:2}" "failed, or did not give $1:" "$output"
}

# refuses TEXT ARGUMENT...: in one line.
refuses() {
  local output
  ! output=$(timeout 60 "$metaroce" perf write_bw --provider dpdk "${@:2}" 2>&1) &&
    [[ $output == *"$1"* && $output != *$'\n'* ]] && return
  fail "${*:2}" "did not fail with \"$1\":" "$output"
}

test_local() {
  local name perf=("$metaroce" perf --local --provider dpdk --verify --json -n 50)
  for name in {write,send,read,atomic}_{bw,lat}; do holds '.verified' "${perf[@]}" "$name"; done
  for name in udp ethernet esun; do
    holds '.verified and .counters.faults_lost > 0 and (.planes | length == 3 and all(.bytes > 0))' \
      "${perf[@]}" write_bw -s 1M --planes 3 --set "encapsulation=$name" \
      --faults loss=0.02,reorder=0.1,duplicate=0.02
    # Shorter than the shortest frame.
    holds '.verified' "${perf[@]}" send_bw -s 1 --set "encapsulation=$name"
  done
  holds '.verified and .shards == 2 and .peer_shards == 2' "${perf[@]}" write_bw --threads 2
  holds '.verified and .mtu == 8192' "${perf[@]}" write_bw -m 8192
  holds '.bytes > 0' "$metaroce" limit bw --provider dpdk -D 0.5 --json
  test_key
  test_stat
}

test_key() {
  local directory
  directory=$(mktemp -d)
  "$metaroce" keygen "$directory/key" >/dev/null
  holds '.verified and .mtu == 4096 and .peer_counters.psp_auth_failures > 0' \
    "$metaroce" perf write_bw --local --provider dpdk --verify --json -n 50 --planes 2 --threads 2 \
    --set "psp_key_file=$directory/key" --faults corrupt=0.02
  refuses 'encapsulation udp' --local --set "psp_key_file=$directory/key" --set encapsulation=esun
  rm -r "$directory"
}

test_stat() {
  local shown='' tries
  "$metaroce" perf write_bw --local --provider dpdk --threads 2 -D 60 >/dev/null 2>&1 &
  for ((tries = 0; tries < 300; ++tries)); do
    shown=$("$metaroce" stat $! -i 10ms -n 1 2>&1) || true
    [[ $shown != *"on 2 shards"* ]] || break
    sleep 0.1
  done
  kill $!
  [[ $shown == *"dpdk device"*"on 2 shards"* ]] || fail "stat showed:" "$shown"
}

test_errors() {
  local memif="$small --vdev=net_memif0,role=server,socket=metaroce-test-$$"
  local plane=(--planes net_memif0=10.0.0.1/24)
  refuses "METAROCE_PLANES="
  refuses "PORT=ADDRESS/PREFIX" --planes eth0
  refuses "a count of memif links" --local "${plane[@]}"
  refuses "dpdk-devbind.py" "${plane[@]}" --set "dpdk_args=$small"
  refuses "choose from net_memif0" --planes other=10.0.0.1/24 --set "dpdk_args=$memif"
  refuses "its driver is installed" "${plane[@]}" --set "dpdk_args=$small --vdev net_absent0"
  refuses "bsize=4352" "${plane[@]}" --set "dpdk_args=$memif,bsize=256"
  refuses "raise -m" "${plane[@]}" --set "dpdk_args=${memif/-m 96/-m 6},bsize=9216"
  # Older releases print their usage first, so this takes more than a line.
  local output
  if output=$("$metaroce" perf write_bw --provider dpdk "${plane[@]}" \
    --set "dpdk_args=$memif --no-such-flag" 2>&1) || [[ $output != *no-such-flag*"check dpdk_args"* ]]; then
    fail "a flag that DPDK does not know was not named:" "$output"
  fi
  if ! grep -qsvx 0 /sys/kernel/mm/hugepages/*/{free,nr_overcommit}_hugepages; then
    refuses "dpdk-hugepages.py" "${plane[@]}" --set "dpdk_args=--no-pci"
  fi
}

# exchange CONDITION UDP_PLANES DPDK_PLANES VDEVS ARGUMENT...: a dpdk client on h1, and a udp server
# on h2.
exchange() {
  "$fabric" on h2 timeout 120 "$metaroce" perf write_bw --planes "$2" >/dev/null &
  local server=$!
  holds ".verified and $1" "$fabric" on h1 "$metaroce" perf write_bw 10.200.0.2 --verify --json \
    --provider dpdk --planes "$3" --set "dpdk_args=$small $4" "${@:5}"
  wait "$server"
}

# await COMMAND...
await() {
  local tries
  for ((tries = 0; tries < 3000; tries++)); do
    "$@" 2>/dev/null && return
    sleep 0.02
  done
  fail "$* never succeeded"
}

has_passed() { (($("$fabric" bytes "$1") > $2)); }

# The kernel of h1 keeps the addresses that end in 2, and ignores what comes for ours.
test_fabric() {
  local ring=blocksz=69632,framesz=4352,framecnt=512
  local ports="--vdev=net_af_packet0,iface=e0,$ring --vdev=net_af_packet1,iface=e1,$ring"
  local ipv4=net_af_packet0=10.0.1.3/24@10.0.1.1,net_af_packet1=10.1.1.3/24@10.1.1.1
  local ipv6=net_af_packet0=fd00:0:1::3/64@fd00:0:1::1,net_af_packet1=fd00:1:1::3/64@fd00:1:1::1
  local both='.mtu == 4096 and (.planes | all(.bytes > 0))' passed job
  exchange "$both" 10.0.2.2,10.1.2.2 "$ipv4" "$ports" -b -n 30
  exchange "$both" fd00:0:2::2,fd00:1:2::2 "$ipv6" "$ports" -b -n 30 -s 65533
  # The driver's default frames are smaller than the interface's.
  exchange '.mtu == 1880' 10.0.2.2 "${ipv4%,*}" --vdev=net_af_packet0,iface=e0 -n 10

  # The cable is pulled once the plane is in use.
  passed=$("$fabric" bytes p1)
  {
    await has_passed p1 $((passed + 200000))
    "$fabric" carrier p1 h1 off
  } &
  job=$!
  exchange '.planes[1].bytes > 0 and .planes[0].bytes > 2 * .planes[1].bytes' \
    10.0.2.2,10.1.2.2 "$ipv4" "$ports" -n 500
  wait "$job"
  # A plane that starts without a carrier is given nothing.
  exchange '.planes[1].bytes_sent == 0' 10.0.2.2,10.1.2.2 "$ipv4" "$ports" -n 10
}

"test_$2"
