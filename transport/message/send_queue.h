#ifndef METAROCE_TRANSPORT_MESSAGE_SEND_QUEUE_H_
#define METAROCE_TRANSPORT_MESSAGE_SEND_QUEUE_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "base/packet_id.h"
#include "base/ring.h"
#include "transport/message/awaited_responses.h"
#include "transport/message/completion_sink.h"
#include "transport/message/failure.h"
#include "transport/message/packet_outcome.h"
#include "transport/message/queue_context.h"
#include "transport/message/request.h"
#include "transport/message/request_slots.h"
#include "transport/message/rnr_backoff.h"
#include "transport/message/tag_report.h"
#include "transport/wire/message_run.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// The requester's side of one tag. It numbers requests and hands out their packets. A request is
// done when all its packets are acknowledged (§4.2.5) and any response has been placed. It then
// completes in posting order, or at once if the queue is unordered (§3.3).
//
// When a request fails, those before it still finish. It then completes with its error, the rest
// are flushed, and the queue stays stopped (§5.3.3). With `best_effort`, a remote failure instead
// makes it discard that request and all later ones, which then complete like empty writes.
class SendQueue {
 public:
  struct Options {
    uint32_t depth = 0;
    bool unordered = false;
    wire::Msn first_msn = {};
    wire::Csn first_csn = {};
    uint64_t max_send_bytes = UINT64_MAX;
    bool best_effort = false;
  };

  // What there is to send. kRead is a new read or atomic, which the QP's `max_reads` may yet delay.
  enum class Next : uint8_t { kNothing, kPacket, kRead };

  SendQueue(QueueContext& context, CompletionSink& sink, const Options& options);

  // Posts all, or none.
  absl::Status Post(std::span<const WorkRequest> list);
  // Sets the first MSN and CSN. Returns false if anything has been posted.
  bool Renumber(wire::Msn first_msn, wire::Csn first_csn);
  // Divides the requests into packets again, for a new MTU. No packet may have been taken.
  void Recut();

  bool empty() const { return requests_.empty(); }
  uint32_t room() const { return slots_.room(); }
  // Whether it will never send anything more.
  bool finished() const { return failure_ && empty(); }
  // OK until a request has failed.
  absl::Status error() const { return failure_ ? failure_->cause : absl::OkStatus(); }

  const std::optional<Failure>& failure() const { return failure_; }

  void Report(Time now, TagReport& report) const;

  Next next() const;
  bool awaits_response() const { return awaited_.count() > 0; }
  // The reads and atomics that count against `max_reads`. Those of a tag that is blocked on RNR do
  // not, or it would stall the reads of other tags too.
  uint32_t active_reads() const { return rnr_.blocked() ? 0 : awaited_.count(); }
  // The next packet to be given an FSN. There must be one.
  PacketId TakePacket();
  // See TagSet for these, RoomForTrain() and OnTrain().
  uint32_t TakeTrain(const PacketId& leader, uint32_t most);
  uint32_t TakeRun(const PacketId& leader, uint32_t most, wire::MessageRun& run, Outbox& outbox);
  // False for the packets of a failed request, and of those behind it.
  bool Wants(const PacketId& id) const { return id.request - head_ < wanted(); }

  // These take a packet for which Wants() is true.

  // Fills in the packet's message fields. If its buffer is gone, fails its request instead.
  bool Describe(const PacketId& id, wire::DataPacket& packet);
  void OnDelivered(const PacketId& first, uint32_t packets);
  void OnUnreadable(const PacketId& id) { Fail(id.request, At(id.request).MemoryGone()); }
  // See TagSet::OnNak().
  bool OnNak(const PacketId& id, wire::AckStatus status, wire::Msn msn);
  // After either of these, TakePacket() returns the packet again.
  void OnRefused(const PacketId& id, Time now, Duration backoff);
  void Requeue(const PacketId& id);

  PacketOutcome DeliverResponse(const wire::DataPacket& packet);
  Placement::Run RoomForTrain(const wire::DataPacket& leader, uint32_t most);
  void OnTrain(const wire::DataPacket& leader, uint32_t packets, const ProgramBytes& stored) {
    AwaitedResponses::Entry& entry = *awaited_.Find(leader.meth.msn);
    entry.missing -= packets;
    PlacementOf(entry).OnStored(stored);
  }
  void OnRnrCancel(wire::Csn posted, Time now);

