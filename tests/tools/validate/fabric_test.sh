#!/usr/bin/env bash
# Usage: fabric.sh start fabric_test.sh METAROCE
# Checks that `metaroce validate` passes a sound fabric, and names a throttled, a lossy, a narrow and
# a cut plane, and a host whose NICs share a subnet.
set -euo pipefail

metaroce=$1
fabric=$(dirname -- "$(readlink -f -- "$0")")/../../../tools/fabric/fabric.sh

if ! command -v jq >/dev/null; then
  echo "skipped: jq is missing; install it"
  exit 77
fi

# expect STATUS CONDITION FLAG...: of both ranks, and of rank 0's report.
expect() {
  local report other status=0 other_status=0
  local validate=("$metaroce" validate --ranks 2 --root 10.200.0.1 --json -t p2p -b 4K -e 4K
    --planes "${planes:-10.0.0.0/16,10.1.0.0/16,10.2.0.0/16,10.3.0.0/16}" "${@:3}")
  "$fabric" on h2 "${validate[@]}" --rank 1 &
  other=$!
  report=$("$fabric" on h1 "${validate[@]}" --rank 0) || status=$?
  wait "$other" || other_status=$?
  [[ $status == "$1" && $other_status == "$1" ]] && jq -e "$2" <<<"$report" >/dev/null && return
  printf '%s\n' "got $status and $other_status, where $1 and $2 were expected:" "$report" >&2
  exit 1
}

planes_named='[.findings[] | select(.kind == "plane" and .plane != null) | .plane]'

expect 0 '.pass and (.links | length == 10 and all(.gbps > 0))
          and (.hosts[1].planes[3] | startswith("10.3.2.2:"))' --min-share 0

# Without planes, and with a rank that knows the root by the address of its own name on Debian.
three=("$metaroce" validate --ranks 3 -t p2p -b 4K -e 4K -D 10ms --min-share 0)
"$fabric" on h1 "${three[@]}" --rank 1 --root 127.0.1.1 &
"$fabric" on h2 "${three[@]}" --rank 2 --root 10.0.1.2 &
"$fabric" on h1 "${three[@]}" --rank 0 >/dev/null
wait

# Hosts that differ in udp_port fail validate and ping, and perf is told of it.
# differ STATUS TEXT COMMAND SERVER_FLAGS CLIENT_FLAGS
differ() {
  local output status=0
  # shellcheck disable=SC2086
  "$fabric" on h2 "$metaroce" $3 $4 --planes 10.0.0.0/16 --set udp_port=5000 &>/dev/null &
  # shellcheck disable=SC2086
  output=$("$fabric" on h1 "$metaroce" $3 $5 --planes 10.0.0.0/16 2>&1) || status=$?
  wait "$!" || true
  [[ $status == "$1" && $output == *"$2"* ]] && return
  printf '%s\n' "got $status, where $1 and \"$2\" were expected:" "$output" >&2
  exit 1
}
differ 1 "has udp_port 5000, but rank 0 has 2766" "validate --ranks 2 --root 10.200.0.1 -t p2p" \
  "--rank 1" "--rank 0"
differ 1 "unequal settings of udp_port" ping "" "10.0.2.2 -c 5 --min-share 0"
differ 0 "has another udp_port" "perf write_bw" "" "10.0.2.2 -n 5"

# Long enough that neither the limiter's burst nor a stall of the machine decides a rate.
"$fabric" rate p2 1 32
expect 1 "(.pass | not) and $planes_named == [2]" --min-share 0.1 -D 1

"$fabric" rate p2 500
"$fabric" loss p3 5
expect 1 "$planes_named == [3] and (.findings[0].text | test(\"is lossy\"))" --min-share 0 -D 10ms

"$fabric" loss p3 0
"$fabric" on p0 ip link set to2 mtu 1500
expect 1 "$planes_named == [0] and (.findings[0].text | test(\"only 1416\"))" --min-share 0 -D 10ms

"$fabric" on p0 ip link set to2 mtu 4200
"$fabric" cut p1
expect 1 "$planes_named == [1] and (.links | all((.error != null) == (.plane == 1)))" --min-share 0

# Two NICs on one switch, of which h2 gives h1 only the first's MAC address, as Linux's ARP may.
"$fabric" on p0 ip link add switch up type bridge
for host in 1 2; do
  for nic in 0 1; do
    "$fabric" on p0 ip link add "sw$host$nic" up master switch type veth \
      peer name "nic$nic" address "02:00:00:00:0$host:0$nic" netns "h$host"
    "$fabric" on "h$host" ip address add "10.99.0.$host$nic/24" dev "nic$nic"
    "$fabric" on "h$host" ip link set "nic$nic" up
  done
done
for nic in 0 1; do
  "$fabric" on h1 ip neighbour add "10.99.0.2$nic" lladdr 02:00:00:00:02:00 dev "nic$nic"
  "$fabric" on h2 ip neighbour add "10.99.0.1$nic" lladdr "02:00:00:00:01:0$nic" dev "nic$nic"
done
planes=nic0,nic1 expect 1 '[.findings[] | [.kind, .ranks, (.text | test("wrong interface"))]]
                           == [["host", [1], true]]' --min-share 0 -D 10ms
