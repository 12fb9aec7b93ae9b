#!/usr/bin/env bash
# A multi-plane test network between two hosts, made of network namespaces.
#
# Their names exist only in a mount namespace of the command's own. So runs cannot collide, the
# machine's network is out of reach, and the kernel removes it all when the last process ends.
set -euo pipefail
export LC_ALL=C PATH=$PATH:/usr/sbin:/sbin

script=$(readlink -f -- "${BASH_SOURCE[0]}")
# shellcheck source=tools/fabric/topology.sh
source "${script%/*}/topology.sh"

# What test drivers take for "skipped".
unavailable_status=77
mount_name=metaroce-fabric

usage() {
  cat <<'TEXT'
Usage: fabric.sh start [-p PLANES] [-r MBPS] [-m MTU] [-w] [-e] [COMMAND...]

Builds the fabric and runs COMMAND, or a shell, beside it. The defaults are 4 planes, 500 Mbit/s
and an MTU of 4200. The status is COMMAND's, or 77 if this machine cannot build the fabric.

  h1:eN 10.N.1.2 -- pN -- 10.N.2.2 h2:eN         Plane N; also fd00:N:1::2 and fd00:N:2::2.
  h1:control 10.200.0.1 -- 10.200.0.2 h2:control  Never slowed or damaged.
  -w  pN -- core                                  Each port then reaches all of the peer's.
  -e  h1:x 10.100.1.2 -- l1 -- s0|s1 -- l2 -- 10.100.2.2 h2:x    A plane with ECMP, for IPv4.

Beside a fabric, where ROUTER is pN, s0, s1 or "all", and WAY is to1 or to2 (both by default):

  fabric.sh on NODE COMMAND...        Runs a command on a host or a router.
  fabric.sh rate ROUTER MBPS [KB]     Limits both ways, behind a queue of KB (1024); 0 lifts it.
  fabric.sh loss ROUTER PERCENT [WAY] Drops at random, ahead of the queue; 0 stops.
  fabric.sh cut ROUTER [WAY]          Drops everything, and the hosts keep their carriers.
  fabric.sh mark ROUTER PPS [WAY]     Marks CE beyond so many packets a second; 0 stops.
  fabric.sh carrier pN h1|h2 off|on   Pulls or plugs that host's cable.
  fabric.sh bytes NODE                Prints how much TCP and UDP a router has passed.
  fabric.sh reset                     Ends all loss and marking, and plugs every cable.
TEXT
}

refuse() {
  echo "fabric.sh: $1" >&2
  exit "${2:-2}"
}

# whole NAME VALUE LEAST MOST
whole() {
  if [[ ! $2 =~ ^(0|[1-9][0-9]{0,8})$ ]] || (($2 < $3 || $2 > $4)); then
    refuse "$1 must be a whole number from $3 to $4, not \"$2\""
  fi
}

check_node() {
  [[ $1 =~ ^[a-z0-9]+$ && -e /run/netns/$1 ]] || refuse "this fabric has no node \"$1\""
}

# Sets `routers` to those that a name stands for.
choose_routers() {
  local path
  routers=()
  for path in /run/netns/[ps][0-9]*; do
    if [[ $1 == all || $1 == "${path##*/}" ]]; then routers+=("${path##*/}"); fi
  done
  ((${#routers[@]} > 0)) || refuse "this fabric has no plane or spine \"$1\""
}

# Sets `way` to an nftables match.
choose_way() {
  case $1 in
    "") way= ;;
    to1 | to2) way="oifname \"$1\"" ;;
    *) refuse "a way is to1 or to2, not \"$1\"" ;;
  esac
}

# set_rules CHAIN [RULE...]: replaces the chain's rules on `routers`, in one step on each.
set_rules() {
  local router rule commands="flush chain inet fabric $1"
  for rule in "${@:2}"; do commands+=$'\n'"add rule inet fabric $1 $rule"; done
  for router in "${routers[@]}"; do on "$router" nft -f - <<<"$commands" || return; done
}

do_rate() {
  choose_routers "$1"
  whole "a rate" "$2" 0 1000000
  whole "a queue" "${3:-1024}" 16 1000000
  local router qdisc="tbf rate ${2}mbit burst 128kb limit ${3:-1024}kb"
  if (($2 == 0)); then qdisc=noqueue; fi
  for router in "${routers[@]}"; do
    printf "qdisc replace dev %s root $qdisc\n" to1 to2 | on "$router" tc -batch -
  done
}

do_loss() {
  choose_routers "$1"
  choose_way "${3:-}"
  [[ $2 =~ ^(100|[0-9]{1,2}(\.[0-9]{1,4})?)$ ]] || refuse "a loss is 0 to 100 percent, not \"$2\""
  local ppm
  printf -v ppm %.0f "${2}e4"
  case $ppm in
    0) set_rules loss ;;
    1000000) set_rules loss "$way drop" ;;
    *) set_rules loss "$way numgen random mod 1000000 < $ppm drop" ;;
  esac
}

