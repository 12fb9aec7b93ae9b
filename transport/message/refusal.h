#ifndef METAROCE_TRANSPORT_MESSAGE_REFUSAL_H_
#define METAROCE_TRANSPORT_MESSAGE_REFUSAL_H_

#include <cstdint>

#include "transport/message/failure.h"
#include "transport/message/packet_outcome.h"
#include "transport/message/queue_context.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// Why a packet from the peer is refused.
struct Refusal {
  // If this is false, the peer will send the packet again.
  bool fails_message() const { return outcome >= PacketOutcome::kInvalidRequest; }

  PacketOutcome outcome;
  Failure failure;
  bool fails_receive = false;  // Whether its receive completes with `failure`, or is only flushed.
};

// A refusal that fails nothing.
Refusal NotNow(PacketOutcome outcome);
// For a packet that no correct peer sends.
Refusal Malformed(const QueueContext& context, const char* what);
Refusal NotEnabled(const QueueContext& context, Access access);
Refusal NoAccess(const QueueContext& context, const char* verb, const wire::Reth& target,
                 uint64_t length);
Refusal MemoryGone(const QueueContext& context, const char* verb, const wire::Reth& target);

// These fail the receive.
Refusal ReceiveTooShort(const QueueContext& context, uint64_t at_least, uint64_t receive);
Refusal ReceiveRegionGone();
Refusal ReceiveMemoryGone();
Refusal MayNotInvalidate(const QueueContext& context, uint32_t key);

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_REFUSAL_H_
