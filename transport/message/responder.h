#ifndef METAROCE_TRANSPORT_MESSAGE_RESPONDER_H_
#define METAROCE_TRANSPORT_MESSAGE_RESPONDER_H_

#include <cstdint>
#include <optional>

#include "base/packet_id.h"
#include "base/ring.h"
#include "transport/message/completion_sink.h"
#include "transport/message/failure.h"
#include "transport/message/held_packets.h"
#include "transport/message/inbound_message.h"
#include "transport/message/queue_context.h"
#include "transport/message/receive_queue.h"
#include "transport/message/response_queue.h"
#include "transport/message/verdict.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// The responder's side of one tag: the order of the peer's messages (§3.3).
//
// Packets land, and reads are answered, as they come. A message's turn comes when it is whole and
// so are all before it. Only then does it complete its receive (unless that is unordered), run if
// it is an atomic, and do what rc_ordering put off.
//
// A message that fails does so for good, and nothing behind it is placed from then on. Messages
// before it still finish, and then the receives are flushed.
class Responder {
 public:
  Responder(QueueContext& context, CompletionSink& sink, const ReceiveQueue::Options& options);

  void Start(wire::Msn first_msn, wire::Csn first_csn);

  ReceiveQueue& receives() { return receives_; }
  const ReceiveQueue& receives() const { return receives_; }
  ResponseQueue& responses() { return responses_; }
  const ResponseQueue& responses() const { return responses_; }

  Verdict Deliver(const wire::DataPacket& packet);
  // See TagSet.
  ProgramBytes RoomForTrain(const wire::DataPacket& leader);
  void OnTrain(const wire::DataPacket& leader, uint32_t packets) {
    messages_[leader.meth.msn.Since(oldest_)].OnTrain(leader, packets);
  }
  // Each takes packets that the response queue wants.
  void OnResponseDelivered(const PacketId& first, uint32_t packets);
  void OnResponseNak(const PacketId& id);

  // What has not landed by now never will.
  void OnRequesterStopped();

  wire::Msn cdmsn() const { return oldest_ - 1; }
  // Whether any message or response is under way.
  bool busy() const {
    return !receives_.stopped() && (!messages_.empty() || responses_.size() > 0);
  }
  // Whether it will never send or take anything more.
  bool finished() const { return receives_.stopped() && responses_.size() == 0; }

  void Abort(const Failure& failure);

 private:
  struct Fault {
    wire::Msn msn;
    Refusal refusal;
  };

  bool IsForbidden(const wire::DataPacket& packet, InboundMessage::Kind kind);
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
  Ring<InboundMessage> messages_;  // From oldest_ on.
  wire::Msn oldest_;               // Whose turn is next.
  wire::Csn next_csn_;             // Of the next to have its turn that takes a receive.
  std::optional<Fault> fault_;
  bool turned_read_away_ = false;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_RESPONDER_H_
