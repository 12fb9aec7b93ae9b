#!/usr/bin/env bash
# Usage: fabric.sh start -p 7 -r 0 fabric_test.sh METAROCE
# Breaks six planes, each in its own way, and expects `ping` and `devices` to say how.
set -euo pipefail

metaroce=$1
fabric=$(dirname -- "$(readlink -f -- "$0")")/../../../tools/fabric/fabric.sh
planes=e0,e1,e2,e3,e4,e5,e6

# expect JSON CONDITION...
expect() {
  local condition
  for condition in "${@:2}"; do
    [[ $(jq "$condition" <<<"$1") == true ]] && continue
    printf '%s\n' "$condition does not hold in" "$1" >&2
    exit 1
  done
}

"$fabric" on h2 "$metaroce" ping --planes lo >/dev/null 2>&1 &
report=$("$fabric" on h1 "$metaroce" ping 10.0.2.2 --planes lo --json 2>/dev/null) && exit 1
wait
expect "$report" '.error | test("loopback alone")'

"$fabric" carrier p0 h1 off
"$fabric" loss p1 20 to1
"$fabric" on p2 ip link set to1 mtu 2500
"$fabric" on h2 ip link set e3 mtu 1500
"$fabric" on h2 ip link set e4 down
"$fabric" cut p5 to1

"$fabric" on h2 "$metaroce" ping --planes $planes >/dev/null 2>&1 &
server=$!
trap 'kill $server 2>/dev/null || true' EXIT
report=$("$fabric" on h1 "$metaroce" ping 10.0.2.2,10.6.2.2 --planes $planes -c 150 --min-share 0 \
  --max-loss 0.05 --json) && exit 1
wait $server && exit 1
expect "$report" \
  '[.planes[].faults] == [["dead"], ["lossy"], ["small_mtu"], ["small_mtu"], ["dead"], ["dead"], []]' \
  '[.planes[].largest_pdu] == [null, 4172, 2472, 1472, null, null, 4172]' \
  '.planes[1] | .arrived == .sent' \
  '.findings[2].text | test("link MTU of 2500.*dropped on the way")' \
  '.findings[3].text | test("server.s interface")' \
  '.findings[4].text | test("on the server, interface e4 is down")' \
  '.findings[5].text | test("reached the server, but")'

# With a key no probe is sent where the handshake gets no answer, so the direction is unknown.
keys=$(mktemp -d)
trap 'kill $server 2>/dev/null || true; rm -r "$keys"' EXIT
"$metaroce" keygen "$keys/key" >/dev/null
keyed=(--planes "e5,e6" --set "psp_key_file=$keys/key")
"$fabric" on h2 "$metaroce" ping "${keyed[@]}" >/dev/null 2>&1 &
server=$!
report=$("$fabric" on h1 "$metaroce" ping 10.6.2.2 "${keyed[@]}" -c 150 --min-share 0 --json) && exit 1
wait $server && exit 1
expect "$report" '[.planes[].faults] == [["dead"], []]' '.findings[0].text | test("one way or the other")'

"$fabric" on h1 ethtool -K e1 gso off >/dev/null
expect "$("$fabric" on h1 "$metaroce" devices --planes e0,e1 --json)" \
  '[.planes[].state] == ["no carrier", "up"]' \
  'any(.advice[]; .kind == "offload" and (.command | test("ethtool -K e1 .*gso on")))'
report=$("$fabric" on h2 "$metaroce" devices --planes e2,e3,e4 --json)
expect "$report" \
  '[.planes[].mtu] == [4096, 1024, 4096]' \
  'any(.advice[]; .command == "sudo ip link set e3 mtu 4200")' \
  'any(.advice[]; .command == "sudo ip link set e4 up")'
