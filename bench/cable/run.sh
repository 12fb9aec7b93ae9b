# shellcheck shell=bash
# One run of bench/tcp.sh, beside a fabric of its own with one plane: it lays the link from h1 to h2,
# starts the senders, and reads the receivers' counts of bytes at both ends of one interval.
# shellcheck disable=SC2154  # bench/tcp.sh sets the flags and the parts of the case.

iperf_port=5201

has_cable() {
  kill -0 "$1" 2>/dev/null || refuse "cannot lay the cable" 1
  "$fabric" on h2 ip link show cable &>/dev/null
}

# lay_cable SECONDS
lay_cable() {
  local host
  "$cable" h1 h2 --rtt "${rtt_ms}ms" --rate "${mbps}Mbit/s" --queue "${queue_kib}K" \
    --loss "$loss_percent%" --duration "$1" &
  await "the cable" has_cable $!
  for host in 1 2; do
    # The tap's own queue must never be the one that drops.
    "$fabric" on "h$host" ip -batch - <<COMMANDS
address add 10.120.0.$host/24 dev cable
link set dev cable mtu $mtu txqueuelen 20000 up
COMMANDS
  done
}

# lay_link SECONDS: sets `device`, and h2's `address` on it.
lay_link() {
  case $kind in
    veth) device=control address=10.200.0.2 ;;
    router)
      device=e0 address=10.0.2.2
      if [[ -n $mbps ]]; then "$fabric" rate p0 "$mbps" "$queue_kib"; fi
      ;;
    cable)
      device=cable address=10.120.0.2
      lay_cable "$1"
      ;;
  esac
  local limit
  case $policer in
    "") return ;;
    *pps) limit="${policer%pps}/second burst 32 packets" ;;
    # This kind of limit has a bucket of a whole second.
    *mbps) limit="$((${policer%mbps} * 125000)) bytes/second" ;;
  esac
  "$fabric" on h2 nft -f - <<RULES || refuse "this kernel's nftables cannot limit a rate" 77
table ip policer {
  chain police { type filter hook prerouting priority 0; iifname $device limit rate over $limit drop; }
}
RULES
}

is_listening() { [[ -n $("$fabric" on h2 ss -Hltn "sport = $iperf_port") ]]; }

# start TRANSPORT SECONDS
start() {
  local perf=("$metaroce" perf write_bw --planes "$device" --json)
  if [[ $1 == metaroce ]]; then
    if [[ $buffers == stock ]]; then perf=(env "LD_PRELOAD=$stock_buffers" "${perf[@]}"); fi
    "$fabric" on h2 "${perf[@]}" &>/dev/null &
    receivers[$1]=$!
    "$fabric" on h1 "${perf[@]}" "$address" -s 1M -D "$2" >"$scratch/$1" 2>"$scratch/$1.err" &
  else
    "$fabric" on h2 iperf3 --server --one-off --port $iperf_port &>/dev/null &
    await "iperf3" is_listening
    "$fabric" on h1 iperf3 --client "$address" --port $iperf_port --congestion "$1" --time "$2" \
      --interval 0 --json >"$scratch/$1" 2>"$scratch/$1.err" &
  fi
  senders[$1]=$!
}

# device_total PID METRIC
device_total() {
  { "$metaroce" stat "$1" --prometheus 2>/dev/null || true; } |
    awk -v name="metaroce_device_$2_total{" 'index($0, name) == 1 { sum += $NF }
                                            END { printf "%.0f\n", sum }'
}

# tcp_total HOST FIELD
tcp_total() {
  "$fabric" on "$1" ss -Htin "sport = $iperf_port or dport = $iperf_port" |
    awk -v RS='[ \t\n]' -F : -v name="$2" '$1 == name { sum += $2 } END { printf "%.0f\n", sum }'
}

# received TRANSPORT: prints the bytes of payload so far, and the time, as a JSON array.
received() {
  local bytes
  if [[ $1 == metaroce ]]; then
    bytes=$(device_total "${receivers[$1]}" received_bytes)
  else
    bytes=$(tcp_total h2 bytes_received)
  fi
  echo "[$bytes, $EPOCHREALTIME]"
}

# resent TRANSPORT: prints how much was sent again, and how much in all, as a JSON array.
resent() {
  if [[ $1 == metaroce ]]; then
    echo "[$(device_total "${senders[$1]}" retransmissions),
           $(device_total "${senders[$1]}" sent_packets)]"
  else
    echo "[$(tcp_total h1 bytes_retrans), $(tcp_total h1 bytes_sent)]"
  fi
}

is_sending() { kill -0 "${senders[$1]}" 2>/dev/null; }

# A thousand bytes are more than iperf3's control connection carries.
has_begun_or_failed() { [[ $(received "$1") =~ ^\[[0-9]{4} ]] || ! is_sending "$1"; }

# run_once TRANSPORT...: runs them at the same time, and prints a JSON object for each.
run_once() {
  local transport error longest
  local -A senders receivers before after again
  make_scratch
  # Nothing waits for this, but it bounds the traffic should the script be killed.
  longest=$((${warm_up_s%.*} + ${seconds%.*} + 120))
  lay_link "$longest"
  for transport; do start "$transport" "$longest"; done
  for transport; do await "$transport's first bytes" has_begun_or_failed "$transport"; done
  sleep "$warm_up_s"
  for transport; do before[$transport]=$(received "$transport"); done
  sleep "$seconds"
  for transport; do after[$transport]=$(received "$transport"); done
  for transport; do again[$transport]=$(resent "$transport"); done
  for transport; do
    error=
    if ! is_sending "$transport"; then
      error=$(jq -r '.error // empty' "$scratch/$transport" || true)
      : "${error:=$(tail -n 1 "$scratch/$transport.err")}"
      : "${error:=the sender ended early}"
    fi
    jq -nc --arg transport "$transport" --arg error "$error" --argjson a "${before[$transport]}" \
      --argjson b "${after[$transport]}" --argjson again "${again[$transport]}" '
      if $error != "" then {$transport, mbps: 0, $error}
      else {$transport, mbps: (($b[0] - $a[0]) * 8e-6 / ($b[1] - $a[1])),
            retransmitted: ($again[0] / ([$again[1], 1] | max))} end'
  done
}
