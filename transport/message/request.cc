#include "transport/message/request.h"

#include "absl/strings/str_format.h"
#include "transport/message/parts.h"
#include "transport/message/work_checks.h"

namespace metaroce::transport {
namespace {

using wire::Opcode;

Opcode SendOpcode(bool last, const RequestOptions& options, bool send_last) {
  if (!last) return Opcode::kSend;
  if (options.immediate) return Opcode::kSendImmediatePresent;
  if (options.invalidate_key) return Opcode::kSendInvalidate;
  return send_last ? Opcode::kSendLast : Opcode::kSend;
}

Opcode WriteOpcode(bool last, bool immediate) {
  if (!immediate) return Opcode::kWrite;
  return last ? Opcode::kWriteImmediatePresent : Opcode::kWriteImmediate;
}

}  // namespace

void Request::Assign(const WorkRequest& work, const QueueContext& context, wire::Msn first_msn,
                     wire::Csn its_csn) {
  operation = work.operation;
  options = work.options;
  const RegionTable& regions = context.engine.regions;
  options.inline_data ? local.Copy(work.local.list(), regions)
                      : local.Refer(work.local.list(), regions, context.domain);
  remote = work.remote;
  swap_or_add = work.swap_or_add;
  compare = work.compare;
  csn = its_csn;
  completed = must_fail = false;
  Cut(context, first_msn);
}

std::optional<Failure> Request::CheckLength(const QueueContext& context) const {
  return CheckLimit(operation, local.size(), context);
}

std::optional<Failure> Request::CheckPeer(const QueueContext& context) const {
  if (messages <= 1 || !TakesReceive() || context.peer_has_extensions) return std::nullopt;
  return Failure(
      CompletionStatus::kLocalLengthError,
      absl::StrFormat("%s of %d bytes takes a receive, and %s, which is not this release of "
                      "metaroce, can receive at most %d at MTU %d; split it",
                      NameOf(operation), local.size(), context.peer, context.max_message_bytes(),
                      context.config.mtu));
}

uint64_t Request::OffsetOf(uint32_t message, const QueueContext& context) const {
  const uint64_t full = context.max_message_bytes();
  const uint64_t before = message == 0 ? 0 : BytesOf(0, context) + (message - 1) * full;
  if (operation != Operation::kSend) return before;
  return message + 1 == messages ? 0 : full + before;
}

void Request::Cut(const QueueContext& context, wire::Msn first_msn) {
  msn = first_msn;

  if (local.size() - 1 < context.config.mtu) {  // The commonest case of what follows.
    messages = packets = first_packets = 1;
    unanswered = HasResponse() ? 1 : 0;
    awaited = 1 + unanswered;
    return;
  }
  const bool nothing = local.size() == 0 && !options.immediate &&
                       (operation == Operation::kWrite || ChangesWindow());
  packets = nothing ? 0 : context.PacketsFor(local.size());
  messages = (packets + wire::kMaxMessagePackets - 1) / wire::kMaxMessagePackets;
  if (HasResponse()) packets = messages;
  first_packets = messages <= 1   ? packets
                  : HasResponse() ? 1
                                  : context.PacketsFor(BytesOf(0, context));
  unanswered = HasResponse() ? packets : 0;
  awaited = packets + unanswered;
}

bool Request::Describe(uint32_t index, QueueContext& context, wire::DataPacket& packet) const {
  const uint32_t message = MessageOf(index);
  packet.meth.msn = msn + message;
  packet.immediate = options.immediate.value_or(0);
  const uint64_t start = messages == 1 ? 0 : OffsetOf(message, context);
  packet.reth = {remote.address + start, remote.key,
                 static_cast<uint32_t>(BytesOf(message, context))};
  const PartMark mark = {static_cast<uint16_t>(messages - 1 - message),
                         operation == Operation::kSend};
  packet.meth.csn = PacketTakesReceive(index) ? csn : mark.ToCsn();

  if (HasResponse()) {
    packet.meth.posn = 0;
    packet.payload = {};
    packet.atomic = {remote.address, remote.key, swap_or_add, compare};
    if (operation == Operation::kRead) {
      packet.base.opcode =
          PacketTakesReceive(index) ? Opcode::kReadRequestImmediatePresent : Opcode::kReadRequest;
    } else {
      packet.base.opcode =
          operation == Operation::kFetchAdd ? Opcode::kFetchAdd : Opcode::kCompareSwap;
    }
  } else {
    const uint32_t mtu = context.config.mtu;
    const bool last = index + 1 == packets;
    packet.meth.posn = message == 0 ? index : index - EndOf(message - 1);
    const uint64_t offset = uint64_t{packet.meth.posn} * mtu;
    const size_t size = std::min<uint64_t>(mtu, packet.reth.length - offset);
    if (!local.Gather(start + offset, size, context.engine.scratch, packet)) return false;
    packet.invalidate_key = options.invalidate_key.value_or(0);
    if (operation != Operation::kSend) {
      packet.base.opcode = WriteOpcode(last, PacketTakesReceive(index));
    } else if (mark.following == 0) {
      packet.base.opcode = SendOpcode(last, options, context.config.send_last || messages > 1);
    } else {
      packet.base.opcode = Opcode::kWrite;
      packet.reth.address = PlaceInReceive{csn, start}.ToAddress();
    }
  }
  packet.long_padding = options.solicited && packet.meth.posn == 0 && PacketTakesReceive(index) &&
                        context.marks_solicited && context.CanSaySolicited(packet);
  return true;
}

std::optional<Refusal> Request::PlaceResponse(const wire::DataPacket& packet, uint32_t message,
                                              const QueueContext& context,
                                              const Placement& placement) {
  if (!must_fail && !local.StillRegistered(context, Access::kLocalWrite)) {
    return Refusal{PacketOutcome::kOperationalError, RegionGone()};
  }
  const auto place = [&](uint64_t offset,
                         std::span<const std::byte> bytes) -> std::optional<Refusal> {
    if (must_fail || local.Scatter(offset, bytes, placement)) return std::nullopt;
    return Refusal{PacketOutcome::kOperationalError, MemoryGone()};
  };
  if (is_atomic()) return place(0, std::as_bytes(std::span(&packet.original_data, 1)));
  const uint64_t length = BytesOf(message, context);
  const uint64_t offset = uint64_t{packet.meth.posn} * context.config.mtu;
  const size_t size = std::min<uint64_t>(context.config.mtu, length - offset);
  if (packet.meth.posn < context.PacketsFor(length) && context.DataBytes(packet, size) == size) {
    return place(OffsetOf(message, context) + offset, packet.payload.first(size));
  }
  // See ResponseQueue::Describe().
  if (packet.payload.empty()) {
    return Refusal{PacketOutcome::kAccessError,
                   {CompletionStatus::kRemoteAccessError,
                    absl::StrFormat("%s destroyed, invalidated or unmapped the region during %s",
                                    context.peer, Summary())}};
  }
  return Refusal{PacketOutcome::kInvalidRequest,
                 {CompletionStatus::kRemoteInvalidRequest,
                  absl::StrFormat("%s answered %s with packets that do not fit our MTU of %d",
                                  context.peer, Summary(), context.config.mtu)}};
}

Failure Request::NakFailure(wire::AckStatus status, const QueueContext& context) const {
  const auto refused = [&](const std::string& why) {
    return absl::StrFormat("%s refused %s: %s", context.peer, Summary(), why);
  };
  switch (status) {
    case wire::AckStatus::kAddressInvalid:
      return {CompletionStatus::kRemoteAccessError,
              refused("no region has that key, holds that range and allows that access")};
    case wire::AckStatus::kInvalidRequest:
      return {CompletionStatus::kRemoteInvalidRequest,
              refused(absl::StrFormat("%s, or its MTU is not our %d",
                                      operation == Operation::kSend
                                          ? "it is longer than the receive"
                                          : "it does not support or allow the request",
                                      context.config.mtu))};
    default:  // §8.5.6 has a code that we do not know fail the request too.
      return {CompletionStatus::kRemoteOperationError,
              refused("its queue has failed or been destroyed")};
  }
}

Failure Request::RegionGone() const {
  return {CompletionStatus::kLocalProtectionError,
          absl::StrFormat("the local region of %s was destroyed too early", Summary())};
}

Failure Request::MemoryGone() const {
  return {CompletionStatus::kLocalProtectionError,
          absl::StrFormat("the local memory of %s %s", Summary(), kMemoryIsGone)};
}

std::string Request::Summary() const {
  if (ChangesWindow()) return absl::StrFormat("%s with key %#x", NameOf(operation), remote.key);
  std::string text = absl::StrFormat("%s of %d bytes", NameOf(operation), local.size());
  if (operation != Operation::kSend) {
    absl::StrAppendFormat(&text, " at %#x with key %#x", remote.address, remote.key);
  } else if (options.invalidate_key) {
    absl::StrAppendFormat(&text, " that invalidates key %#x", *options.invalidate_key);
  }
  return text;
}

}  // namespace metaroce::transport
