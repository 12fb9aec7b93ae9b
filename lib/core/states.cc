#include "lib/core/states.h"

#include <chrono>
#include <thread>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "lib/config/profiles.h"
#include "metaroce/settings.h"

namespace metaroce::internal {
namespace {

// Half of the 16-bit CSN space, beyond which two receives could not be told apart.
constexpr uint32_t kMaxDepth = 1U << 15;

absl::Status CheckDepth(const char* name, uint32_t depth) {
  if (depth >= 1 && depth <= kMaxDepth) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("%s is %d; it must be from 1 to %d", name, depth, kMaxDepth));
}

absl::Status CheckQueues(const TagState& tag, uint32_t domain) {
  if (tag.send_cq->device != tag.device || tag.receive_cq->device != tag.device) {
    return absl::InvalidArgumentError(
        "a queue pair's completion queues must come from the same device as its domain");
  }
  const SharedReceiveQueueState* shared = tag.shared_receives.get();
  if (shared != nullptr && (shared->device != tag.device || shared->domain != domain)) {
    return absl::InvalidArgumentError(
        "a shared receive queue must be of the queue pair's own protection domain");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CompletionQueueState::CheckCapacity(uint32_t capacity, size_t waiting) {
  const size_t least = std::max<size_t>(waiting, 1);
  if (capacity >= least && capacity <= 1U << 30) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("a completion queue's capacity must be from %d to 2^30", least));
}

QueuePairState::~QueuePairState() {
  if (slot == nullptr) return;
  const std::lock_guard hold(device->lock());
  device->engine().Close(device->driver().Now(), *slot);
  device->FinishCall(true);
}

absl::StatusOr<TransportConfig> QueuePairState::Settings(const Choices& with) const {
  TransportConfig own = options.config;
  if (with.dscp) {
    if (own.ack_dscp == own.data_dscp) own.ack_dscp = *with.dscp;
    own.data_dscp = *with.dscp;
  }
  METAROCE_ASSIGN_OR_RETURN(
      TransportConfig config,
      WithProfile(device->config(), named_profile.value_or(with.matched_profile), own));
  const Adjustment& adjustment = with.adjustment;
  config.ack_timeout = adjustment.ack_timeout.value_or(config.ack_timeout);
  config.retry_count = adjustment.retry_count.value_or(config.retry_count);
  config.brnr_timeout = adjustment.brnr_timeout.value_or(config.brnr_timeout);
  config.brnr_backoff = adjustment.brnr_backoff.value_or(config.brnr_backoff);
  config.max_reads = adjustment.max_reads.value_or(config.max_reads);
  if (config != options.config) METAROCE_RETURN_IF_ERROR(Validate(config));
  return config;
}

absl::StatusOr<Handle<TagState>> TagState::Create(const std::shared_ptr<QueuePairState>& qp,
                                                  uint8_t number, CompletionQueue& cq,
                                                  const QueuePairOptions& options) {
  METAROCE_RETURN_IF_ERROR(qp->device->CheckUsable());
  METAROCE_RETURN_IF_ERROR(CheckDepth("send_depth", options.send_depth));
  METAROCE_RETURN_IF_ERROR(CheckDepth("receive_depth", options.receive_depth));
  auto tag = MakeState<TagState>(qp->device);
  tag->number = number;
  tag->send_cq = cq.state_.shared();
  tag->receive_cq = (options.receive_cq != nullptr ? *options.receive_cq : cq).state_.shared();
  if (options.shared_receives != nullptr)
    tag->shared_receives = options.shared_receives->state_.shared();
  METAROCE_RETURN_IF_ERROR(CheckQueues(*tag, qp->options.domain));

  const transport::TagOptions settings = {
      .send_completions = &tag->send_cq->ring,
      .receive_completions = &tag->receive_cq->ring,
      .send_depth = options.send_depth,
      .unordered_requests = options.unordered_requests,
      .receives = {options.receive_depth, options.unordered_receives,
                   tag->shared_receives != nullptr ? &tag->shared_receives->receives : nullptr},
      .first_sent = options.first_sent,
      .first_received = options.first_received,
      .fails_whole = options.fails_whole,
      .slots_until_polled = options.slots_until_polled,
      .max_send_bytes = options.max_send_bytes};
  const std::lock_guard hold(qp->device->lock());
  METAROCE_RETURN_IF_ERROR(qp->device->engine().Change(
      *qp->slot,
      [&](transport::Connection& connection) { return connection.AddTag(number, settings); }));
  qp->tags[number] = settings;
  tag->qp = qp;
  return Handle(std::move(tag));
}

void TagState::SendWhatWasPosted() const {
  for (;; std::this_thread::sleep_for(std::chrono::microseconds(20))) {
    const std::lock_guard hold(device->lock());
    if (!device->driver().has_real_clock()) return;
    if (!connection().AboutToSend()) return device->FinishCall(true);
    device->driver().Step();
  }
}

TagState::~TagState() {
  if (qp == nullptr) return;
  SendWhatWasPosted();
  const std::lock_guard hold(device->lock());
  qp->tags.erase(number);
  Change([&](transport::Connection& connection) {
    if (qp->tags.empty()) connection.BeginGrace(device->driver().Now());
    connection.CloseTag(number);
    return absl::OkStatus();
  }).IgnoreError();
  device->FinishCall(true);
}

}  // namespace metaroce::internal
