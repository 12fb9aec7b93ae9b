#!/usr/bin/env bash
# Measures one QP with default settings against one TCP flow, on a link between two network
# namespaces. Prints one JSON object, and each run's figures on standard error as it goes.
set -euo pipefail
export LC_ALL=C PATH=$PATH:/usr/sbin:/sbin

script=$(readlink -f -- "${BASH_SOURCE[0]}")
# shellcheck source=bench/support/script.sh
source "${script%/*}/support/script.sh"
# shellcheck source=bench/cable/run.sh
source "${script%/*}/cable/run.sh"

named_cases='alone    veth             veth:1500
alone    veth-9000        veth:9000
alone    0.2ms            cable:1500:0.2:1000:500:0
alone    0.2ms-9000       cable:9000:0.2:2000:1000:0
alone    1ms              cable:1500:1:1000:500:0
alone    1ms-loss         cable:1500:1:1000:500:1
alone    1ms-4200         cable:4200:1:2000:1000:0
alone    20ms             cable:1500:20:500:1500:0
alone    20ms-loss        cable:1500:20:500:1500:1
alone    20ms-4200-loss   cable:4200:20:1000:2500:1
alone    100ms-9000       cable:9000:100:200:2500:0
alone    100ms-9000-loss  cable:9000:100:200:2500:1
alone    300ms            cable:1500:300:50:2000:0
alone    400ms            cable:1500:400:50:2500:0
alone    400ms-loss       cable:1500:400:50:2500:1
policed  policer          router:4200+15000pps
policed  policer-20ms     cable:1500:20:500:1500:0+10000pps
shared   tbf-cubic        router:4200:100:256+cubic
shared   tbf-bbr          router:4200:100:256+bbr
shared   1ms-cubic        cable:4200:1:100:256:0+cubic
shared   1ms-bbr          cable:4200:1:100:256:0+bbr
shared   20ms-cubic       cable:4200:20:100:256:0+cubic
shared   20ms-bbr         cable:4200:20:100:256:0+bbr'

whole='([1-9][0-9]{0,7})'
number='((0|[1-9][0-9]{0,3})(\.[0-9]{1,3})?)'

usage() {
  echo "usage: $0 [-s CASES] [-r ROUNDS] [-w SECONDS] [-D SECONDS] [-t TRANSPORTS] [-b stock|host]" \
    "[-m METAROCE] [-B BUILD]"
}

describe() {
  usage
  cat <<TEXT

  -s  Groups, names or links, between commas. By default all the named cases.
  -w  The warm-up, which is not measured: 1 s and 20 round trips, and 3 s more on a shared link.
  -D  The interval that is measured: 3 s and 20 round trips, and 5 s more on a shared link.
  -t  Those that run alone, in turn: of metaroce, bbr and cubic, by default the first two.
  -b  metaroce's socket buffers: a distribution's (the default), or what this host and user allow.
  -m  The command to measure. By default it comes from BUILD, as the cable does.

A link is one of these:

  veth:MTU                                      A bare veth pair, with its offloads.
  router:MTU[:MBPS:QUEUE_KIB]                   A plane of the fabric, limited by tbf or not at all.
  cable:MTU:RTT_MS:MBPS:QUEUE_KIB:LOSS_PERCENT  The program "cable".

After it may come +NUMBERpps or +NUMBERmbps for a policer, whose bucket holds 32 packets or one
second, and then +cubic or +bbr for a flow that shares the link with the QP. The named cases are:

$named_cases
TEXT
}

