#ifndef METAROCE_TRANSPORT_MESSAGE_SEND_QUEUE_H_
#define METAROCE_TRANSPORT_MESSAGE_SEND_QUEUE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "base/packet_id.h"
#include "base/ring.h"
#include "transport/message/completion_ring.h"
#include "transport/message/failure.h"
#include "transport/message/queue_context.h"
#include "transport/message/request.h"
#include "transport/message/rnr_hold.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// The requester's side of one tag. It numbers requests, hands out their packets, and completes them
// in posting order, each when all of its packets are acknowledged (§3.3.1, §4.2.5).
//
// When a request fails, those before it still finish. It then completes with its error, the rest
// are flushed, and the queue stays stopped (§5.3.3).
class SendQueue {
 public:
  SendQueue(const QueueContext& context, uint8_t tag, uint32_t depth, CompletionRing& completions,
            wire::Msn first_msn, wire::Csn first_csn);

  absl::Status Post(const WorkRequest& work);
  // OK until a request has failed.
  absl::Status error() const { return failure_ ? failure_->cause : absl::OkStatus(); }

  bool HasPacket() const;
  // The next packet to be given an FSN. There must be one.
  PacketId TakePacket();
  // Fills in the packet's message fields. If its buffer is gone, fails its request instead.
  bool Describe(const PacketId& id, wire::DataPacket& packet);
  // False for the packets of a failed request, and of those behind it.
  bool Wants(const PacketId& id) const {
    return id.request - head_ < (failure_ ? failed_ - head_ : requests_.size());
  }

  // What became of a packet that was taken. Each of the last two hands it out again.
  void OnDelivered(const PacketId& id);
  void OnRefused(const PacketId& id, Time now, Duration backoff);
  void Requeue(const PacketId& id);

  void OnNak(const PacketId& id, wire::AckStatus status);
  void OnRnrCancel(wire::Csn posted, Time now);

  Time deadline() const { return hold_.deadline(); }
  void HandleTimer(Time now);

  // Fails the oldest request, and so flushes the rest.
  void Abort(const Failure& failure) { Fail(head_, failure); }

 private:
  Request& At(uint32_t request) { return requests_[request - head_]; }
  const Request& At(uint32_t request) const { return requests_[request - head_]; }
  uint32_t end() const { return head_ + requests_.size(); }

  void SkipEmptyRequests();
  void Fail(uint32_t request, const Failure& failure);
  void CompleteFinished();
  void CompleteOldest(const Failure* failure);

  const QueueContext& context_;
  CompletionRing& completions_;
  Ring<Request> requests_;
  uint32_t depth_;
  uint32_t head_ = 0;  // The number of the oldest request.
  PacketId next_;      // The first packet never taken.
  wire::Msn next_msn_;
  wire::Csn next_csn_;
  std::vector<PacketId> returned_;  // A heap, earliest on top.
  RnrHold hold_;
  std::optional<Failure> failure_;
  uint32_t failed_ = 0;  // The request that failure_ is about.
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_SEND_QUEUE_H_
