#ifndef METAROCE_BASE_PACKET_ID_H_
#define METAROCE_BASE_PACKET_ID_H_

#include <cstdint>

namespace metaroce {

// Names one packet of one message. The message layer makes it, and a flow keeps it beside the FSN
// and hands it back, so that neither has to know the other (§4.4.1).
struct PacketId {
  uint32_t request = 0;  // Counts the requests of its queue, and wraps.
  uint32_t index = 0;    // Counts the packets of its request.
  uint8_t tag = 0;
  bool response = false;  // Which of the tag's two outbound queues it is from.

  PacketId After(uint32_t packets) const { return {request, index + packets, tag, response}; }

  PacketId InLaterRequest(uint32_t requests) const {
    return {request + requests, index, tag, response};
  }

  friend bool operator==(const PacketId&, const PacketId&) = default;
};

}  // namespace metaroce

#endif  // METAROCE_BASE_PACKET_ID_H_
