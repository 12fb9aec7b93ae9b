#include "lib/transfer/responder.h"

#include <utility>

#include "base/status.h"

namespace metaroce::transfer::internal {

void Responder::Handle(const Lookup& lookup) {
  const absl::StatusOr<Found> found = exposures_.Find(lookup.name, device_);
  if (!found.ok()) return control_.Send(Missing{std::string(found.status().message())});
  described_.insert(lookup.name);
  control_.Send(*found);
}

absl::Status Responder::Handle(const OpenQp& open) {
  if (open.index >= kMaxShards) return absl::InvalidArgumentError("it asked for too many QPs");
  qps_.erase(open.index);
  METAROCE_ASSIGN_OR_RETURN(
      QueuePair qp,
      device_.CreateQueuePair(first_shard_ + open.index, {.send_depth = 1, .receive_depth = 1}));
  METAROCE_RETURN_IF_ERROR(qp.Connect(open.address));
  control_.Send(QpOpened{open.index, qp.address()});
  qps_.emplace(open.index, std::move(qp));
  return absl::OkStatus();
}

void Responder::OnGone(std::string_view name, bool replaced) {
  const auto found = described_.find(name);
  if (found == described_.end()) return;
  control_.Send(Forget{std::move(described_.extract(found).value()), replaced});
}

}  // namespace metaroce::transfer::internal
