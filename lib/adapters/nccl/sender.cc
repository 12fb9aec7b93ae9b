#include "lib/adapters/nccl/sender.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace metaroce::nccl {

absl::StatusOr<std::unique_ptr<Sender>> Sender::Make(Parts parts) {
  auto sender = std::make_unique<Sender>(std::move(parts));
  METAROCE_ASSIGN_OR_RETURN(sender->inbox_region_, sender->domain().Register(sender->inbox_));
  for (size_t slot = 0; slot < kMaxReceives; ++slot) {
    METAROCE_RETURN_IF_ERROR(sender->AwaitOffer(slot));
  }
  return sender;
}

absl::StatusOr<MemoryRegion> Sender::Register(void* data, size_t size) {
  return domain().Register(data, size, Access::kLocalRead);
}

absl::Status Sender::AwaitOffer(size_t slot) {
  return qp().Receive(inbox_region_->Slice(slot * sizeof(OfferBytes), sizeof(OfferBytes)),
                      {.id = slot});
}

absl::Status Sender::Complete(const Completion& completion) {
  if (completion.operation == Operation::kWrite) {
    request(completion.id).waiting = 0;
    return absl::OkStatus();
  }
  if (completion.operation != Operation::kReceive || completion.bytes == 0 ||
      completion.bytes % Target::kWireBytes != 0 || offers_.size() == kMaxReceives) {
    return absl::AbortedError("the peer sent something other than the offer of a receive");
  }
  BigEndianReader in(inbox_[completion.id].data());
  for (Target& target : offers_.emplace_back(completion.bytes / Target::kWireBytes)) {
    target = Target::Get(in);
  }
  return AwaitOffer(completion.id);
}

absl::StatusOr<Request*> Sender::Send(void* data, size_t size, int tag,
                                      const MemoryRegion* region) {
  METAROCE_ASSIGN_OR_RETURN(const LocalBuffer from, Locate(data, size, region));
  METAROCE_RETURN_IF_ERROR(Poll());
  if (offers_.empty() || Spare() == nullptr) return nullptr;
  std::vector<Target>& offer = offers_.front();
  const auto target = std::find_if(offer.begin(), offer.end(),
                                   [tag](const Target& each) { return each.tag == tag; });
  if (target == offer.end()) return nullptr;
  if (size > target->buffer.size) {
    return absl::OutOfRangeError(
        absl::StrCat("a send of ", size, " bytes met a receive of ", target->buffer.size,
                     "; every rank must make the same calls, with the same NCCL_* settings"));
  }

  const Notice notice = {target->place, static_cast<uint32_t>(size)};
  NoteMessageSize(size);
  METAROCE_RETURN_IF_ERROR(
      qp().Write(from, target->buffer,
                 {.id = NumberOf(*Spare()), .immediate = notice.immediate(), .more = in_bulk()}));
  if (in_bulk()) HandOver();
  offer.erase(target);
  if (offer.empty()) offers_.pop_front();
  Request* request = Claim(1);
  request->sizes[0] = static_cast<int>(size);
  return request;
}

}  // namespace metaroce::nccl
