#include "lib/transfer/transfer_queue.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text/text.h"

namespace metaroce::transfer::internal {
namespace {

// Each that starts is compared with all of these.
constexpr size_t kMaxActive = 1024;
// A peer may replace a buffer faster than we can ask for it.
constexpr int kMaxLookups = 8;

absl::Status Unasked() { return absl::InvalidArgumentError("it answered what we had not asked"); }

absl::Status Explain(const Completion& completion, const Target& target) {
  if (completion.status != CompletionStatus::kRemoteAccessError) {
    return absl::AbortedError(completion.cause.message());
  }
  // The peer's Forget left before it replaced its QP, so we would have it by now.
  if (!target.gone.ok()) return absl::OkStatus();
  return absl::AbortedError("the buffer's memory has been unmapped or protected at the peer");
}

}  // namespace

TransferQueue::TransferQueue(LocalDevice& device, uint32_t first_shard, ControlPath& control,
                             MessageStream& messages)
    : device_(device), control_(control), messages_(messages) {
  qps_.emplace(device, first_shard, control, static_cast<DataQps::Listener&>(*this));
}

void TransferQueue::Add(Transfer transfer) {
  transfer.number = added_++;
  transfers_.push_back(std::move(transfer));
  OnRoom();
}

void TransferQueue::AddFlush(std::shared_ptr<BatchState> flush) {
  flushes_.emplace_back(added_, std::move(flush));
  EndFlushes();
}

void TransferQueue::OnRoom() {
  while (PostRuns() && started_ < added_) {
    Transfer& next = transfers_[started_ - transfers_.front().number];
    if (!MayStart(next)) break;
    ++started_;
    Start(next);
  }
  SendMessages();
}

bool TransferQueue::MayStart(const Transfer& transfer) const {
  return active_.size() < kMaxActive &&
         std::ranges::none_of(
             active_,
             [&](const Transfer* other) {
               return transfer.plan.ConflictsWith(other->plan, transfer.name == other->name);
             });
}

void TransferQueue::Start(Transfer& transfer) {
  active_.push_back(&transfer);
  if (transfer.name.empty()) return EndData(transfer);

  const std::span<std::byte> bytes = transfer.memory.bytes();
  const bool reads = transfer.plan.direction() == Direction::kRead;
  absl::StatusOr<MemoryRegion> region = device_.domain().RegisterUnwatched(
      bytes.data(), bytes.size(), reads ? Access::kLocalWrite : Access::kLocalRead);
  if (!region.ok()) {
    transfer.failure = region.status();
    return EndData(transfer);
  }
  transfer.region = *std::move(region);

  const auto known = targets_.find(transfer.name);
  if (known == targets_.end()) return Ask(transfer);
  const Found& found = known->second->found;
  if (!transfer.plan.CheckRemote(found.size, found.writable != 0).ok()) return Ask(transfer);
  transfer.target = known->second;
  Advance(transfer);
}

void TransferQueue::Ask(Transfer& transfer) {
  ++transfer.lookups;
  transfer.target = nullptr;
  transfer.cutter = {};
  asking_.push_back(&transfer);
  control_.Send(Lookup{transfer.name});
}

absl::Status TransferQueue::Handle(const Found& found) {
  if (asking_.empty()) return Unasked();
  Transfer& transfer = *asking_.front();
  asking_.pop_front();
  std::shared_ptr<Target>& target = targets_[transfer.name];
  if (target == nullptr) target = std::make_shared<Target>(Target{found});
  transfer.target = target;
  transfer.failure = transfer.plan.CheckRemote(found.size, found.writable != 0);
  Advance(transfer);
  OnRoom();
  return absl::OkStatus();
}

absl::Status TransferQueue::Handle(const Missing& missing) {
  if (asking_.empty()) return Unasked();
  Transfer& transfer = *asking_.front();
  asking_.pop_front();
  transfer.failure = absl::NotFoundError(Printable(missing.cause));
  EndData(transfer);
  OnRoom();
  return absl::OkStatus();
}

void TransferQueue::Handle(const Forget& forget) {
  const auto known = targets_.extract(forget.name);
  if (known.empty()) return;
  known.mapped()->gone = absl::AbortedError(absl::StrCat(
      "the buffer was ", forget.replaced != 0 ? "replaced" : "withdrawn", " during the batch"));
}

bool TransferQueue::PostRuns() {
  while (!posting_.empty()) {
    Transfer& transfer = *posting_.front();
    if (transfer.target->gone.ok()) {
      const std::optional<size_t> qp = qps_->Choose();
      if (!qp) return false;
      Run run = transfer.cutter.Next(transfer.plan, qps_->limit());
      run.transfer = &transfer;
      ++transfer.runs_out;
      const Found& found = transfer.target->found;
      qps_->Post(*qp, std::move(run), transfer.plan.direction(), transfer.region->local(),
                 {found.address, found.size, static_cast<uint32_t>(found.key)});
    }
    Advance(transfer);
  }
  return true;
}

void TransferQueue::OnMoved(const Run& run) {
  --run.transfer->runs_out;
  run.transfer->batch->AddMoved(run.bytes);
  Advance(*run.transfer);
}

void TransferQueue::OnFailed(const Run& run, const Completion& completion) {
  run.transfer->failure.Update(Explain(completion, *run.transfer->target));
  OnReturned(run);
}

void TransferQueue::OnReturned(Run run) {
  Transfer& transfer = *run.transfer;
  --transfer.runs_out;
  transfer.cutter.GiveBack(std::move(run));
  Advance(transfer);
}

void TransferQueue::Advance(Transfer& transfer) {
  const bool has_more = transfer.failure.ok() && !transfer.cutter.empty(transfer.plan);
  const bool posts = has_more && transfer.target->gone.ok();
  const auto place = std::ranges::find(posting_, &transfer);
  if (posts && place == posting_.end()) posting_.push_back(&transfer);
  if (!posts && place != posting_.end()) posting_.erase(place);
  if (posts || transfer.runs_out > 0) return;

  if (has_more) {
    if (transfer.batch->moved() == 0 && transfer.lookups < kMaxLookups) return Ask(transfer);
    transfer.failure = transfer.target->gone;
  }
  EndData(transfer);
}

// The memory is let go first, so that the program may free it as soon as it sees the end.
void TransferQueue::EndData(Transfer& transfer) {
  std::erase(active_, &transfer);
  transfer.region.reset();
  transfer.memory = {};
  transfer.plan = {};
  transfer.data_ended = true;
  if (!transfer.failure.ok()) transfer.notify.reset();
  if (!transfer.notify) std::exchange(transfer.batch, nullptr)->End(transfer.failure);
}

void TransferQueue::SendMessages() {
  for (; !transfers_.empty() && transfers_.front().data_ended; transfers_.pop_front()) {
    Transfer& transfer = transfers_.front();
    if (transfer.notify) {
      messages_.Send(*std::move(transfer.notify));
      notifying_.push_back(std::move(transfer));
    }
  }
  EndFlushes();
}

void TransferQueue::OnDelivered(uint64_t messages) {
  for (; delivered_ < messages && !notifying_.empty(); ++delivered_) {
    notifying_.front().batch->End(absl::OkStatus());
    notifying_.pop_front();
  }
  EndFlushes();
}

void TransferQueue::EndFlushes() {
  const std::deque<Transfer>& oldest = notifying_.empty() ? transfers_ : notifying_;
  const uint64_t ended = oldest.empty() ? added_ : oldest.front().number;
  for (; !flushes_.empty() && flushes_.front().first <= ended; flushes_.pop_front()) {
    flushes_.front().second->End(absl::OkStatus());
  }
}

void TransferQueue::FailAll(const absl::Status& cause) {
  qps_.reset();
  for (std::deque<Transfer>* const list : {&notifying_, &transfers_}) {
    for (; !list->empty(); list->pop_front()) {
      const std::shared_ptr<BatchState> batch = std::move(list->front().batch);
      list->front().region.reset();
      list->front().memory = {};
      if (batch != nullptr) batch->End(cause);
    }
  }
  EndFlushes();
}

}  // namespace metaroce::transfer::internal
