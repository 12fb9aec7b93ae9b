#include "lib/adapters/gloo/dispatcher.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "base/process/errors.h"
#include "base/process/thread.h"
#include "base/status.h"
#include "lib/adapters/gloo/peer_connection.h"

namespace metaroce::gloo_transport {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint32_t kInboxBlocks = 256;
// Nothing interrupts CompletionQueue::Wait(), so a leader sees an abort this late at worst.
constexpr Duration kLongestLead = std::chrono::milliseconds(20);
// How long a leader polls before it sleeps, where it cannot use CompletionQueue::Wait(). A transfer
// that is too small to be cut into pieces should end within it.
constexpr Duration kLeaderSpin = std::chrono::microseconds(100);
// How often our thread looks whether the waiters have left.
constexpr Duration kWatchInterval = std::chrono::milliseconds(2);

}  // namespace

Dispatcher::Dispatcher(Device device, ProtectionDomain domain, CompletionQueue cq,
                       SharedReceiveQueue receives)
    : device_(std::move(device)),
      domain_(std::move(domain)),
      cq_(std::move(cq)),
      receives_(std::move(receives)) {}

absl::StatusOr<std::shared_ptr<Dispatcher>> Dispatcher::Open(Device device) {
  if (device.config().progress != Progress::kAutomatic) {
    return absl::InvalidArgumentError(
        "Gloo needs `progress` to be automatic, since a rank must answer while it computes");
  }
  ProtectionDomain domain = device.CreateProtectionDomain();
  METAROCE_ASSIGN_OR_RETURN(CompletionQueue cq,
                            device.CreateCompletionQueue({.capacity = 1U << 30, .polls_on = true}));
  METAROCE_ASSIGN_OR_RETURN(SharedReceiveQueue receives,
                            domain.CreateSharedReceiveQueue({.depth = kInboxBlocks}));
  std::shared_ptr<Dispatcher> dispatcher(
      new Dispatcher(std::move(device), std::move(domain), std::move(cq), std::move(receives)),
      DeleteAtHome());
  METAROCE_RETURN_IF_ERROR(dispatcher->Start());
  return dispatcher;
}

absl::Status Dispatcher::Start() {
  if (!wake_.valid() || !further_shards_.valid()) return SystemError("open an eventfd");
  for (uint32_t i = 0; i < kInboxBlocks; ++i) {
    METAROCE_ASSIGN_OR_RETURN(Block block, TakeBlock());
    METAROCE_RETURN_IF_ERROR(receives_.Receive(block.region, {.id = i}));
    inbox_.push_back(std::move(block));
  }
  // Only the first Arm() can fail.
  METAROCE_RETURN_IF_ERROR(cq_.Arm().status());
  METAROCE_ASSIGN_OR_RETURN(thread_, StartThread("metaroce-gloo", [this] { Run(); }));
  exit_hook_.emplace([this] { AwaitLeaving(); });
  return absl::OkStatus();
}

Dispatcher::~Dispatcher() {
  if (!thread_.joinable()) return;
  exit_hook_.reset();
  {
    const Lock lock = Hold();
    stopping_ = true;
  }
  wake_.Signal();
  thread_.join();
}

absl::StatusOr<Block> Dispatcher::TakeBlock() {
  if (!spare_.empty()) {
    Block block = std::move(spare_.back());
    spare_.pop_back();
    return block;
  }
  std::vector<std::byte> bytes(kMaxMessageBytes);
  METAROCE_ASSIGN_OR_RETURN(MemoryRegion region,
                            domain_.RegisterUnwatched(bytes.data(), bytes.size()));
  return Block{std::move(bytes), std::move(region)};
}

void Dispatcher::Run() {
  for (Lock lock = Hold();; lock.lock()) {
    if (exit_ == Exit::kBegun) Leave(lock);
    if (stopping_) return;
    std::array<pollfd, 3> entries = {{{wake_.fd(), POLLIN, 0}, {-1, POLLIN, 0}, {-1, POLLIN, 0}}};
    const bool takes_over = !std::exchange(had_waiter_, false) && !has_leader_;
    if (takes_over) {
      Drain();
      entries[1].fd = cq_.Arm().value_or(-1);
      entries[2].fd = further_shards_.Arm();
    }
    lock.unlock();
    WaitForEvents(entries, takes_over ? Duration::max() : kWatchInterval);
    if (entries[0].revents != 0) wake_.Clear();
  }
}

bool Dispatcher::WaitUntil(Lock& lock, Time deadline, const std::function<bool()>& done) {
  while (!done()) {
    const Duration left = std::min(deadline - Clock::now(), kLongestLead);
    if (left <= Duration::zero()) break;
    if (has_leader_) {
      changed_.wait_for(lock, left);
    } else {
      Lead(lock, left);
    }
  }
  // The caller may now compute for a long time, or exit. So start the transfers that can start, and
  // send what is queued.
  if (!has_leader_) Drain();
  had_waiter_ = true;
  return done();
}

