// A message is its number (8) in network order, and then its text.

#include "bench/perf/backup_tag.h"

#include "base/big_endian.h"
#include "base/status.h"

namespace metaroce::bench {

// NOLINTBEGIN(bugprone-unchecked-optional-access): Open() fills them all.

absl::StatusOr<std::unique_ptr<BackupTag>> BackupTag::Open(Device& device, ProtectionDomain& domain,
                                                           QueuePair& qp) {
  std::unique_ptr<BackupTag> self(new BackupTag);
  METAROCE_ASSIGN_OR_RETURN(self->region_,
                            domain.RegisterUnwatched(self->memory_.data(), self->memory_.size()));
  METAROCE_ASSIGN_OR_RETURN(self->cq_, device.CreateCompletionQueue({.shard = 0}));
  METAROCE_ASSIGN_OR_RETURN(
      self->tag_, qp.CreateTag(1, *self->cq_, {.send_depth = 1, .receive_depth = kReceives}));
  for (size_t slot = 0; slot < kReceives; ++slot) METAROCE_RETURN_IF_ERROR(self->PostReceive(slot));
  return self;
}

absl::Status BackupTag::PostReceive(size_t slot) {
  return tag_->Receive(region_->Slice(slot * kSlotBytes, kSlotBytes), {.id = slot});
}

void BackupTag::Send(uint64_t number, std::string_view text) {
  const size_t size = sizeof(number) + text.size();
  failed_ = failed_ || size > kSlotBytes;
  if (failed_) return;
  char* const slot = &memory_[kSendSlot * kSlotBytes];
  BigEndianWriter(reinterpret_cast<std::byte*>(slot)).Put<uint64_t>(number);
  text.copy(slot + sizeof(number), text.size());
  sending_ = tag_->Send(region_->Slice(kSendSlot * kSlotBytes, size), {.id = kSendSlot}).ok();
  failed_ = !sending_;
  next_number_ = number + 1;
}

std::optional<BackupTag::Numbered> BackupTag::Receive(Duration timeout) {
  const absl::StatusOr<Completion> completion = cq_->Wait(timeout);
  if (absl::IsDeadlineExceeded(completion.status())) return std::nullopt;
  if (completion.ok() && completion->ok() && completion->id == kSendSlot) {
    sending_ = false;
    return std::nullopt;
  }
  if (!completion.ok() || !completion->ok() || completion->bytes < sizeof(uint64_t)) {
    failed_ = true;
    return std::nullopt;
  }
  const char* const slot = &memory_[completion->id * kSlotBytes];
  Numbered message = {BigEndianReader(reinterpret_cast<const std::byte*>(slot)).Get<uint64_t>(),
                      {slot + sizeof(uint64_t), slot + completion->bytes}};
  // If the tag has failed, the receives before this one will say so, after any that were filled.
  PostReceive(completion->id).IgnoreError();
  return message;
}

// NOLINTEND(bugprone-unchecked-optional-access)

}  // namespace metaroce::bench
