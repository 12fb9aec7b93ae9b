#ifndef METAROCE_TRANSPORT_MESSAGE_TAG_SET_H_
#define METAROCE_TRANSPORT_MESSAGE_TAG_SET_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "base/bitset256.h"
#include "base/packet_id.h"
#include "transport/message/responder.h"
#include "transport/message/send_queue.h"

namespace metaroce::transport {

struct TagOptions {
  CompletionRing* send_completions = nullptr;
  CompletionRing* receive_completions = nullptr;
  uint32_t send_depth = 0;
  uint32_t receive_depth = 0;
};

// The message layer of one QP, as its flows see it: packets to send, drawn from the tags in turn,
// and a verdict on each packet that arrives.
class TagSet {
 public:
  explicit TagSet(const QueueContext& context) : context_(context) {}

  void Add(uint8_t tag, const TagOptions& options, wire::Msn first_msn, wire::Csn first_csn);
  // Says how the peer numbers its messages.
  void Start(wire::Msn first_msn, wire::Csn first_csn);

  // These take a tag that was added.
  absl::Status Post(uint8_t tag, const WorkRequest& request);
  Responder& responder(uint8_t tag) { return tags_[tag]->responder; }
  absl::Status error(uint8_t tag) const;

  bool HasPacket() const { return ready_.any(); }
  PacketId TakePacket();
  // A tag keeps the floor for a whole burst, whose packets are then mostly of one size.
  void EndTurn() { ++current_; }

  // As in SendQueue. All but Wants() take a packet that is wanted.
  bool Describe(const PacketId& id, wire::DataPacket& packet);
  bool Wants(const PacketId& id) const { return tags_[id.tag]->requests.Wants(id); }
  void OnDelivered(const PacketId& id);
  void OnRefused(const PacketId& id, Time now, Duration backoff);
  void Requeue(const PacketId& id);
  void OnNak(const PacketId& id, wire::AckStatus status);

  // These take any tag that the wire names.
  Verdict Deliver(const wire::DataPacket& packet);
  wire::Msn cdmsn(uint8_t tag) const {
    return Has(tag) ? tags_[tag]->responder.cdmsn() : wire::Msn();
  }
  void OnRnrCancel(uint8_t tag, wire::Csn posted, Time now);

  // May be early.
  Time deadline() const { return deadline_; }
  // Returns whether a request failed, leaving packets in flight that are no longer wanted.
  bool HandleTimers(Time now);

  // Stops every queue (§5.3.4).
  void Abort(const Failure& failure);

 private:
  struct Tag {
    SendQueue requests;
    Responder responder;
  };

  bool Has(uint8_t tag) const { return tag < tags_.size() && tags_[tag] != nullptr; }
  void Update(uint8_t tag) { ready_.Assign(tag, tags_[tag]->requests.HasPacket()); }

  const QueueContext& context_;
  std::vector<std::unique_ptr<Tag>> tags_;
  Bitset256 ready_;
  Bitset256 backing_off_;
  uint32_t current_ = 0;
  Time deadline_ = kNever;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_TAG_SET_H_
