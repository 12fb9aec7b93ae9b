#ifndef METAROCE_TRANSPORT_MESSAGE_RESPONDER_H_
#define METAROCE_TRANSPORT_MESSAGE_RESPONDER_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "base/ring.h"
#include "transport/message/failure.h"
#include "transport/message/queue_context.h"
#include "transport/message/receive_queue.h"
#include "transport/message/verdict.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// The responder's side of one tag. It copies each packet straight to its final address, in whatever
// order they come, and completes messages in MSN order (§3.3.1). The flows see to it that no packet
// comes twice, so counting packets is enough to know that a message is whole (§2.5).
//
// A message that fails does so for good, and nothing behind it is placed from then on. Messages
// before it still finish, and then the receives are flushed.
class Responder {
 public:
  Responder(const QueueContext& context, uint8_t tag, uint32_t depth, CompletionRing& completions)
      : context_(context), receives_(context, tag, depth, completions) {}

  void Start(wire::Msn first_msn, wire::Csn first_csn);

  absl::Status PostReceive(const LocalBuffer& buffer, const ReceiveOptions& options) {
    return receives_.Post(buffer, options);
  }
  absl::Status error() const { return receives_.error(); }

  Verdict Deliver(const wire::DataPacket& packet);

  wire::Msn cdmsn() const { return oldest_ - 1; }
  wire::Csn posted_csn() const { return receives_.newest(); }
  // True once, when a receive is posted that a refused message was waiting for (§4.10.1).
  bool TakeRnrCancel();

  void Abort(const Failure& failure) { receives_.Stop(failure); }

 private:
  enum class Kind : uint8_t { kUnseen, kSend, kWrite, kWriteImmediate };

  struct Message {
    uint32_t placed = 0;
    uint32_t reach = 0;    // One past the highest POSN placed.
    uint32_t packets = 0;  // 0 until known.
    uint32_t bytes = 0;
    std::optional<uint32_t> immediate = {};
    wire::Csn csn = {};
    Kind kind = Kind::kUnseen;

    bool whole() const { return packets > 0 && placed == packets; }
  };

  struct Fault {
    wire::Msn msn;
    Verdict verdict;
    Failure failure;
    bool fails_receive;  // As opposed to flushing it.
  };

  static std::optional<Kind> KindOf(wire::Opcode opcode);
  Verdict PlaceWrite(const wire::DataPacket& packet, Message& message);
  Verdict PlaceSend(const wire::DataPacket& packet, PostedBuffer& buffer, Message& message);
  Verdict Count(const wire::DataPacket& packet, Message& message);
  Verdict Reject(Fault fault);
  Verdict RejectAsMalformed(wire::Msn msn, std::string_view what);
  void CompleteWhole();

  const QueueContext& context_;
  ReceiveQueue receives_;
  Ring<Message> messages_;  // From oldest_ on.
  wire::Msn oldest_;
  std::optional<wire::Csn> awaited_;  // The lowest CSN refused since the last RNR-Cancel.
  std::optional<Fault> fault_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_RESPONDER_H_
