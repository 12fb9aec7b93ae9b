# shellcheck shell=bash
# Builds the nodes and links of the fabric. fabric.sh sources it, and has the drawing.

# A veth whose two ends have one index gets its carrier handled up to a second late.
next_index=10
mtu=4200

# on NODE COMMAND...
on() { nsenter "--net=/run/netns/$1" "${@:2}"; }

# batch NODE: runs the `ip` commands on standard input.
batch() { on "$1" ip -batch -; }

# tune NODE PATH=VALUE...: paths are under /proc/sys/net.
tune() {
  # shellcheck disable=SC2016
  on "$1" sh -ec 'for pair; do echo "${pair#*=}" >"/proc/sys/net/${pair%%=*}"; done' sh "${@:2}"
}

# Reverse-path filtering, which a namespace inherits, would refuse what crosses between planes.
add_host() {
  ip netns add "$1"
  tune "$1" ipv4/conf/{all,default}/rp_filter=0 ipv6/conf/{all,default}/accept_dad=0 \
    ipv6/conf/all/keep_addr_on_down=1 "${@:2}"
  batch "$1" <<<"link set lo up"
}

add_router() {
  add_host "$1" ipv4/ip_forward=1 ipv6/conf/all/forwarding=1
  on "$1" nft -f - <<'RULES'
table inet fabric {
  chain loss { type filter hook forward priority 0; }
  chain marks { type filter hook forward priority 1; }
  chain tally { type filter hook forward priority 2; meta l4proto { tcp, udp } counter; }
  chain silence {
    type filter hook output priority 0
    icmp type destination-unreachable drop
    icmpv6 type destination-unreachable drop
  }
}
RULES
}

# wire A.B NODE DEVICE NODE DEVICE: the first end is 10.A.B.1 and fd00:A:B::1, the second ends in 2.
wire() {
  local ipv4=10.$1 ipv6=fd00:${1/./:}: end
  ip link add name "$3" index $((next_index++)) netns "$2" mtu "$mtu" type veth \
    peer name "$5" index $((next_index++)) netns "$4" mtu "$mtu"
  shift
  for end in 1 2; do
    batch "$1" <<COMMANDS
address add $ipv4.$end/24 dev $2
address add $ipv6:$end/64 dev $2
link set dev $2 up
COMMANDS
    shift 2
  done
}

# attach HOST_NUMBER DEVICE NETWORK ROUTER ROUTERS_DEVICE
attach() {
  wire "$3.$1" "$4" "$5" "h$1" "$2"
  batch "h$1" <<COMMANDS
route add 10.$3.0.0/16 via 10.$3.$1.1
route add fd00:$3::/32 via fd00:$3:$1::1
COMMANDS
  # Otherwise a segmented send crosses a veth whole, and is dropped or marked whole.
  on "h$1" ethtool -K "$2" tso off tx-udp-segmentation off >/dev/null
}

# add_planes COUNT
add_planes() {
  local plane host
  add_host h1
  add_host h2
  wire 200.0 h1 control h2 control
  for ((plane = 0; plane < $1; plane++)); do
    add_router "p$plane"
    for host in 1 2; do attach "$host" "e$plane" "$plane" "p$plane" "to$host"; done
  done
}

# add_core PLANES
add_core() {
  local plane host
  add_router core
  for ((plane = 0; plane < $1; plane++)); do
    wire "$plane.3" core "p$plane" "p$plane" core
    batch core <<COMMANDS
route add 10.$plane.0.0/16 via 10.$plane.3.2
route add fd00:$plane::/32 via fd00:$plane:3::2
COMMANDS
    batch "p$plane" <<COMMANDS
route add default via 10.$plane.3.1
route add default via fd00:$plane:3::1
COMMANDS
    # A socket that is tied to an interface takes the best route through that one.
    for host in 1 2; do
      batch "h$host" <<COMMANDS
route add default via 10.$plane.$host.1 metric $((plane + 1))
route add default via fd00:$plane:$host::1 metric $((plane + 1))
COMMANDS
    done
  done
}

add_ecmp() {
  local node host spine
  for node in l1 l2 s0 s1; do add_router "$node"; done
  for host in 1 2; do
    attach "$host" x 100 "l$host" host
    for spine in 0 1; do
      wire "101.$host$spine" "s$spine" "to$host" "l$host" "s$spine"
      batch "s$spine" <<<"route add 10.100.$host.0/24 via 10.101.$host$spine.2"
    done
    # Policy 3 hashes the chosen fields, here the 5-tuple. Policy 1 would take the hash of the
    # sending socket, which a veth passes on.
    tune "l$host" ipv4/fib_multipath_hash_policy=3 ipv4/fib_multipath_hash_fields=0x37
    batch "l$host" <<<"route add 10.100.$((3 - host)).0/24 \
      nexthop via 10.101.${host}0.1 nexthop via 10.101.${host}1.1"
  done
}
