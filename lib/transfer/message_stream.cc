#include "lib/transfer/message_stream.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace metaroce::transfer::internal {
namespace {

constexpr size_t kSlotBytes = kMaxInlineBytes;
// A send completes before the peer has replaced its receive, so there are fewer of them.
constexpr size_t kMaxSends = MessageStream::kReceives / 2;

}  // namespace

absl::StatusOr<MessageStream> MessageStream::Create(ProtectionDomain& domain, Tag& tag, uint64_t id,
                                                    size_t max_bytes) {
  auto slots = std::make_unique_for_overwrite<char[]>(kReceives * kSlotBytes);
  METAROCE_ASSIGN_OR_RETURN(MemoryRegion region,
                            domain.RegisterUnwatched(slots.get(), kReceives * kSlotBytes));
  return MessageStream(tag, id, max_bytes, std::move(slots), std::move(region));
}

MessageStream::MessageStream(Tag& tag, uint64_t id, size_t max_bytes, std::unique_ptr<char[]> slots,
                             MemoryRegion region)
    : tag_(&tag),
      id_(id),
      max_bytes_(max_bytes),
      slots_(std::move(slots)),
      region_(std::move(region)) {}

void MessageStream::Send(std::string message) {
  unsent_.push_back(std::move(message));
  PostSends();
}

// No post here can fail: the queues have room, and one that has stopped flushes what it is given.
void MessageStream::PostSends() {
  while (!unsent_.empty() && in_flight_.size() < kMaxSends) {
    std::string& message = unsent_.front();
    const size_t size = std::min(kSlotBytes, message.size() - posted_of_first_);
    const LocalBuffer part = {reinterpret_cast<std::byte*>(message.data()) + posted_of_first_,
                              size};
    posted_of_first_ += size;
    const bool last = posted_of_first_ == message.size();
    tag_->Send(part, {.id = id_, .immediate = last ? 1 : 0, .inline_data = true}).IgnoreError();
    in_flight_.push_back(last);
    if (last) {
      unsent_.pop_front();
      posted_of_first_ = 0;
    }
  }
}

void MessageStream::PostReceives() {
  for (; receives_posted_ - receives_done_ < kReceives; ++receives_posted_) {
    const size_t offset = receives_posted_ % kReceives * kSlotBytes;
    tag_->Receive(region_.Slice(offset, kSlotBytes), {.id = id_}).IgnoreError();
  }
}

absl::StatusOr<std::optional<std::string>> MessageStream::Handle(const Completion& completion) {
  if (!completion.ok()) return completion.cause;
  if (completion.operation == Operation::kSend) {
    if (in_flight_.front()) ++acknowledged_;
    in_flight_.pop_front();
    PostSends();
    return std::nullopt;
  }
  if (completion.operation != Operation::kReceive ||
      partial_.size() + completion.bytes > max_bytes_) {
    return absl::InvalidArgumentError("it sent what is not a message");
  }
  partial_.append(&slots_[receives_done_++ % kReceives * kSlotBytes], completion.bytes);
  if (completion.immediate != 1U) return std::nullopt;
  ++received_;
  return std::exchange(partial_, {});
}

}  // namespace metaroce::transfer::internal
