#ifndef METAROCE_TRANSPORT_MESSAGE_TAG_SET_H_
#define METAROCE_TRANSPORT_MESSAGE_TAG_SET_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "base/bitset256.h"
#include "base/packet_id.h"
#include "metaroce/queue_pair.h"
#include "transport/message/completion_sink.h"
#include "transport/message/responder.h"
#include "transport/message/send_queue.h"

namespace metaroce::transport {

struct TagOptions {
  CompletionRing* send_completions = nullptr;
  CompletionRing* receive_completions = nullptr;
  uint32_t send_depth = 0;
  bool unordered_requests = false;
  ReceiveQueue::Options receives = {};
  std::optional<FirstMessage> first_sent = {};
  std::optional<FirstMessage> first_received = {};
  bool fails_whole = false;
  bool slots_until_polled = false;
  uint64_t max_send_bytes = UINT64_MAX;
};

inline CompletionSink SinkFor(QueueContext& context, uint8_t tag, const TagOptions& options) {
  const uint32_t receives = options.receives.shared != nullptr ? 0 : options.receives.depth;
  return {context,
          tag,
          {*options.send_completions, options.send_depth},
          {*options.receive_completions, receives},
          options.slots_until_polled};
}

// The message layer of one QP, as its flows see it. It supplies the packets to send, from each tag
// in turn, and accepts or refuses each packet that arrives.
class TagSet {
 public:
  // `first_sent` is for tags that have none in their options. So is `first_received` in Start().
  TagSet(QueueContext& context, FirstMessage first_sent)
      : context_(context), first_sent_(first_sent) {}

  bool Has(uint8_t tag) const { return tag < tags_.size() && tags_[tag] != nullptr; }
  // Whether a request has arrived for this tag before it was added.
  bool WasMissed(uint8_t tag) const { return missed_.Test(tag); }
  void Add(uint8_t tag, const TagOptions& options);
  void Start(FirstMessage first_received);
  // Divides the requests into packets again, for a new MTU. No data may have flowed yet.
  void Recut();

  // These take a tag that was added.
  absl::Status Post(uint8_t tag, std::span<const WorkRequest> list) {
    absl::Status status = tags_[tag]->requests.Post(list);
    if (!HasBacklog(tag)) Update(tag);
    return status;
  }
  // Whether it has a request's packet to send, and no failure. A post before and after which this
  // holds has changed nothing but the length of the queue.
  bool HasBacklog(uint8_t tag) const {
    const Tag& state = *tags_[tag];
    return state.membership.next == SendQueue::Next::kPacket && !state.requests.failure();
  }
  ReceiveQueue& receives(uint8_t tag) { return tags_[tag]->responder.receives(); }
  void CompletePing(uint8_t tag, const Completion& completion, const Failure* failure);
  absl::Status error(uint8_t tag) const;
  uint32_t send_room(uint8_t tag) const { return tags_[tag]->requests.room(); }
  absl::Status SetFirstSent(uint8_t tag, FirstMessage first);
  absl::Status SetFirstReceived(uint8_t tag, FirstMessage first);
  void Abort(uint8_t tag, const Failure& failure);
  void Close(uint8_t tag);

  // An HRNR blocks requests, but not responses (§4.2.2).
  bool HasPacket(bool with_requests) const {
    return responding_.any() || (with_requests && HasRequest());
  }
  uint64_t unsent_packets() const { return context_.unsent_packets; }
  PacketId TakePacket(bool with_requests);
  // Takes up to `most` packets as a wire::Train behind `leader`, which was just taken and described
  // and has a whole MTU of payload. Their payloads follow its own in memory. Returns how many.
  uint32_t TakeTrain(const PacketId& leader, uint32_t most);
  // Takes up to `most` requests as a wire::MessageRun behind `leader`, which was just taken and
  // described, and builds them in `outbox` behind it. Returns how many.
  uint32_t TakeRun(const PacketId& leader, uint32_t most, wire::MessageRun& run, Outbox& outbox);
  // Moves on to the next queue. One queue supplies a whole burst if it can, so that the burst's
  // packets are mostly of one size, as GSO needs.
  void EndTurn();

  // As in SendQueue, but a packet that is no longer wanted is ignored, or not described.
  bool Wants(const PacketId& id) const {
    const Tag& tag = *tags_[id.tag];
    return id.response ? tag.responder.responses().Wants(id) : tag.requests.Wants(id);
  }
  bool Describe(const PacketId& id, wire::DataPacket& packet);
  // The payload just described could not be read. A request fails, and a response goes out empty.
  void OnUnreadable(const PacketId& id);
  // For `packets` packets from `first` on, which were taken together as a train or a run.
  void OnDelivered(const PacketId& first, uint32_t packets);
  void OnRefused(const PacketId& id, Time now, Duration backoff);
  void Requeue(const PacketId& id);
  // `msn` is the NAK's. Returns true if the NAK is about a later message (see Responder), which
  // means that this packet was delivered. The caller must then stop tracking it.
  bool OnNak(const PacketId& id, wire::AckStatus status, wire::Msn msn);

