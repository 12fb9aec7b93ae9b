#ifndef METAROCE_TRANSPORT_MESSAGE_QUEUE_CONTEXT_H_
#define METAROCE_TRANSPORT_MESSAGE_QUEUE_CONTEXT_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/bitset256.h"
#include "metaroce/config.h"
#include "metaroce/counters.h"
#include "metaroce/event.h"
#include "transport/memory/region_table.h"
#include "transport/message/failure.h"
#include "transport/message/placement.h"
#include "transport/wire/mtu.h"
#include "transport/wire/opcodes.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// How many messages a tag may have in flight, from its oldest unfinished one. A responder tracks no
// more than this, which bounds its memory and leaves most of the MSN space for recognising stale
// packets (§5.5).
inline constexpr uint32_t kMessageWindow = 4096;

// How many packets can follow packet `index` as a wire::Train, in a message of `end` packets. A
// message's last packet needs its own handling, so it is never part of a train.
constexpr uint32_t LongestTrain(uint32_t index, uint32_t end) {
  return index + 2 < end ? end - index - 2 : 0;
}

// What it takes to acknowledge a packet later.
struct UnacknowledgedPacket {
  uint16_t flow = 0;
  wire::Fsn fsn = {};
  wire::Fsn una = {};
  uint16_t bytes = 0;
};

// What the queues of one engine have in common.
struct MessageResources {
  RegionTable regions;
  std::function<void(AsyncEvent)> on_event;
  uint64_t one_sided_messages = 0;
  // For a payload that spans two buffers of a list, on its way into a packet.
  std::array<std::byte, wire::kMaxMtu> scratch = {};
};

// What the queues of one QP have in common.
struct QueueContext {
  MessageResources& engine;
  const TransportConfig& config;
  Counters& counters;
  uint32_t domain = 0;
  uint32_t qp_number = 0;
  std::string peer = {};  // The peer's name, for error messages.
  bool padding_may_hide = false;
  bool peer_holds_writes = false;
  // Whether the peer is this release of ours, or a later one. It is final before any data flows.
  bool peer_has_extensions = false;
  bool marks_solicited = false;  // Whether we do.
  bool peer_marks_solicited = false;
  Access remote_access = Access::kRemoteWrite | Access::kRemoteRead | Access::kRemoteAtomic;
  size_t held_bytes = 0;  // The total of all the QP's HeldPackets.

  uint64_t unsent_packets = 0;  // Of requests and responses, that have never had an FSN.

  // These arise in the middle of other work, and the connection acts on them afterwards.
  bool packets_abandoned = false;
  Bitset256 tags_to_fail = {};
  bool room_for_reads_again = false;  // A read that drew an HRNR would now be accepted.
  Bitset256 tags_without_room = {};   // They refused a packet because HeldPackets was full.
  // Packets whose outcome was kHeldUnacked, and that are now in memory and may be acknowledged.
  std::vector<UnacknowledgedPacket> stored_packets = {};

  void Report(EventKind kind, uint8_t tag, const Failure& failure, bool in_completion) const {
    engine.on_event({.kind = kind,
                     .qp_number = qp_number,
                     .tag = tag,
                     .cause = failure.cause,
                     .status = failure.status,
                     .in_completion = in_completion});
  }

  KeyUser key_user() const { return {domain, qp_number}; }
  ProgramBytes Resolve(uint32_t key, uint64_t address, uint64_t length, Access access) const {
    return engine.regions.Resolve(key_user(), key, address, length, access);
  }

  // How much of a payload is data, given room for `room` bytes. Some senders do not declare the
  // padding that brings a packet to a multiple of 4 bytes (§5.2.5).
  size_t DataBytes(const wire::DataPacket& packet, uint64_t room) const {
    const size_t size = packet.payload.size();
    const bool hidden = size > room && size - room <= 3 && packet.meth.padding == 0;
    return hidden && padding_may_hide ? room : size;
  }

  // Where the payloads of up to `most` packets after `leader` go. `memory` is that of the whole
  // message, which has `packets` packets.
  Placement::Run RoomForTrain(const wire::DataPacket& leader, const ProgramBytes& memory,
                              uint32_t packets, uint32_t most, const Placement& placement) const {
    const size_t length = std::min(LongestTrain(leader.meth.posn, packets), most);
    if (length == 0) return {};
    return placement.FirstRun(
        memory.Slice((leader.meth.posn + size_t{1}) * config.mtu, length * config.mtu));
  }

  // The wire has no Solicited Event bit, so long padding on a message's first packet stands for it.
  // A message whose first packet cannot say counts as solicited.
  bool CanSaySolicited(const wire::DataPacket& first) const {
    return first.base.opcode != wire::Opcode::kWriteImmediatePresent ||
           first.payload.size() + wire::kLongPadding <= config.mtu;
  }

  bool IsSolicited(const wire::DataPacket& first) const {
    return first.long_padding || !peer_marks_solicited || !CanSaySolicited(first);
  }

  // Even an empty message has a packet.
  uint64_t PacketsFor(uint64_t bytes) const {
    return bytes <= config.mtu ? 1 : (bytes - 1) / config.mtu + 1;
  }
  uint64_t max_message_bytes() const { return uint64_t{wire::kMaxMessagePackets} * config.mtu; }
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_QUEUE_CONTEXT_H_
