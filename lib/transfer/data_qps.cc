#include "lib/transfer/data_qps.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace metaroce::transfer::internal {
namespace {

// For each QP. The bytes fill a path of 20 ms at the rate of one core.
constexpr uint64_t kWindowBytes = uint64_t{64} << 20;
constexpr uint32_t kWindowRequests = 1024;
// Less than this is moved before another shard would have woken.
constexpr uint64_t kBusyBytes = uint64_t{1} << 20;
constexpr size_t kBusyRequests = 256;
constexpr int kMaxUnexplained = 3;

bool IsOwnFailure(const Completion& completion) {
  return completion.status != CompletionStatus::kFlushed &&
         completion.status != CompletionStatus::kCompleteFlushed &&
         completion.status != CompletionStatus::kRemoteOperationError;
}

}  // namespace

void DataQps::SetPeerShards(uint64_t shards) {
  limit_ = std::clamp<uint64_t>(shards, 1, device_.device().max_shards());
}

std::optional<size_t> DataQps::Choose() {
  std::optional<size_t> best;
  bool all_busy = true;
  for (size_t index = 0; index < slots_.size(); ++index) {
    const Slot& slot = slots_[index];
    // The first batch says nothing of the load until the first QP is open.
    if (!slot.open && index == 0) all_busy = false;
    if (!slot.open) continue;
    if (slot.bytes < kBusyBytes && slot.requests < kBusyRequests) all_busy = false;
    const bool has_room =
        slot.bytes < kWindowBytes && slot.requests + Run::kMaxRequests <= kWindowRequests;
    if (has_room && (!best || slot.bytes < slots_[*best].bytes)) best = index;
  }
  if (all_busy && slots_.size() < limit_) {
    slots_.emplace_back();
    Open(slots_.size() - 1);
  }
  return best;
}

void DataQps::Open(size_t index) {
  Slot& slot = slots_[index];
  slot.open = false;
  slot.qp.reset();
  slot.subscription.emplace(device_, [this, index](auto& done) { OnCompletion(index, done); });

  // Small blocks need more reads at once than the default allows.
  TransportConfig config = device_.device().config().transport;
  if (config.max_reads == TransportConfig().max_reads) {
    config.max_reads = TransportConfig().max_responses;
  }
  absl::StatusOr<QueuePair> qp = device_.CreateQueuePair(
      first_shard_ + index,
      {.send_depth = kWindowRequests, .receive_depth = 1, .transport = config});
  if (!qp.ok()) return control_.Lose(qp.status());
  slot.qp = *std::move(qp);
  control_.Send(OpenQp{index, slot.qp->address()});
}

absl::Status DataQps::Handle(const QpOpened& opened) {
  if (opened.index >= slots_.size() || slots_[opened.index].open || !slots_[opened.index].qp) {
    return absl::InvalidArgumentError("it opened a QP that we had not asked for");
  }
  Slot& slot = slots_[opened.index];
  METAROCE_RETURN_IF_ERROR(slot.qp->Connect(opened.address));
  slot.open = true;
  slot.bytes = 0;
  slot.requests = 0;
  for (Run& run : std::exchange(slot.runs, {})) {
    const std::optional<Completion> failure = std::exchange(slot.failure, {});
    failure ? listener_.OnFailed(run, *failure) : listener_.OnReturned(std::move(run));
  }
  listener_.OnRoom();
  return absl::OkStatus();
}

void DataQps::Post(size_t index, Run run, Direction direction, LocalBuffer local,
                   RemoteBuffer remote) {
  Slot& slot = slots_[index];
  const Operation operation = direction == Direction::kWrite ? Operation::kWrite : Operation::kRead;
  requests_.clear();
  for (const Block& block : run.blocks) {
    requests_.push_back({operation,
                         local.Slice(block.local, block.size),
                         remote.Slice(block.remote, block.size),
                         {.id = slot.subscription->id(), .signalled = false}});
  }
  requests_.back().options.signalled = true;
  slot.bytes += run.bytes;
  slot.requests += run.blocks.size();
  slot.runs.push_back(std::move(run));
  if (const absl::Status status = slot.qp->Post(requests_); !status.ok()) control_.Lose(status);
}

// Completions come in the order of the posts, so each is of the first run.
void DataQps::OnCompletion(size_t index, const Completion& completion) {
  Slot& slot = slots_[index];
  if (completion.ok()) {
    const Run run = std::move(slot.runs.front());
    slot.runs.pop_front();
    slot.bytes -= run.bytes;
    slot.requests -= run.blocks.size();
    slot.unexplained = 0;
    listener_.OnMoved(run);
    return listener_.OnRoom();
  }
  if (completion.status == CompletionStatus::kPeerUnreachable ||
      completion.status == CompletionStatus::kPeerNotReady ||
      (!IsOwnFailure(completion) && ++slot.unexplained > kMaxUnexplained)) {
    slot.open = false;
    slot.subscription.reset();
    slot.qp.reset();
    return control_.Lose(completion.cause);
  }
  if (IsOwnFailure(completion)) slot.failure = completion;
  Open(index);
}

}  // namespace metaroce::transfer::internal
