#include "lib/adapters/nccl/receiver.h"

#include <algorithm>

#include "base/status.h"

namespace metaroce::nccl {

absl::StatusOr<std::unique_ptr<Receiver>> Receiver::Make(Parts parts) {
  for (size_t i = 0; i < kMaxSends; ++i) METAROCE_RETURN_IF_ERROR(parts.qp.Receive({}));
  return std::make_unique<Receiver>(std::move(parts));
}

absl::StatusOr<MemoryRegion> Receiver::Register(void* data, size_t size) {
  return domain().Register(data, size, Access::kLocalWrite | Access::kRemoteWrite);
}

absl::StatusOr<RemoteBuffer> Receiver::WriteTarget(const LocalBuffer& buffer, size_t place) {
  if (bounce_buffers_.empty() || buffer.size == 0) {
    return RemoteBuffer{reinterpret_cast<uintptr_t>(buffer.data), buffer.size, buffer.key};
  }
  BounceBuffer& bounce = bounce_buffers_[place];
  if (!bounce.region || bounce.bytes.size() < buffer.size) {
    bounce.region.reset();
    bounce.bytes.resize(buffer.size);
    METAROCE_ASSIGN_OR_RETURN(bounce.region, Register(bounce.bytes.data(), buffer.size));
  }
  bounce.destination = buffer.data;
  return bounce.region->remote().Slice(0, buffer.size);
}

absl::StatusOr<Request*> Receiver::Receive(std::span<const Buffer> buffers) {
  Request* const request = Spare();
  if (request == nullptr || qp().send_room() == 0) {
    METAROCE_RETURN_IF_ERROR(Poll());
    return nullptr;
  }
  OfferBytes offer;
  BigEndianWriter out(offer.data());
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Buffer& buffer = buffers[i];
    const size_t size = std::min(buffer.size, kMaxBytes);
    const auto place = static_cast<uint8_t>(NumberOf(*request) * kMaxGroup + i);
    METAROCE_ASSIGN_OR_RETURN(const LocalBuffer local, Locate(buffer.data, size, buffer.region));
    METAROCE_ASSIGN_OR_RETURN(const RemoteBuffer remote, WriteTarget(local, place));
    Target{remote, buffer.tag, place}.Put(out);
    request->sizes[i] = static_cast<int>(size);
  }
  METAROCE_RETURN_IF_ERROR(qp().Send(LocalBuffer{offer.data(), buffers.size() * Target::kWireBytes},
                                     {.signalled = false, .inline_data = true}));
  if (in_bulk()) HandOver();
  return Claim(buffers.size());
}

absl::Status Receiver::Complete(const Completion& completion) {
  const Notice notice = Notice::Of(completion.immediate.value_or(0), completion.bytes);
  Request& receive = request(notice.place / kMaxGroup);
  const size_t index = notice.place % kMaxGroup;
  if (completion.operation != Operation::kReceiveWrite || (receive.waiting >> index & 1) == 0 ||
      notice.size > static_cast<uint32_t>(receive.sizes[index])) {
    return absl::AbortedError("the peer sent a message that no receive asked for");
  }
  if (!bounce_buffers_.empty()) {
    const BounceBuffer& bounce = bounce_buffers_[notice.place];
    CopyInOrder(std::span(bounce.bytes).first(notice.size), bounce.destination);
  }
  NoteMessageSize(notice.size);
  receive.sizes[index] = static_cast<int>(notice.size);
  receive.waiting &= ~(1U << index);
  return qp().Receive({});
}

}  // namespace metaroce::nccl
