#ifndef METAROCE_TRANSPORT_MESSAGE_INBOUND_MESSAGE_H_
#define METAROCE_TRANSPORT_MESSAGE_INBOUND_MESSAGE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "transport/message/failure.h"
#include "transport/message/held_packets.h"
#include "transport/message/posted_buffers.h"
#include "transport/message/queue_context.h"
#include "transport/message/receive_queue.h"
#include "transport/message/response_queue.h"
#include "transport/message/verdict.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// Why a message cannot be carried out.
struct Refusal {
  Verdict verdict;
  Failure failure;
  bool fails_receive = false;  // As opposed to flushing it.
};

// One request of the peer's, from its first packet to its turn in the order. It checks each packet
// against the message, and copies it straight to its final address. The flows see to it that none
// comes twice, so counting packets is enough to know that the message is whole (§2.5).
class InboundMessage {
 public:
  enum class Kind : uint8_t {
    kUnseen,
    kSend,
    kWrite,
    kWriteImmediate,
    kRead,
    kReadImmediate,
    kAtomic
  };

  // kUnseen if the opcode is no request that we support.
  static Kind KindOf(wire::Opcode opcode);
  static bool TakesReceive(Kind kind) {
    return kind == Kind::kSend || kind == Kind::kWriteImmediate || kind == Kind::kReadImmediate;
  }
  static bool HasResponse(Kind kind) { return kind >= Kind::kRead; }

  // Where a packet goes. `receive` is there if the message takes one.
  struct Site {
    QueueContext& context;
    HeldPackets& held;
    PostedBuffers* receive;
    bool oldest;  // All earlier messages have landed.
  };

  // A refusal fails the message, except kNoReceive, for a packet that there is no room to hold.
  std::optional<Refusal> Place(const wire::DataPacket& packet, Kind kind, const Site& site);

  // See TagSet. `receive` is there for a send.
  ProgramBytes RoomForTrain(const wire::DataPacket& leader, const QueueContext& context,
                            const PostedBuffers* receive) const;
  void OnTrain(const wire::DataPacket& leader, uint32_t packets) {
    reach_ = std::max(reach_, leader.meth.posn + packets + 1);
    placed_ += packets;
  }

  Kind kind() const { return kind_; }
  wire::Csn csn() const { return csn_; }
  bool whole() const { return packets_ > 0 && placed_ == packets_; }

  // The rest are for a whole message.

  ReceiveQueue::Result result() const;
  // Whether a read must not be answered before earlier messages have landed.
  bool ReadWaits(const TransportConfig& config) const;
  Response ReadResponse(wire::Msn msn) const;
  // Each is for the message's turn, by when the region may have gone.
  std::optional<Refusal> StoreHeldPacket(QueueContext& context, HeldPackets& held);
  std::optional<Refusal> RunAtomic(QueueContext& context, uint64_t& original) const;

  void DropHeldPacket(HeldPackets& held);

  // Whether it has been given to the receive queue, and to the response queue.
  bool settled = false;
  bool answered = false;

 private:
  std::optional<Refusal> PlaceWrite(const wire::DataPacket& packet, const Site& site);
  std::optional<Refusal> PlaceSend(const wire::DataPacket& packet, const Site& site);
  std::optional<Refusal> AcceptRead(const wire::DataPacket& packet, const QueueContext& context);
  std::optional<Refusal> AcceptAtomic(const wire::DataPacket& packet, const QueueContext& context);

  wire::Reth target_;  // For a send, only the length.
  uint64_t swap_or_add_ = 0;
  std::optional<uint64_t> compare_;
  uint32_t placed_ = 0;
  uint32_t reach_ = 0;    // One past the highest POSN placed.
  uint32_t packets_ = 0;  // 0 until known.
  std::optional<uint32_t> immediate_;
  std::optional<uint32_t> invalidate_key_;
  std::optional<uint32_t> held_ticket_;
  wire::Csn csn_;
  Kind kind_ = Kind::kUnseen;
  bool solicited_ = false;
};

// For a packet that no correct peer sends.
Refusal Malformed(const QueueContext& context, const char* what);

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_INBOUND_MESSAGE_H_
