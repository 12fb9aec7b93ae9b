#ifndef METAROCE_TRANSPORT_MESSAGE_INBOUND_MESSAGE_H_
#define METAROCE_TRANSPORT_MESSAGE_INBOUND_MESSAGE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "transport/message/held_packets.h"
#include "transport/message/parts.h"
#include "transport/message/pending_atomics.h"
#include "transport/message/placement.h"
#include "transport/message/posted_buffers.h"
#include "transport/message/queue_context.h"
#include "transport/message/receive_queue.h"
#include "transport/message/refusal.h"
#include "transport/message/response_queue.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// One message from the peer, from its first packet until its turn (see Responder). It checks each
// packet against the message, and copies the payload straight to its final address. The flows
// deliver no packet twice, so counting packets is enough to know that the message is whole (§2.5).
//
// With `rc_ordering`, two kinds of packet are held (see HeldPackets) until the message's turn: the
// last of a write, and any that would change memory which an earlier atomic may have yet to read.
class InboundMessage {
 public:
  enum class Kind : uint8_t {
    kUnseen,
    kSend,
    kSendPart,  // See parts.h.
    kWrite,
    kWriteImmediate,
    kRead,
    kReadImmediate,
    kAtomic
  };

  // Returns kUnseen if the packet is not a request that we support.
  static Kind KindOf(const wire::DataPacket& packet, const QueueContext& context);
  static bool TakesReceive(Kind kind) {
    return kind == Kind::kSend || kind == Kind::kWriteImmediate || kind == Kind::kReadImmediate;
  }
  static bool FillsReceive(Kind kind) { return kind == Kind::kSend || kind == Kind::kSendPart; }
  static bool HasResponse(Kind kind) { return kind >= Kind::kRead; }
  // How many more messages of the same request follow this one. See parts.h.
  static uint32_t PartsAfter(wire::Csn csn, Kind kind, const QueueContext& context) {
    const bool says = context.peer_has_extensions && !TakesReceive(kind) && kind != Kind::kAtomic;
    return says ? PartMark::From(csn).following : 0;
  }

  // What a message needs in order to place its packets, and where it stands in the tag's order.
  struct Site {
    QueueContext& context;
    HeldPackets& held;
    PendingAtomics& atomics;
    Placement placement;
    PostedBuffers* receive;  // Not null if the message takes or fills a receive.
    bool oldest;             // Whether all earlier messages have been placed.
    bool behind_unseen;      // Whether an earlier one has not arrived at all, and may be an atomic.
    bool may_hold;
  };

  std::optional<Refusal> Place(const wire::DataPacket& packet, Kind kind, const Site& site);

  // See TagSet::RoomForTrain().
  Placement::Run RoomForTrain(const wire::DataPacket& leader, uint32_t most,
                              const Site& site) const;
  void OnTrain(const wire::DataPacket& leader, uint32_t packets) {
    posn_end_ = std::max(posn_end_, leader.meth.posn + packets + 1);
    placed_ += packets;
  }

  // For the last part of a request: the parts before it total at least this many bytes.
  void OnEarlierParts(uint64_t bytes) { earlier_bytes_ = std::max(earlier_bytes_, bytes); }

  Kind kind() const { return kind_; }
  // The CSN of the receive that it takes or fills.
  wire::Csn csn() const {
    return kind_ == Kind::kSendPart ? PlaceInReceive::From(target_.address).csn : csn_;
  }
  bool whole() const { return packets_ > 0 && placed_ == packets_; }

  bool holds_packets() const { return held_last_ || held_others_; }
  // HoldsLast() says whether this very packet, by flow and FSN, is held as the last of a write.
  // ForgetLast() discards that packet as if it had never arrived.
  bool HoldsLast(const wire::DataPacket& packet, const HeldPackets& held) const;
  void ForgetLast(HeldPackets& held);
  void DropHeldPackets(HeldPackets& held);

  // The rest are for a whole message.

  ReceiveQueue::Result result() const;
  // Whether a read must not be answered before earlier messages have been placed.
  bool ReadWaits(const TransportConfig& config) const;
  Response ReadResponse(wire::Msn msn) const;
  // Call these at the message's turn. They can fail, since the region may have been destroyed.
  std::optional<Refusal> StoreHeldPackets(const Site& site);
  std::optional<Refusal> RunAtomic(const Site& site, uint64_t& original) const;

  // Whether it has been given to the receive queue, and to the response queue.
  bool settled = false;
  bool answered = false;

 private:
  std::optional<Refusal> PlaceWrite(const wire::DataPacket& packet, const Site& site);
  std::optional<Refusal> PlaceSend(const wire::DataPacket& packet, const Site& site);
  std::optional<Refusal> PlaceSendPart(const wire::DataPacket& packet, const Site& site);
  std::optional<Refusal> AcceptRead(const wire::DataPacket& packet, const QueueContext& context);
  std::optional<Refusal> AcceptAtomic(const wire::DataPacket& packet, const Site& site);

  // From this message's start to the end of its request.
  uint64_t BytesToEnd(const wire::Reth& reth, const QueueContext& context) const {
    return reth.length + PartsAfter(csn_, kind_, context) * context.max_message_bytes();
  }
  // For a packet with a RETH: its number of data bytes, or nothing if it does not fit the message.
  std::optional<size_t> Measure(const wire::DataPacket& packet, const QueueContext& context);
  // `memory` is the write's target, or the receive's buffer if that is contiguous.
  std::optional<Refusal> StoreOrHold(const wire::DataPacket& packet, size_t size,
                                     const ProgramBytes& memory, const Site& site);
  std::optional<Refusal> Store(uint32_t posn, std::span<const std::byte> bytes,
                               const ProgramBytes& memory, const Site& site) const;

  wire::Reth target_;  // For a send, only the length.
  uint64_t swap_or_add_ = 0;
  std::optional<uint64_t> compare_;
  uint64_t earlier_bytes_ = 0;
  uint32_t placed_ = 0;
  uint32_t posn_end_ = 0;  // One past the highest POSN placed.
  uint32_t packets_ = 0;   // 0 until known.
  std::optional<uint32_t> immediate_;
  std::optional<uint32_t> invalidate_key_;
  HeldPackets::List held_last_;
  HeldPackets::List held_others_;
  wire::Csn csn_;
  Kind kind_ = Kind::kUnseen;
  bool solicited_ = false;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_INBOUND_MESSAGE_H_