# check_fields LINK FORM: refuses a link that has as many fields as FORM, if one of them is wrong.
check_fields() {
  local index fields values pattern takes
  IFS=: read -ra values <<<"${1%%+*}"
  IFS=: read -ra fields <<<"$2"
  [[ ${values[0]:-} == "${fields[0]}" && ${#values[@]} == "${#fields[@]}" ]] || return 0
  for ((index = 1; index < ${#fields[@]}; index++)); do
    pattern=$whole takes="a whole number from 1 to 99999999"
    if [[ ${fields[index]} =~ ^(RTT_MS|LOSS_PERCENT)$ ]]; then
      pattern=$number takes="a number under 10000 with up to 3 decimals"
    fi
    [[ ${values[index]} =~ ^$pattern$ ]] ||
      refuse "${fields[index]} of $1 takes $takes and no unit, not \"${values[index]}\""
  done
}

# Says which part of a link is wrong.
refuse_link() {
  local form forms=(veth:MTU router:MTU router:MTU:MBPS:QUEUE_KIB
    cable:MTU:RTT_MS:MBPS:QUEUE_KIB:LOSS_PERCENT) right=''
  for form in "${forms[@]}"; do
    check_fields "$1" "$form"
    if [[ $1 == "${form%%:*}":* ]]; then right+=${right:+ or }$form; fi
  done
  [[ -n $right ]] || refuse "-s takes groups, names and links, not \"$1\"; -h lists them"
  refuse "write $right, then perhaps +NUMBERpps or +NUMBERmbps, then +cubic or +bbr, not \"$1\""
}

# Sets the parts of a link, and the times that suit it where no flag gave them.
read_link() {
  local rest=$1
  rival='' policer='' rtt_ms=0 mbps='' queue_kib='' loss_percent=0 kind=${1%%:*}
  if [[ $rest =~ ^(.*)\+(cubic|bbr)$ ]]; then rest=${BASH_REMATCH[1]} rival=${BASH_REMATCH[2]}; fi
  if [[ $rest =~ ^(.*)\+($whole(pps|mbps))$ ]]; then
    rest=${BASH_REMATCH[1]} policer=${BASH_REMATCH[2]}
  fi
  if [[ $rest =~ ^cable:$whole:$number:$whole:$whole:$number$ ]]; then
    IFS=: read -r _ mtu rtt_ms mbps queue_kib loss_percent <<<"$rest"
  elif [[ $rest =~ ^(veth:$whole|router:$whole(:$whole:$whole)?)$ ]]; then
    IFS=: read -r _ mtu mbps queue_kib <<<"$rest"
  else
    refuse_link "$1"
  fi
  ((mtu >= 1280 && mtu <= 65000)) || refuse "the MTU of $1 is not from 1280 to 65000"
  ((${loss_percent%.*} < 100)) || refuse "the loss of $1 is not below 100 percent"
  local settling=$((${rtt_ms%.*} * 20 / 1000))
  warm_up_s=${given_warm_up_s:-$((1 + settling + (${#rival} > 0 ? 3 : 0)))}
  seconds=${given_seconds:-$((3 + settling + (${#rival} > 0 ? 5 : 0)))}
}

# Adds what a word of -s stands for to `names` and `links`.
choose_cases() {
  local group name link count=${#names[@]}
  while read -r group name link; do
    if [[ $1 == "$group" || $1 == "$name" ]]; then names+=("$name") links+=("$link"); fi
  done <<<"$named_cases"
  ((${#names[@]} > count)) || names+=("$1") links+=("$1")
}

read_flags() {
  rounds=1 given_warm_up_s='' given_seconds='' buffers=stock metaroce='' transports=(metaroce bbr)
  names=() links=()
  local flag word OPTIND build=$root/build cases=(alone policed shared)
  while getopts ":s:r:w:D:t:b:m:B:h" flag; do
    case $flag in
      s) IFS=", " read -ra cases <<<"$OPTARG" ;;
      r) rounds=$OPTARG ;;
      w) given_warm_up_s=$OPTARG ;;
      D) given_seconds=$OPTARG ;;
      t) IFS=", " read -ra transports <<<"$OPTARG" ;;
      b) buffers=$OPTARG ;;
      m) metaroce=$OPTARG ;;
      B) build=$(readlink -m -- "$OPTARG") ;;
      h) describe && exit ;;
      *) refuse "$(usage)" ;;
    esac
  done
  ((OPTIND > $# && ${#transports[@]} > 0 && ${#cases[@]} > 0)) || refuse "$(usage)"
  [[ $rounds =~ ^[1-9][0-9]*$ ]] || refuse "-r takes a whole number above 0"
  for word in "${given_warm_up_s:-0}" "${given_seconds:-0}"; do
    [[ $word =~ ^(0|[1-9][0-9]{0,3})(\.[0-9]+)?$ ]] || refuse "-w and -D take seconds, under 10000"
  done
  [[ ${given_seconds:-1} == *[1-9]* ]] || refuse "-D takes a time above 0"
  [[ $buffers =~ ^(stock|host)$ ]] || refuse "-b takes stock or host"
  for word in "${transports[@]}"; do
    [[ $word =~ ^(metaroce|bbr|cubic)$ ]] || refuse "-t takes metaroce, bbr and cubic"
  done
  for word in "${cases[@]}"; do choose_cases "$word"; done
  : "${metaroce:=$build/bin/metaroce}"
  cable=$build/bin/cable stock_buffers=$build/lib/libstock_buffers.so
}

# Refuses now what would otherwise fail minutes into the rounds.
check_cases() {
  local link tools=(jq ss)
  for link in "${links[@]}"; do read_link "$link"; done
  [[ -x $metaroce ]] || refuse "there is no $metaroce; do ./run build, or name the command with -m"
  [[ -x $cable && -f $stock_buffers ]] ||
    refuse "there is no $cable, or no $stock_buffers; do ./run build, or name a build with -B"
  # The loader would go on without it, and the figures would be those of the host's buffers.
  [[ $buffers == host || $stock_buffers != *[\ :]* ]] ||
    refuse "cannot preload $stock_buffers, since its path has a space or a colon" 77
  if [[ "${transports[*]} ${links[*]}" =~ bbr|cubic ]]; then tools+=(iperf3); fi
  need_tools "${tools[@]}"
  [[ ${links[*]} != *cable* || (-r /dev/net/tun && -w /dev/net/tun) ]] ||
    refuse "a cable needs /dev/net/tun, which is missing or closed to this user" 77
}

# measure ROUND NAME LINK TRANSPORT...
measure() {
  # In a fabric of its own, so that no queue, bucket or cached TCP metric outlasts a run. In the
  # background, so that a signal to this script ends it too.
  # shellcheck disable=SC2016
  "$fabric" start -p 1 -r 0 -m "$mtu" "$BASH" -c \
    'source "$1"; read_flags "${@:4}"; read_link "$2"; run_once $3' \
    bash "$script" "$3" "${*:4}" "${flags[@]}" >"$scratch/run" &
  wait $!
  jq -c --argjson round "$1" --arg case "$2" --arg link "$3" --argjson warm_up_s "$warm_up_s" \
    --argjson duration_s "$seconds" '{$round, $case, $link, $warm_up_s, $duration_s} + .' \
    "$scratch/run" | tee -a "$scratch/runs" |
    jq -r '[.case, .transport, .mbps, (.retransmitted // 0) * 100, .error] | @tsv' |
    awk -F '\t' '{ printf "%-16s %-9s %8.1f Mbit/s %5.1f%% resent  %s\n", $1, $2, $3, $4, $5 }' >&2
}

# Ratios are taken within a round, since the machine's speed drifts between rounds.
summarize() {
  jq -s --arg buffers "$buffers" "$jq_median"'
    def middle(figure): map(figure | values) | if . == [] then null else median end;
    def over($divisor): if . != null and $divisor > 0 then . / $divisor else null end;
    def rounds($link): map(select(.link == $link)) | group_by(.round) | map(INDEX(.transport));
    def rival: (.bbr // .cubic).mbps;
    . as $runs
    | {$buffers,
       summary: [reduce .[] as $run ([]; if any(.case == $run.case) then . else . + [$run] end)
         | .[] | .link as $link | ($runs | rounds($link)) as $rounds
         | ($runs | rounds($link | sub("^(?<rest>cable(:[^:]+){4}):[0-9.]+"; "\(.rest):0"))) as $clean
         | {case, link} + ($rounds | {
             metaroce_mbps: middle(.metaroce.mbps), bbr_mbps: middle(.bbr.mbps),
             cubic_mbps: middle(.cubic.mbps), retransmitted: middle(.metaroce.retransmitted),
             times_tcp: middle(rival as $tcp | .metaroce.mbps | over($tcp)),
             share: (if $link | test("bbr|cubic") | not then null
                     else middle((rival + .metaroce.mbps) as $both | .metaroce.mbps | over($both)) end),
             kept_under_loss: (if $clean == $rounds then null else [$rounds, $clean] | transpose
               | middle(.[1].metaroce.mbps as $lossless | .[0].metaroce.mbps | over($lossless)) end)})
         | with_entries(select(.value != null))],
       $runs}' "$scratch/runs"
}

main() {
  local round index transport flags=("$@")
  read_flags "$@"
  check_cases
  make_scratch
  for ((round = 1; round <= rounds; round++)); do
    for index in "${!links[@]}"; do
      read_link "${links[index]}"
      if [[ -n $rival ]]; then
        measure "$round" "${names[index]}" "${links[index]}" "$rival" metaroce
        continue
      fi
      for transport in "${transports[@]}"; do
        measure "$round" "${names[index]}" "${links[index]}" "$transport"
      done
    done
  done
  summarize
  jq -se 'all(.error == null)' "$scratch/runs" >/dev/null || refuse "a run failed" 1
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then main "$@"; fi
