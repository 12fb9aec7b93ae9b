#!/usr/bin/env bash
# devices.sh COMMAND...
#
# Makes two planes of soft-RoCE, runs COMMAND, and removes them. It needs root and a kernel with
# rdma_rxe, and exits with 125 if it cannot make them. It changes nothing that it did not make.
#
#   plane   device on interface               its peer
#   0       mr_a0 on mr-a0, 198.18.70.1       mr_b0 on mr-b0, 198.18.70.2
#   1       mr_a1 on mr-a1, 198.18.71.1       mr_b1 on mr-b1, 198.18.71.2
#
# Each pair is a veth with an MTU of 9000. All are in the first network namespace, the only one in
# which rxe works. There the kernel sends nothing for a local IPv6 address to another device, so
# fd6d:72:PLANE::1 and ::2 are both on the first of each pair.
set -euo pipefail

PATH=$PATH:/usr/sbin:/sbin
devices=()
links=()

remove() {
  local name
  for name in "${devices[@]}"; do rdma link delete "$name" || true; done
  for name in "${links[@]}"; do ip link delete "$name" || true; done
}

# add_end SIDE PLANE HOST_NUMBER
add_end() {
  local link=mr-$1$2
  # The peer's address is this host's too.
  echo 1 >"/proc/sys/net/ipv4/conf/$link/accept_local"
  echo 2 >"/proc/sys/net/ipv4/conf/$link/rp_filter"
  echo 1 >"/proc/sys/net/ipv4/conf/$link/arp_ignore"
  echo 0 >"/proc/sys/net/ipv6/conf/$link/accept_dad"
  echo 1 >"/proc/sys/net/ipv6/conf/$link/keep_addr_on_down"
  ip -batch - <<COMMANDS
address add 198.18.7$2.$3/24 dev $link
address add fd6d:72:$2::$3/64 dev mr-a$2 nodad
link set $link mtu 9000 up
COMMANDS
  # Without a qdisc, a veth tells its sender of each packet that the peer cannot take, as while the
  # peer goes down. rxe in Linux 6.1 then sends it again without pause, which hangs the processor.
  tc qdisc add dev "$link" root pfifo
  rdma link add "mr_$1$2" type rxe netdev "$link"
  devices+=("mr_$1$2")
}

(($# > 0)) || {
  echo "usage: ${0##*/} COMMAND..." >&2
  exit 2
}
trap 'remove; exit 125' EXIT
for plane in 0 1; do
  ip link add "mr-a$plane" type veth peer name "mr-b$plane"
  links+=("mr-a$plane")
  add_end a "$plane" 1
  add_end b "$plane" 2
done
trap remove EXIT
"$@"
