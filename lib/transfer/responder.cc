#include "lib/transfer/responder.h"

#include <utility>

#include "base/status.h"

namespace metaroce::transfer::internal {

void Responder::Handle(const Lookup& lookup) {
  unanswered_.push_back(lookup.name);
  AnswerLookups();
}

void Responder::AnswerLookups() {
  for (; !unanswered_.empty(); unanswered_.pop_front()) {
    const absl::StatusOr<Found> found = exposures_.Find(unanswered_.front(), device_);
    if (found.ok()) {
      described_.insert(unanswered_.front());
      control_.Send(*found);
    } else if (exposures_.starting()) {
      return;
    } else {
      control_.Send(Missing{std::string(found.status().message())});
    }
  }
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