  Time deadline() const { return rnr_.deadline(); }
  void HandleTimer(Time now);

  // Call periodically while the queue is not empty. It applies `request_timeout`, and returns the
  // MSN of a read or atomic that the peer has acknowledged but left unanswered since the last call.
  std::optional<wire::Msn> Watch(Time now);
  // The peer will never answer the request whose MSN equals `msn` in the bits of `msn_mask`.
  void OnUnanswerable(uint16_t msn, uint16_t msn_mask, const std::string& planes);

  // Fails the oldest request that is not known to be done, and so flushes the rest.
  void Abort(const Failure& failure);
  // May be called after Abort().
  void FreeMemory() {
    requests_ = {};
    awaited_ = {};
    placed_ = {};
  }

 private:
  enum class Atomics : uint8_t { kNone, kSent, kAcknowledged };

  Request& At(uint32_t request) { return requests_[request - head_]; }
  const Request& At(uint32_t request) const { return requests_[request - head_]; }
  uint32_t end() const { return head_ + requests_.size(); }

  uint32_t wanted() const { return failure_ ? failed_ - head_ : requests_.size(); }
  void Add(const WorkRequest& work);
  void OnRunDelivered(const PacketId& first, uint32_t packets);
  bool MayStart(const Request& request) const;
  void SkipEmptyRequests();
  [[gnu::cold, gnu::noinline]] bool ChangeWindow(uint32_t number);
  bool NextPartMustWait(const Request& request) const;
  // In RC, of two responses into the same memory the later request's wins.
  Placement PlacementOf(const AwaitedResponses::Entry& entry) {
    if (!context_.config.rc_ordering) return {};
    return {placed_, entry.number, awaited_.oldest().number};
  }
  // Whether the peer may acknowledge a packet of it that is not yet in memory; see InboundMessage.
  bool MayBeHeld(const Request& request) const {
    return context_.peer_holds_writes &&
           (request.operation == Operation::kWrite ||
            (request.operation == Operation::kSend && atomics_ != Atomics::kNone));
  }
  // Whether it is known to have been carried out, whatever becomes of the requests before it.
  bool DoneByItself(const Request& request) const {
    return request.packets > 0 && request.awaited == 0 && !MayBeHeld(request);
  }
  void CountDown(uint32_t number, uint32_t steps);
  [[gnu::cold, gnu::noinline]] void Fail(uint32_t request, const Failure& failure);
  [[gnu::noinline]] void CompleteInOrder();
  [[gnu::cold, gnu::noinline]] void CompleteFailed();
  void StartDiscarding();
  void Complete(Request& request, const Failure* failure);

  QueueContext& context_;
  CompletionSink& sink_;
  Ring<Request> requests_;
  RequestSlots slots_;
  uint64_t max_send_bytes_;
  bool unordered_;
  bool best_effort_;
  bool discards_ = false;
  uint32_t head_ = 0;  // The number of the oldest request.
  PacketId next_;      // The first packet that has never been taken.
  wire::Msn next_msn_;
  wire::Csn next_csn_;
  // Packets to be sent again under a new FSN. A heap, with the earliest on top.
  std::vector<PacketId> returned_;
  AwaitedResponses awaited_;
  PlacedRanges placed_;
  Atomics atomics_ = Atomics::kNone;  // The furthest that any atomic of this tag has got.
  RnrBackoff rnr_;
  std::optional<Failure> failure_;
  uint32_t failed_ = 0;  // The request that failure_ is about.
  // With `best_effort`: the first request that failed by our own fault, which discarding must keep.
  std::optional<std::pair<uint32_t, Failure>> own_failure_;
  // Why the first request with `must_fail` will, unless the peer refuses it. No later one starts.
  std::optional<Failure> failure_to_come_;
  Ring<Binding> bindings_;  // Of the binds that have not started.

  // As of the last Watch().
  std::optional<uint32_t> watched_head_;
  Time head_since_ = {};
  bool response_came_ = true;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_SEND_QUEUE_H_
