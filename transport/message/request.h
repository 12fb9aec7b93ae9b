#ifndef METAROCE_TRANSPORT_MESSAGE_REQUEST_H_
#define METAROCE_TRANSPORT_MESSAGE_REQUEST_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "metaroce/request.h"
#include "transport/message/queue_context.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// What a caller asks of a send queue.
struct WorkRequest {
  Operation operation = Operation::kSend;
  LocalBuffer local = {};
  RemoteBuffer remote = {};
  RequestOptions options = {};
};

// A request in a send queue, and how it is cut into packets.
//
// It is one message on the wire, with two exceptions. A write of more than 65,536 packets is
// several (§2.3), of which the last has any immediate. An empty write without one is none (§8.2.3).
struct Request {
  uint64_t id = 0;
  PostedBuffer local = {};
  uint64_t remote_address = 0;
  uint32_t remote_key = 0;
  std::optional<uint32_t> immediate = {};
  uint32_t packets = 0;
  uint32_t unacknowledged = 0;
  wire::Msn msn = {};  // Of its first message.
  wire::Csn csn = {};
  Operation operation = Operation::kSend;

  uint32_t messages() const {
    return (packets + wire::kMaxMessagePackets - 1) / wire::kMaxMessagePackets;
  }
  bool TakesReceive() const { return operation == Operation::kSend || immediate.has_value(); }
  bool PacketTakesReceive(uint32_t index) const {
    return TakesReceive() && index / wire::kMaxMessagePackets + 1 == messages();
  }

  // Fills in the opcode, the payload and every header field that concerns the message.
  void Describe(uint32_t index, const TransportConfig& config, wire::DataPacket& packet) const;
};

// Checks a request, and counts its packets.
absl::StatusOr<uint32_t> CountPackets(const WorkRequest& request, const QueueContext& context);

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_REQUEST_H_
