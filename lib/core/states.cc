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

absl::Status CheckTagDepth(const char* name, uint32_t depth) {
  if (depth >= 1 && depth <= kMaxDepth) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("%s is %d; it must be from 1 to %d", name, depth, kMaxDepth));
}

// The ring calls it with a shard's lock, and so could do so on two threads at once.
CompletionQueueOptions OneCallbackAtATime(CompletionQueueOptions options, Events& events) {
  if (options.on_notification) {
    options.on_notification = [&events, callback = std::move(options.on_notification)] {
      events.Call(callback);
    };
  }
  return options;
}

}  // namespace

CompletionQueueState::CompletionQueueState(std::shared_ptr<DeviceState> owner,
                                           const CompletionQueueOptions& options)
    : DeviceObject(std::move(owner)), ring(OneCallbackAtATime(options, device->events()), [this] {
        if (sleepers > 0) ready.notify_all();
        fd.SetReadable(true);
      }) {
  polls_on = options.polls_on;
  if (options.timestamps) ring.StampWith([this] { return device->Now(); });
  if (!options.shard) return;
  const std::lock_guard hold(device->shards().lock());
  place.AddUser(device->shards().Numbered(*options.shard), ring.mutex());
}

absl::Status CompletionQueueState::CheckCapacity(uint32_t capacity, size_t waiting) {
  const size_t least = std::max<size_t>(waiting, 1);
  if (capacity >= least && capacity <= 1U << 30) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("a completion queue's capacity must be from %d to 2^30", least));
}

absl::StatusOr<TagQueues> TagQueues::From(const DeviceState& device, CompletionQueue& cq,
                                          const QueuePairOptions& options) {
  METAROCE_RETURN_IF_ERROR(CheckTagDepth("send_depth", options.send_depth));
  METAROCE_RETURN_IF_ERROR(CheckTagDepth("receive_depth", options.receive_depth));
  TagQueues queues = {
      cq.state_.shared(),
      (options.receive_cq != nullptr ? *options.receive_cq : cq).state_.shared(),
      options.shared_receives != nullptr ? options.shared_receives->state_.shared() : nullptr};
  if (queues.send_cq->device.get() != &device || queues.receive_cq->device.get() != &device) {
    return absl::InvalidArgumentError(
        "a queue pair's completion queues must come from the same device as its domain");
  }
  const SharedReceiveQueueState* shared = queues.shared_receives.get();
  if (shared != nullptr && shared->device.get() != &device) {
    return absl::InvalidArgumentError(
        "a shared receive queue must come from the same device as its queue pair");
  }
  return queues;
}

Shard& TagQueues::Place(std::optional<uint32_t> number) const {
  const std::lock_guard hold(send_cq->device->shards().lock());
  Shard& shard = ChooseShard(number);
  AddUser(shard);
  return shard;
}

// A number that is none of the device's is left for the engine to refuse.
Shard& TagQueues::ChooseShard(std::optional<uint32_t> number) const {
  Shards& shards = send_cq->device->shards();
  for (Shard* const shard :
       {number ? shards.WithInstance(transport::QueuePairTable::InstanceOf(*number)) : nullptr,
        send_cq->place.shard(), receive_cq->place.shard(),
        shared_receives != nullptr ? shared_receives->place.shard() : nullptr}) {
    if (shard != nullptr) return *shard;
  }
  return send_cq->device->spreads_queues() ? shards.LeastUsed() : shards.first();
}

void TagQueues::AddUser(Shard& user) const {
  send_cq->place.AddUser(user, send_cq->ring.mutex());
  receive_cq->place.AddUser(user, receive_cq->ring.mutex());
  if (shared_receives != nullptr) {
    shared_receives->place.AddUser(user, shared_receives->receives.mutex());
  }
}

transport::TagOptions TagQueues::ForEngine(const QueuePairOptions& options) const {
  return {.send_completions = &send_cq->ring,
          .receive_completions = &receive_cq->ring,
          .send_depth = options.send_depth,
          .unordered_requests = options.unordered_requests,
          .receives = {options.receive_depth, options.unordered_receives,
                       shared_receives != nullptr ? &shared_receives->receives : nullptr,
                       options.best_effort},
          .first_sent = options.first_sent,
          .first_received = options.first_received,
          .fails_whole = options.fails_whole,
          .slots_until_polled = options.slots_until_polled,
          .max_send_bytes = options.max_send_bytes};
}

QueuePairState::~QueuePairState() {
  if (slot == nullptr) return;
  const std::lock_guard hold(shard.lock());
  shard.engine().Close(shard.driver().Now(), *slot);
  shard.FinishCall(true);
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
                                                  uint8_t number, TagQueues queues,
                                                  const QueuePairOptions& options) {
  auto tag = MakeState<TagState>(*qp, number, std::move(queues));
  const transport::TagOptions settings = tag->queues.ForEngine(options);
  const std::lock_guard hold(qp->shard.lock());
  METAROCE_RETURN_IF_ERROR(qp->shard.engine().Change(
      *qp->slot,
      [&](transport::Connection& connection) { return connection.AddTag(number, settings); }));
  qp->tags[number] = settings;
  tag->qp = qp;
  return Handle(std::move(tag));
}

void TagState::SendWhatWasPosted() {
  for (;; std::this_thread::sleep_for(std::chrono::microseconds(20))) {
    const std::lock_guard hold(shard.lock());
    if (!device->has_real_clock()) return;
    if (!connection().AboutToSend()) {
      Change([](transport::Connection& connection) {
        connection.WaivePacing();
        return absl::OkStatus();
      }).IgnoreError();
      return shard.FinishCall(true);
    }
    shard.driver().Step();
  }
}

TagState::~TagState() {
  if (qp == nullptr) return;
  SendWhatWasPosted();
  const std::lock_guard hold(shard.lock());
  qp->tags.erase(number);
  Change([&](transport::Connection& connection) {
    if (qp->tags.empty()) connection.BeginGrace(shard.driver().Now());
    connection.CloseTag(number);
    return absl::OkStatus();
  }).IgnoreError();
  shard.FinishCall(true);
}

}  // namespace metaroce::internal