void Dispatcher::Lead(Lock& lock, Duration timeout) {
  has_leader_ = true;
  // Further shards carry nothing until a leader has handled the peer's kStripes, so none can come
  // into use during this wait.
  const bool one_shard = !further_shards_.in_use();
  lock.unlock();
  std::optional<Completion> completion;
  if (!one_shard) {
    completion = WaitOnAllShards(timeout);
  } else if (absl::StatusOr<Completion> taken = cq_.Wait(timeout); taken.ok()) {
    completion = *std::move(taken);
  }
  lock.lock();
  has_leader_ = false;
  leader_rounds_.fetch_add(1, std::memory_order_relaxed);
  DrainFurtherShards();
  if (completion) HandleFromMainQueue(*completion);
  if (!deferred_failures_.empty()) Drain();
  Wake();
}

// Returns a completion of the main queue, or nothing as soon as any queue may have one.
std::optional<Completion> Dispatcher::WaitOnAllShards(Duration timeout) {
  const Time start = Clock::now();
  Duration spent = {};
  for (Completion completion; spent < std::min(timeout, kLeaderSpin);
       spent = Clock::now() - start) {
    if (cq_.Poll({&completion, 1}).value_or(0) > 0) return completion;
    if (further_shards_.notified()) return std::nullopt;
  }
  std::array<pollfd, 2> entries = {
      {{cq_.Arm().value_or(-1), POLLIN, 0}, {further_shards_.Arm(), POLLIN, 0}}};
  WaitForEvents(entries, std::max(timeout - spent, Duration::zero()));
  return std::nullopt;
}

// A failure ends its connection, and so must be handled after all that came before it on any queue,
// such as the peer's last data and its goodbye. So a further shard's failure is deferred until all
// queues have been drained once more.
void Dispatcher::Drain() {
  std::array<Completion, 16> batch;
  do {
    const std::vector<Completion> failures = std::exchange(deferred_failures_, {});
    DrainFurtherShards();
    for (size_t taken = batch.size(); taken == batch.size();) {
      taken = cq_.Poll(batch).value_or(0);
      for (size_t i = 0; i < taken; ++i) HandleFromMainQueue(batch[i]);
      if (taken > 0) Wake();
    }
    for (const Completion& failure : failures) Handle(failure);
  } while (!deferred_failures_.empty());
}

void Dispatcher::DrainFurtherShards() {
  further_shards_.Take([this](const Completion& completion) {
    completion.ok() ? Handle(completion) : deferred_failures_.push_back(completion);
    Wake();
  });
}

void Dispatcher::HandleFromMainQueue(const Completion& completion) {
  if (!completion.ok()) DrainFurtherShards();
  if (completion.tag != 0 || completion.operation != Operation::kReceive) return Handle(completion);
  const Block& block = inbox_[completion.id];
  if (!completion.ok()) {
    Handle(completion);
  } else if (const auto found = connections_.find(completion.qp_number);
             found != connections_.end()) {
    found->second->HandleMessage(std::span(block.bytes).first(completion.bytes));
  }
  // This block's place in the queue is free, so the post cannot fail.
  receives_.Receive(block.region, {.id = completion.id}).IgnoreError();
}

void Dispatcher::Handle(const Completion& completion) {
  const auto found = connections_.find(completion.qp_number);
  if (found != connections_.end()) found->second->HandleCompletion(completion);
}

void Dispatcher::AwaitAcks(Lock& lock,
                           const std::function<std::vector<const PeerConnection*>()>& connections) {
  WaitUntil(lock, kNever, [&] {
    const std::vector<const PeerConnection*> all = connections();
    return std::none_of(all.begin(), all.end(), std::mem_fn(&PeerConnection::AwaitsAcks));
  });
}

// Our thread does the work, since the thread in exit() may hold any lock, or be the leader. In that
// case no completion is handled any more, so this gives up once the leader's rounds stop.
void Dispatcher::AwaitLeaving() {
  constexpr Duration kPause = std::chrono::microseconds(500);
  exit_ = Exit::kBegun;
  wake_.Signal();
  uint32_t rounds = leader_rounds_;
  for (Duration stuck = {}; exit_ != Exit::kDone && stuck < kExitPatience; stuck += kPause) {
    std::this_thread::sleep_for(kPause);
    if (const uint32_t now = leader_rounds_; std::exchange(rounds, now) != now) stuck = {};
  }
}

void Dispatcher::Leave(Lock& lock) {
  for (const auto& [number, connection] : connections_) connection->Leave();
  AwaitAcks(lock, [this] {
    std::vector<const PeerConnection*> all;
    all.reserve(connections_.size());
    for (const auto& [number, connection] : connections_) all.push_back(connection);
    return all;
  });
  exit_ = Exit::kDone;
}

}  // namespace metaroce::gloo_transport
