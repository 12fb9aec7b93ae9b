#include "transport/message/request.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "base/status.h"

namespace metaroce::transport {
namespace {

using wire::Opcode;

// One request's messages must fit the message window together.
constexpr uint64_t kMaxRequestPackets = uint64_t{kMessageWindow} / 2 * wire::kMaxMessagePackets;

Opcode SendOpcode(bool last, bool immediate, const TransportConfig& config) {
  if (last && immediate) return Opcode::kSendImmediatePresent;
  return last && config.send_last ? Opcode::kSendLast : Opcode::kSend;
}

Opcode WriteOpcode(bool last, bool immediate) {
  if (!immediate) return Opcode::kWrite;
  return last ? Opcode::kWriteImmediatePresent : Opcode::kWriteImmediate;
}

}  // namespace

void Request::Describe(uint32_t index, const TransportConfig& config,
                       wire::DataPacket& packet) const {
  const uint64_t offset = uint64_t{index} * config.mtu;
  const bool last = index + 1 == packets;
  const uint32_t message = index / wire::kMaxMessagePackets;
  packet.meth.msn = msn + message;
  packet.meth.csn = csn;
  packet.meth.posn = index % wire::kMaxMessagePackets;
  packet.immediate = immediate.value_or(0);
  packet.payload = {local.data() + offset, std::min<uint64_t>(config.mtu, local.size() - offset)};

  if (operation == Operation::kSend) {
    packet.base.opcode = SendOpcode(last, immediate.has_value(), config);
    return;
  }
  const uint64_t message_bytes = uint64_t{wire::kMaxMessagePackets} * config.mtu;
  const uint64_t start = message * message_bytes;
  packet.base.opcode = WriteOpcode(last, PacketTakesReceive(index));
  packet.reth = {remote_address + start, remote_key,
                 static_cast<uint32_t>(std::min(message_bytes, local.size() - start))};
}

absl::StatusOr<uint32_t> CountPackets(const WorkRequest& request, const QueueContext& context) {
  METAROCE_RETURN_IF_ERROR(
      context.regions.CheckLocal(context.domain, request.local, Access::kLocalRead));
  const uint64_t size = request.local.size;
  const uint32_t mtu = context.config.mtu;
  const bool send = request.operation == Operation::kSend;
  if (!send && size > request.remote.size) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "a write of %d bytes does not fit its remote buffer of %d", size, request.remote.size));
  }
  const uint64_t limit = (send ? wire::kMaxMessagePackets : kMaxRequestPackets) * mtu;
  if (size > limit) {
    return absl::InvalidArgumentError(
        absl::StrFormat("a %s of %d bytes is over the limit of %d at MTU %d; split it",
                        send ? "send" : "write", size, limit, mtu));
  }
  if (size == 0) return send || request.options.immediate ? 1 : 0;
  return static_cast<uint32_t>((size + mtu - 1) / mtu);
}

}  // namespace metaroce::transport
