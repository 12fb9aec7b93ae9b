#!/usr/bin/env bash
# Checks the simulation: plants protocol bugs, one at a time, in a temporary copy of the tree, and
# fails unless the simulation catches each. CMAKE_BUILD_PARALLEL_LEVEL limits the cores it builds on.
#
# usage: plant_bugs.sh [WORD]   With a word, only the bugs whose names contain it.
set -euo pipefail

root=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.." && pwd)
seeds=127 # Fewer than CI runs, and none of them a long run.
copy=$(mktemp -d)
trap 'rm -rf -- "$copy"' EXIT
only=${1:-}
planted=0
problems=0

build() {
  cmake --build "$copy/build" --target simulation >"$copy/log" 2>&1 || {
    tail -n 30 "$copy/log"
    return 1
  }
}

simulate() { "$copy/build/tests/bin/simulation" --count "$seeds" --jobs 1 >"$copy/log" 2>&1; }

# replace FILE OLD NEW [OLD NEW...]: each OLD must occur exactly once.
replace() {
  local file=$1 text
  text=$(<"$file") || return 1
  shift
  while (($# > 0)); do
    [[ $text == *"$1"* && ${text#*"$1"} != *"$1"* ]] || return 1
    text=${text%%"$1"*}$2${text#*"$1"}
    shift 2
  done
  printf '%s\n' "$text" >"$file"
}

# plant NAME FILE OLD NEW [OLD NEW...]
plant() {
  local name=$1 file=$copy/$2 verdict=caught
  [[ $name == *"$only"* ]] || return 0
  planted=$((planted + 1))
  shift 2
  cp -- "$file" "$copy/original"
  if ! replace "$file" "$@"; then
    verdict="DOES NOT APPLY"
  elif ! build; then
    verdict="DOES NOT BUILD"
  elif simulate || ! grep -q '^seed .* failed' "$copy/log"; then
    verdict=MISSED
  fi
  echo "$verdict: $name"
  if [[ $verdict == caught ]]; then
    grep -m 1 '^seed .* failed' "$copy/log" | sed 's/^/    /'
  else
    problems=$((problems + 1))
  fi
  cp -- "$copy/original" "$file"
}

tar -C "$root" --exclude=./.git --exclude=./.cache --exclude=./build --exclude='./build-*' -cf - . |
  tar -C "$copy" -xf -
# Nearly all the time goes to compiling, so the library is not optimised.
cmake -S "$copy" -B "$copy/build" -G Ninja -DCMAKE_BUILD_TYPE=None >/dev/null
build
if ! simulate; then
  cat "$copy/log"
  echo "the simulation fails with no bug planted"
  exit 1
fi

plant "a repeated FSN is delivered again" transport/flow/receive_tracker.cc \
  'seen ? Arrival::kRepeat : Arrival::kNew' 'Arrival::kNew'

plant "a refused packet is acked" transport/qp/receiver.cc \
  'flow.tracker.Refuse(' 'flow.tracker.Deliver('

plant "a hole is never resent" transport/qp/transmitter.cc \
  'packet.meth.fsn = resend->fsn;' \
  'if (resend->packet.index == 1) continue; packet.meth.fsn = resend->fsn;'

plant "a retransmission has the wrong offset" transport/qp/transmitter.cc \
  'packet.meth.fsn = resend->fsn;' 'packet.meth.fsn = resend->fsn; packet.meth.posn = 0;'

plant "a timeout sets a reserved bit" transport/wire/encode.cc \
  'meth.timeout ? kTimeoutBit : 0' 'meth.timeout ? kTimeoutBit | 0x10 : 0'

plant "a receive completes ahead of an earlier write" transport/message/receive_queue.cc \
  'return options_.unordered && ' 'return '

plant "a request completes ahead of an earlier one" transport/message/send_queue.cc \
  '} else if (unordered_ && ' '} else if ('

plant "a fence is ignored" transport/message/send_queue.cc \
  '(!request.options.fence || next_.request == head_) &&' ''

plant "an atomic runs as soon as it arrives" transport/message/responder.cc \
  'if (kind == Kind::kReadImmediate) receives_.Defer(message.csn());' \
  'if (kind == Kind::kReadImmediate) receives_.Defer(message.csn());
   if (uint64_t original = 0;
       kind == Kind::kAtomic && !message.RunAtomic(SiteAt(0, nullptr), original)) {
     responses_.Add({.msn = msn, .original = original});
     message.answered = true;
   }' \
  'if (kind == Kind::kAtomic) {' 'if (kind == Kind::kAtomic && !message.answered) {'

plant "an atomic runs twice" transport/message/inbound_message.cc \
  'word.FetchAdd(swap_or_add_, original);' 'word.FetchAdd(2 * swap_or_add_, original);'

plant "a write stores its padding" transport/message/inbound_message.cc \
  'return Store(packet.meth.posn, packet.payload.first(size), memory, site);' \
  'return Store(packet.meth.posn, {packet.payload.data(), size + packet.meth.padding}, memory, site);'

plant "rc_ordering holds nothing back" transport/message/inbound_message.cc \
  '!context.config.rc_ordering || packet.meth.posn + 1U < packets_' 'true'

plant "an earlier message overwrites a later one" transport/message/placement.cc \
  'entry->second.message > message' 'false'

plant "a held write succeeds on its ack" transport/qp/connection.cc \
  'peer_holds_writes = peer.holds_writes;' 'peer_holds_writes = false;'

plant "a slot is free before its completion is polled" transport/message/request_slots.h \
  'unpolled_.Add();' '' '{unpolled_, std::exchange(unreported_, 0)}' '{}'

plant "a wire number comes back with its QP number" transport/queue_pair_table.cc \
  'QpNumbers{*number, NextWireNumber()}' 'QpNumbers{*number, *number | 1U << 24}'

plant "an old hello is believed" transport/qp/discovery.cc \
  'fresh = hello.response == challenge_;' 'fresh = true;'

plant "data goes to a QP that has yet to reset" transport/qp/discovery.cc \
  'ready = hello.expected_msn == first.msn && hello.expected_csn == first.csn;' 'ready = true;'

plant "an unused QP keeps the MTU of its peer's earlier connection" transport/qp/connection.cc \
  'advertiser_.MtuWith(peer, topology.has_settled_mtu)' 'std::min(context_.config.mtu, peer.mtu)'

plant "a pause while connecting is taken for death" transport/qp/discovery.cc \
  'silent_for_ >= context_.timeout()' 'silent_for_ >= std::chrono::milliseconds(900)'

plant "a peer's end goes unnoticed" transport/qp/connection.cc \
  'if (hello.gone && ' 'if (false && '

plant "deregistering skips a shard" lib/core/regions.cc \
  'shards_.Visit(entry.users,' 'shards_.Visit(entry.users & ~ShardBit(1),'

plant "an invalidation holds on one shard only" transport/memory/region_table.cc \
  '*region->invalidated = true;' 'regions_.at(key).access = Access::kLocalWrite;'

plant "a shared receive is not checked again on another shard" transport/message/posted_buffers.h \
  'if (std::exchange(regions_, &regions) != &regions) MarkInvalid();' 'regions_ = &regions;'

echo "$problems of the $planted planted bugs not caught"
((planted > 0 && problems == 0))