do_cut() { do_loss "$1" 100 "${2:-}"; }

# The limit is in packets, because one in bytes first lets a whole second's traffic pass. IPv6 gets
# a raw write, because some versions of nftables accept "ip6 ecn set" and change nothing.
do_mark() {
  choose_routers "$1"
  choose_way "${3:-}"
  whole "a rate of packets" "$2" 0 100000000
  local error over="limit rate over $2/second burst 32 packets"
  if (($2 == 0)); then
    set_rules marks
  elif ! error=$(set_rules marks "$way ip ecn != not-ect $over ip ecn set ce" \
    "$way ip6 ecn != not-ect $over @nh,0,16 set @nh,0,16 | 0x30" 2>&1); then
    [[ $error == *"Operation not permitted"* ]] || refuse "$error" 1
    refuse "cannot mark, since this kernel lets only root change packets" $unavailable_status
  fi
}

do_carrier() {
  [[ $1 == p* && $2 == h[12] && $3 =~ ^(on|off)$ ]] || refuse "usage: carrier pN h1|h2 off|on"
  check_node "$1"
  local state=up
  if [[ $3 == off ]]; then state=down; fi
  batch "$1" <<<"link set dev to${2#h} $state"
}

do_bytes() {
  check_node "$1"
  [[ $1 != h* ]] || refuse "$1 is not a router"
  [[ $(on "$1" nft list chain inet fabric tally) =~ bytes\ ([0-9]+) ]]
  echo "${BASH_REMATCH[1]}"
}

do_reset() {
  local router
  choose_routers all
  for router in "${routers[@]}"; do
    on "$router" nft 'flush chain inet fabric loss; flush chain inet fabric marks'
    printf 'link set dev %s up\n' to1 to2 | batch "$router"
  done
}

do_on() {
  check_node "$1"
  exec nsenter "--net=/run/netns/$1" "${@:2}"
}

# build_and_run PLANES MBPS MTU CORE ECMP COMMAND...: in the new namespaces.
build_and_run() {
  local directory=/run/netns
  mtu=$3
  [[ -d $directory ]] || directory=/run
  set -E
  trap 'refuse "cannot build the fabric on this machine" $unavailable_status' ERR
  mount --no-mtab -t tmpfs "$mount_name" "$directory"
  add_planes "$1"
  if (($4)); then add_core "$1"; fi
  if (($5)); then add_ecmp; fi
  do_rate all "$2"
  trap - ERR
  exec "${@:6}"
}

start() {
  local planes=4 mbps=500 core=0 ecmp=0 flag tool unshare=(unshare --mount --net)
  while getopts ":p:r:m:we" flag; do
    case $flag in
      p) planes=$OPTARG ;;
      r) mbps=$OPTARG ;;
      m) mtu=$OPTARG ;;
      w) core=1 ;;
      e) ecmp=1 ;;
      *) refuse "start takes -p PLANES, -r MBPS, -m MTU, -w and -e" ;;
    esac
  done
  shift $((OPTIND - 1))
  (($# > 0)) || set -- "${SHELL:-sh}"
  whole "the number of planes" "$planes" 1 16
  whole "a rate" "$mbps" 0 1000000
  whole "the MTU" "$mtu" 1280 65535
  for tool in unshare nsenter mount ip tc nft ethtool; do
    command -v "$tool" >/dev/null ||
      refuse "$tool is missing; install util-linux, iproute2, nftables and ethtool" $unavailable_status
  done
  ((EUID == 0)) || unshare+=(--map-root-user)
  "${unshare[@]}" true 2>/dev/null ||
    refuse "cannot make namespaces; it takes root, or user namespaces" $unavailable_status
  # shellcheck disable=SC2016
  exec "${unshare[@]}" "$BASH" -c 'source "$1"; build_and_run "${@:2}"' bash "$script" \
    "$planes" "$mbps" "$mtu" "$core" "$ecmp" "$@"
}

main() {
  # The command, and how many arguments it has.
  case ${1:-}/$(($# - 1)) in
    start/*) start "${@:2}" ;;
    help/0 | -h/0 | --help/0) usage ;;
    on/[2-9] | on/[1-9][0-9]* | rate/[23] | loss/[23] | cut/[12] | mark/[23] | carrier/3 | \
      bytes/1 | reset/0)
      grep -q "^$mount_name " /proc/self/mounts ||
        refuse "there is no fabric here; run this under: fabric.sh start"
      "do_$1" "${@:2}"
      ;;
    *)
      usage >&2
      exit 2
      ;;
  esac
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then main "$@"; fi
