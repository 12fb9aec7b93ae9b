// Finds what may be MetaRoCE beneath the outer headers of a captured frame.

#ifndef METAROCE_TOOLS_CHECK_FRAME_H_
#define METAROCE_TOOLS_CHECK_FRAME_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "metaroce/time.h"
#include "transport/wire/codec.h"

namespace metaroce::check {

using Bytes = std::span<const std::byte>;
// An IPv6, IPv4 or MAC address, filled up with zeros.
using HostAddress = std::array<std::byte, 16>;

enum class Link : uint8_t { kEthernet, kCooked, kCooked2, kRawIp, kLoopback, kOther };

struct Frame {
  Link link = Link::kEthernet;
  Time time = {};
  Bytes bytes = {};
  // What the snap length cut off its end.
  size_t missing_bytes = 0;
};

struct Payload {
  // One PDU, or under UDP perhaps a batch of them, or anything else.
  Bytes bytes = {};
  wire::Framing framing = {};
  HostAddress source = {};
  // Zero where a cooked frame leaves it out.
  HostAddress destination = {};
  std::optional<uint16_t> udp_port = {};
  std::optional<uint8_t> hop_limit = {};  // Under IPv6.
  // Whether `bytes` is only the start, because of the snap length or of IP fragmentation.
  bool truncated = false;
  bool fragment = false;
  bool bad_checksum = false;
};

// Nothing unless the frame holds UDP, or one of the two encapsulations without IP.
std::optional<Payload> FindPayload(const Frame& frame);

}  // namespace metaroce::check

#endif  // METAROCE_TOOLS_CHECK_FRAME_H_
