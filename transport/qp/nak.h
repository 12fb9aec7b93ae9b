#ifndef METAROCE_TRANSPORT_QP_NAK_H_
#define METAROCE_TRANSPORT_QP_NAK_H_

#include <cstdint>

#include "metaroce/counters.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// The NAK of one packet, which needs no state but the packet's own (Table 8.5).
inline wire::AckPacket NakOf(const wire::DataPacket& packet, wire::AckStatus status) {
  return {.base = {wire::Opcode::kAck, packet.base.flow, packet.base.source_qp,
                   packet.base.destination_qp},
          .tag = packet.meth.tag,
          .cumulative_fsn = packet.meth.fsn,
          .max_fsn = packet.meth.fsn,
          .status = status,
          .cdmsn = packet.meth.msn,
          .echo = packet.meth.timestamp};
}

// The two counters of one kind of NAK.
struct NakCounters {
  uint64_t& sent;
  uint64_t& received;
};

// A code that we do not know counts as an operational error.
inline NakCounters CountersOf(wire::AckStatus status, Counters& counters) {
  switch (status) {
    case wire::AckStatus::kHrnr:
      return {counters.hrnr_sent, counters.hrnr_received};
    case wire::AckStatus::kFlowUnsupported:
      return {counters.flow_naks_sent, counters.flow_naks_received};
    case wire::AckStatus::kInvalidRequest:
      return {counters.invalid_request_naks_sent, counters.invalid_request_naks_received};
    case wire::AckStatus::kAddressInvalid:
      return {counters.access_naks_sent, counters.access_naks_received};
    default:
      return {counters.operation_naks_sent, counters.operation_naks_received};
  }
}

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_NAK_H_
