#ifndef METAROCE_TRANSPORT_MESSAGE_RESPONSE_QUEUE_H_
#define METAROCE_TRANSPORT_MESSAGE_RESPONSE_QUEUE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "base/packet_id.h"
#include "base/ring.h"
#include "transport/message/queue_context.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// The answer to one read or atomic.
struct Response {
  wire::Msn msn = {};                 // The request's (§2.2).
  std::optional<wire::Csn> csn = {};  // Of a read with immediate.
  wire::Reth read = {};
  // What an atomic found. It runs once, and every retransmission repeats this value.
  std::optional<uint64_t> original = {};
};

// The responses of one tag that the peer has yet to acknowledge. An RNR never blocks them (§4.2.2).
class ResponseQueue {
 public:
  ResponseQueue(QueueContext& context, uint8_t tag)
      : context_(context), next_{.tag = tag, .response = true} {}

  size_t size() const { return entries_.size(); }
  void Add(const Response& response);

  bool HasPacket() const { return !returned_.empty() || next_.request - head_ < entries_.size(); }
  PacketId TakePacket();
  // See TagSet::TakeTrain().
  uint32_t TakeTrain(const PacketId& leader, uint32_t most);
  bool Wants(const PacketId& id) const {
    return id.request - head_ < entries_.size() && At(id).unacknowledged > 0;
  }

  // These take a packet for which Wants() is true.
  void Describe(const PacketId& id, wire::DataPacket& packet) const;
  // From now on the response is as if its region had been destroyed, since no region has key 0.
  void OnUnreadable(const PacketId& id) { At(id).response.read.key = 0; }
  void Requeue(const PacketId& id) { returned_.push_back(id); }
  // Returns the response if those were the last of its packets.
  std::optional<Response> OnDelivered(const PacketId& first, uint32_t packets);
  Response Abandon(const PacketId& id);

  void AbandonAll();

 private:
  struct Entry {
    Response response = {};
    uint32_t packets = 0;
    uint32_t unacknowledged = 0;
  };

  Entry& At(const PacketId& id) { return entries_[id.request - head_]; }
  const Entry& At(const PacketId& id) const { return entries_[id.request - head_]; }
  Response Finish(const PacketId& id);
  void SkipResponse();

  QueueContext& context_;
  Ring<Entry> entries_;
  uint32_t head_ = 0;
  PacketId next_;  // The first packet that has never been taken.
  // Packets to be sent again under a new FSN.
  std::vector<PacketId> returned_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_RESPONSE_QUEUE_H_
