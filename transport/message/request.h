#ifndef METAROCE_TRANSPORT_MESSAGE_REQUEST_H_
#define METAROCE_TRANSPORT_MESSAGE_REQUEST_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "metaroce/memory_window.h"
#include "metaroce/request.h"
#include "transport/message/failure.h"
#include "transport/message/posted_buffers.h"
#include "transport/message/queue_context.h"
#include "transport/message/refusal.h"
#include "transport/wire/message_run.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// A request in a send queue, and how it is divided into packets.
//
// It is one message on the wire, with two exceptions. A request of more than 65,536 packets is
// several messages (see parts.h). An empty write without an immediate is none (§8.2.3), and nor
// is a request about a window.
struct Request {
  // Takes work that has passed CheckList() and CheckWork().
  void Assign(const WorkRequest& work, const QueueContext& context, wire::Msn first_msn,
              wire::Csn its_csn);
  // Computes its messages and packets for the present MTU. None may have been sent.
  void Cut(const QueueContext& context, wire::Msn first_msn);
  std::optional<Failure> CheckLength(const QueueContext& context) const;

  // True of reads and atomics. Each of their packets is a message, and gets a response.
  bool HasResponse() const {
    return operation == Operation::kRead || operation == Operation::kFetchAdd ||
           operation == Operation::kCompareSwap;
  }
  bool ChangesWindow() const {
    return operation == Operation::kBind || operation == Operation::kInvalidate;
  }
  bool TakesReceive() const { return operation == Operation::kSend || options.immediate; }
  bool is_atomic() const { return HasResponse() && operation != Operation::kRead; }
  uint32_t MessageOf(uint32_t index) const {
    if (index < first_packets) return 0;
    return 1 + (index - first_packets) / (HasResponse() ? 1 : wire::kMaxMessagePackets);
  }
  // For a send or a write: one past the index of a message's last packet.
  uint32_t EndOf(uint32_t message) const {
    return first_packets + message * wire::kMaxMessagePackets;
  }
  bool PacketTakesReceive(uint32_t index) const {
    return TakesReceive() && MessageOf(index) + 1 == messages;
  }
  uint64_t BytesOf(uint32_t message, const QueueContext& context) const {
    const uint64_t full = context.max_message_bytes();
    return message > 0 ? full : local.size() - (messages - 1) * full;
  }
  // Where in `local` a message starts.
  uint64_t OffsetOf(uint32_t message, const QueueContext& context) const;
  // Fails a request of several parts that takes a receive, unless the peer is this implementation.
  // Another would complete the receive with the length of only one part.
  std::optional<Failure> CheckPeer(const QueueContext& context) const;

  // Fills in the opcode, the payload and every header field that concerns the message. Returns
  // false if the memory can no longer be read.
  [[nodiscard]] bool Describe(uint32_t index, QueueContext& context,
                              wire::DataPacket& packet) const;
  // Whether it can be in a wire::MessageRun behind `leader`.
  bool MayFollow(const Request& leader) const {
    return operation == leader.operation && local.size() == leader.local.size() && packets == 1 &&
           options.immediate.has_value() == leader.options.immediate.has_value() &&
           options.solicited == leader.options.solicited && !options.invalidate_key &&
           !options.fence && local.is_one_readable_buffer();
  }
  wire::MessageRun::Fields RunFields() const {
    return {remote.address, remote.key, options.immediate.value_or(0)};
  }

  // Stores a packet of the response to one of its messages.
  std::optional<Refusal> PlaceResponse(const wire::DataPacket& packet, uint32_t message,
                                       const QueueContext& context, const Placement& placement);

  Failure NakFailure(wire::AckStatus status, const QueueContext& context) const;
  Failure RegionGone() const;
  Failure MemoryGone() const;
  // Describes the request in error messages.
  std::string Summary() const;

  RequestOptions options;
  PostedBuffers local;
  RemoteBuffer remote;
  uint64_t swap_or_add = 0;
  uint64_t compare = 0;
  uint32_t messages = 0;
  uint32_t packets = 0;
  uint32_t first_packets = 0;  // Of its first message.
  uint32_t awaited = 0;        // How many packets are unacknowledged, plus `unanswered`.
  uint32_t unanswered = 0;     // How many responses have not arrived in full.
  wire::Msn msn;               // Of its first message.
  wire::Csn csn;
  Operation operation = Operation::kSend;
  bool must_fail = false;  // It is sent although it must fail, and its response is discarded.
  bool completed = false;  // Set early if it completes ahead of an earlier request.
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_REQUEST_H_