  // These take any tag that a packet may name, whether or not it was added.
  PacketOutcome Deliver(const wire::DataPacket& packet);
  // For a packet whose outcome was just kNoReceive.
  void OnNoReceive(uint8_t tag, Time now) {
    if (Has(tag)) receives(tag).OnRefused(now);
  }
  // For a packet of a whole MTU whose outcome was just kPlaced. RoomForTrain() gives the memory for
  // a wire::Train of up to `most` packets behind it. OnTrain() then records how many packets there
  // were, and which bytes were stored.
  Placement::Run RoomForTrain(const wire::DataPacket& leader, uint32_t most);
  void OnTrain(const wire::DataPacket& leader, uint32_t packets, const ProgramBytes& stored);
  // For a packet whose outcome was just kPlacedLast. Delivers the wire::MessageRun, if any, with
  // which `rest` begins, and returns how many datagrams that took. Each has the outcome
  // kPlacedLast.
  uint32_t DeliverRun(const wire::DataPacket& leader, wire::MessageRun& run, const Route& route,
                      std::span<const Datagram> rest);
  // The MSN to put in the NAK of a packet whose outcome was an error.
  wire::Msn FailedMsn(const wire::DataPacket& packet) const;
  // Packets whose outcome was kHeldUnacked, and that are now in memory. The caller clears the list.
  std::vector<UnacknowledgedPacket>& stored_packets() { return context_.stored_packets; }
  wire::Msn cdmsn(uint8_t tag) const {
    return Has(tag) ? tags_[tag]->responder.cdmsn() : wire::Msn();
  }
  wire::Csn posted_csn(uint8_t tag) const {
    return Has(tag) ? tags_[tag]->responder.receives().posted_csn() : wire::Csn();
  }
  bool Serves(uint8_t tag) const { return Has(tag) && !tags_[tag]->responder.finished(); }
  bool Requests(uint8_t tag) const { return Has(tag) && !tags_[tag]->requests.finished(); }
  void OnRnrCancel(uint8_t tag, wire::Csn posted, Time now);
  void OnUnanswerable(uint8_t tag, uint16_t msn, uint16_t msn_mask, const std::string& planes);
  // The peer's send queue on this tag has stopped.
  void OnRequesterStopped(uint8_t tag);

  // There may turn out to be nothing to do then.
  Time deadline() const { return deadline_; }
  void HandleTimers(Time now);

  // Covers the tags that the program has, and those that the peer waits for it to create.
  std::vector<TagReport> Report(Time now) const;

  bool HasRequests() const { return unfinished_.any(); }
  // Whether we depend on the peer even with no packet in flight: for a response, or for the rest of
  // a message that has taken receives from a shared queue.
  bool AwaitsPeer() const { return awaiting_.any() || drawing_.any(); }
  // Call periodically. Calls overdue(tag, MSN) for what SendQueue::Watch() returns, and
  // stalled(tag) for each tag that has had receives of a shared queue since the last call and
  // completed none.
  template <typename Overdue, typename Stalled>
  void Watch(Time now, Overdue overdue, Stalled stalled) {
    unfinished_.ForEach([&](size_t tag) {
      if (const std::optional<wire::Msn> msn = tags_[tag]->requests.Watch(now)) overdue(tag, *msn);
      Update(tag);
    });
    drawing_.ForEach([&](size_t tag) {
      const wire::Csn oldest = receives(tag).oldest();
      drawing_.Assign(tag, !receives(tag).empty());
      if (std::exchange(tags_[tag]->watched_csn, oldest) == oldest && drawing_.Test(tag))
        stalled(tag);
    });
  }

  // Stops every queue (§5.3.4). With `report`, an event names each tag that was serving the peer.
  // A remote failure only makes a tag with `best_effort` discard its requests.
  void AbortAll(const Failure& failure, bool report);

  // Call after each change, to stop the tags that the change has failed. Returns whether Wants()
  // may have become false for packets in flight.
  bool Settle() {
    if (half_stopped_.any()) StopOtherHalves();
    if (context_.tags_to_fail.any()) FailOverflowedTags();
    return std::exchange(context_.packets_abandoned, false);
  }

 private:
  // Which of the sets below a tag's send queue is in.
  struct Membership {
    SendQueue::Next next = SendQueue::Next::kNothing;
    bool unfinished = false;
    bool awaiting = false;

    friend bool operator==(const Membership&, const Membership&) = default;
  };

  struct Tag {
    Tag(QueueContext& context, uint8_t number, const TagOptions& options, FirstMessage first_sent);

    CompletionSink sink;
    SendQueue requests;
    Responder responder;
    std::optional<FirstMessage> first_received;
    Membership membership;
    uint32_t counted_reads = 0;
    wire::Csn watched_csn;
    bool best_effort;
    bool fails_whole;  // Cleared once it has been aborted.
  };

  bool MayRead() const { return reads_ < context_.config.max_reads; }
  bool HasRequest() const { return sending_.any() || (reading_.any() && MayRead()); }
  void StartResponder(Tag& tag);
  void Update(uint8_t number);
  void UpdateResponses(uint8_t number) {
    const Tag& tag = *tags_[number];
    responding_.Assign(number, tag.responder.responses().HasPacket());
    if (tag.fails_whole && tag.responder.finished()) half_stopped_.Set(number);
  }
  void StopOtherHalves();
  void FailOverflowedTags();

  QueueContext& context_;
  FirstMessage first_sent_;
  std::optional<FirstMessage> first_received_;
  std::optional<Failure> aborted_;
  std::vector<std::unique_ptr<Tag>> tags_;
  // The tags with a packet of a request, with a new read, and with a packet of a response.
  Bitset256 sending_;
  Bitset256 reading_;
  Bitset256 responding_;
  // Those with an unfinished request, with a response to come, and with a BRNR backoff.
  Bitset256 unfinished_;
  Bitset256 awaiting_;
  Bitset256 backing_off_;
  Bitset256 drawing_;  // Those that may have taken receives from a shared queue.
  Bitset256 missed_;
  // Those with `fails_whole` whose send queue or responder has stopped.
  Bitset256 half_stopped_;
  uint32_t reads_ = 0;
  // Where the rotation stands for requests, for new reads, and for responses.
  uint32_t requester_ = 0;
  uint32_t reader_ = 0;
  uint32_t responder_ = 0;
  bool responses_first_ = true;
  Time deadline_ = kNever;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_TAG_SET_H_
