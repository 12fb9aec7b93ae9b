#ifndef METAROCE_TRANSPORT_MESSAGE_RESPONDER_H_
#define METAROCE_TRANSPORT_MESSAGE_RESPONDER_H_

#include <cstdint>
#include <optional>

#include "base/packet_id.h"
#include "base/ring.h"
#include "transport/memory/copy_series.h"
#include "transport/message/completion_sink.h"
#include "transport/message/failure.h"
#include "transport/message/held_packets.h"
#include "transport/message/inbound_message.h"
#include "transport/message/packet_outcome.h"
#include "transport/message/queue_context.h"
#include "transport/message/receive_queue.h"
#include "transport/message/response_queue.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// The responder's side of one tag: the order of the peer's messages (§3.3).
//
// Packets are placed, and reads are answered, as they arrive. A message's "turn" comes when it and
// all earlier messages are whole. Only then does it complete its receive (unless receives are
// unordered), run if it is an atomic, and store the packets that `rc_ordering` held.
//
// A held packet may yet fail to be stored. So it is acknowledged only if the requester is this
// implementation, which completes that request after all earlier ones. If storing does fail, the
// packet whose arrival brought the message's turn gets a NAK, with the MSN of the failed message.
//
// A failure is final, and no later message is placed from then on. Earlier messages still finish,
// and then the receives are flushed.
class Responder {
 public:
  Responder(QueueContext& context, CompletionSink& sink, const ReceiveQueue::Options& options);

  void Start(wire::Msn first_msn, wire::Csn first_csn);

  ReceiveQueue& receives() { return receives_; }
  const ReceiveQueue& receives() const { return receives_; }
  ResponseQueue& responses() { return responses_; }
  const ResponseQueue& responses() const { return responses_; }

  PacketOutcome Deliver(const wire::DataPacket& packet);
  // See TagSet for these four.
  uint32_t DeliverRun(const wire::DataPacket& leader, wire::MessageRun& run, const Route& route,
                      std::span<const Datagram> rest);
  Placement::Run RoomForTrain(const wire::DataPacket& leader, uint32_t most);
  void OnTrain(const wire::DataPacket& leader, uint32_t packets, const ProgramBytes& stored) {
    const uint32_t offset = leader.meth.msn.Since(oldest_);
    messages_[offset].OnTrain(leader, packets);
    PlacementAt(offset).OnStored(stored);
  }
  wire::Msn FailedMsn(wire::Msn msn) const {
    return fault_ && fault_->reported_by == msn ? fault_->msn : msn;
  }
  // Each takes packets for which ResponseQueue::Wants() is true.
  void OnResponseDelivered(const PacketId& first, uint32_t packets);
  void OnResponseNak(const PacketId& id);

  // The peer's send queue has stopped, so the messages that are not whole never will be.
  void OnRequesterStopped();

  wire::Msn cdmsn() const { return oldest_ - 1; }
  // Whether any message or response is under way.
  bool busy() const {
    return !receives_.stopped() && (!messages_.empty() || responses_.size() > 0);
  }
  // Whether it will never send or take anything more.
  bool finished() const { return receives_.stopped() && responses_.size() == 0; }

  void Abort(const Failure& failure);
  // May be called after Abort().
  void FreeMemory();

 private:
  struct Fault {
    wire::Msn msn;
    Refusal refusal;
    // Whether all its packets were acknowledged, though some were only held.
    bool acknowledged = false;
    // If so, the message whose packet gets the NAK instead.
    std::optional<wire::Msn> reported_by = {};
  };

  bool IsForbidden(const wire::DataPacket& packet, InboundMessage::Kind kind);
  Placement PlacementAt(uint32_t offset) {
    return context_.config.rc_ordering ? Placement(placed_, turns_ + offset, turns_) : Placement();
  }
  InboundMessage::Site SiteAt(uint32_t offset, PostedBuffers* receive);
  PacketOutcome Place(const wire::DataPacket& packet, InboundMessage::Kind kind,
                      PostedBuffers* receive);
  bool DeliverWhole(InboundMessage::Kind kind, const wire::MessageRun::Fields& fields,
                    const std::byte* payload, ReceiveQueue::Result& result, CopySeries& copies);
  bool IsBehindUnseen(uint32_t offset);
  void OnWhole(InboundMessage& message, wire::Msn msn);
  void Reject(wire::Msn msn, Refusal refusal);
  void Advance();
  bool TakeTurn(InboundMessage& message);
  void Stop(const Failure& failure, std::optional<wire::Csn> failed_receive);
  bool earlier_receives_completed() const { return receives_.oldest() >= next_csn_; }

  QueueContext& context_;
  uint8_t tag_;
  ReceiveQueue receives_;
  ResponseQueue responses_;
  HeldPackets held_;
  PlacedRanges placed_;
  PendingAtomics atomics_;
  uint64_t turns_ = 0;             // How many messages have had their turn.
  uint32_t seen_ = 0;              // At least this many messages from oldest_ on have had a packet.
  Ring<InboundMessage> messages_;  // From oldest_ on.
  wire::Msn oldest_;               // The message whose turn is next.
  wire::Csn next_csn_;             // The CSN of the next message, in order, to take a receive.
  std::optional<Fault> fault_;
  bool refused_read_ = false;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_RESPONDER_H_
