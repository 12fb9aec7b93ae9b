#include "lib/adapters/gloo/dispatcher.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "base/process/thread.h"
#include "base/status.h"
#include "lib/adapters/gloo/peer_connection.h"

namespace metaroce::gloo_transport {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint32_t kInboxBlocks = 256;
// Nothing interrupts CompletionQueue::Wait(), so a leader sees an abort this late at worst.
constexpr Duration kLongestLead = std::chrono::milliseconds(20);
// How often our thread looks whether the waiters have left.
constexpr Duration kWatchInterval = std::chrono::milliseconds(2);

}  // namespace

Hub::Hub(Device device, ProtectionDomain domain, CompletionQueue cq, SharedReceiveQueue receives)
    : device_(std::move(device)),
      domain_(std::move(domain)),
      cq_(std::move(cq)),
      receives_(std::move(receives)) {}

absl::StatusOr<std::shared_ptr<Hub>> Hub::Open(Device device) {
  if (device.config().progress != Progress::kAutomatic) {
    return absl::InvalidArgumentError(
        "Gloo needs `progress` to be automatic, since a rank must answer while it computes");
  }
  ProtectionDomain domain = device.CreateProtectionDomain();
  METAROCE_ASSIGN_OR_RETURN(CompletionQueue cq,
                            device.CreateCompletionQueue({.capacity = 1U << 30}));
  METAROCE_ASSIGN_OR_RETURN(SharedReceiveQueue receives,
                            domain.CreateSharedReceiveQueue({.depth = kInboxBlocks}));
  std::shared_ptr<Hub> hub(
      new Hub(std::move(device), std::move(domain), std::move(cq), std::move(receives)),
      DeleteAtHome());
  METAROCE_RETURN_IF_ERROR(hub->Start());
  return hub;
}

absl::Status Hub::Start() {
  for (uint32_t i = 0; i < kInboxBlocks; ++i) {
    METAROCE_ASSIGN_OR_RETURN(Block block, TakeBlock());
    METAROCE_RETURN_IF_ERROR(receives_.Receive(block.region, {.id = i}));
    inbox_.push_back(std::move(block));
  }
  // Only the first Arm() can fail.
  METAROCE_RETURN_IF_ERROR(cq_.Arm().status());
  if (!wake_.valid()) return absl::ResourceExhaustedError("cannot open an eventfd");
  METAROCE_ASSIGN_OR_RETURN(thread_, StartThread("metaroce-gloo", [this] { Run(); }));
  exit_hook_.emplace([this] { AwaitLeaving(); });
  return absl::OkStatus();
}

Hub::~Hub() {
  if (!thread_.joinable()) return;
  exit_hook_.reset();
  {
    const Lock lock = Hold();
    stopping_ = true;
  }
  wake_.Signal();
  thread_.join();
}

absl::StatusOr<Block> Hub::TakeBlock() {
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

void Hub::Run() {
  for (Lock lock = Hold();; lock.lock()) {
    if (exit_ == Exit::kBegun) Leave(lock);
    if (stopping_) return;
    std::array<pollfd, 2> entries = {{{wake_.fd(), POLLIN, 0}, {-1, POLLIN, 0}}};
    const bool on_duty = !std::exchange(visited_, false) && !led_;
    if (on_duty) {
      Drain();
      entries[1].fd = cq_.Arm().value_or(-1);
    }
    lock.unlock();
    WaitForEvents(entries, on_duty ? Duration::max() : kWatchInterval);
    if (entries[0].revents != 0) wake_.Clear();
  }
}

bool Hub::WaitUntil(Lock& lock, Time deadline, const std::function<bool()>& done) {
  while (!done()) {
    const Duration left = std::min(deadline - Clock::now(), kLongestLead);
    if (left <= Duration::zero()) break;
    if (led_) {
      changed_.wait_for(lock, left);
    } else {
      Lead(lock, left);
    }
  }
  // The caller may now compute for long, or end. So start what can start, and send what is queued.
  if (!led_) Drain();
  visited_ = true;
  return done();
}

void Hub::Lead(Lock& lock, Duration timeout) {
  led_ = true;
  lock.unlock();
  const absl::StatusOr<Completion> completion = cq_.Wait(timeout);
  lock.lock();
  led_ = false;
  leads_.fetch_add(1, std::memory_order_relaxed);
  if (completion.ok()) Handle(*completion);
  Wake();
}

void Hub::Drain() {
  std::array<Completion, 16> batch;
  for (size_t taken = batch.size(); taken == batch.size();) {
    taken = cq_.Poll(batch).value_or(0);
    for (size_t i = 0; i < taken; ++i) Handle(batch[i]);
    if (taken > 0) Wake();
  }
}

void Hub::Handle(const Completion& completion) {
  const bool in_inbox = completion.tag == 0 && completion.operation == Operation::kReceive;
  if (const auto found = links_.find(completion.qp_number); found != links_.end()) {
    if (in_inbox && completion.ok()) {
      found->second->HandleMessage(std::span(inbox_[completion.id].bytes).first(completion.bytes));
    } else {
      found->second->HandleCompletion(completion);
    }
  }
  // This block's place in the queue is free, so the post cannot fail.
  if (in_inbox)
    receives_.Receive(inbox_[completion.id].region, {.id = completion.id}).IgnoreError();
}

void Hub::Settle(Lock& lock, const std::function<std::vector<const Link*>()>& links) {
  WaitUntil(lock, kNever, [&] {
    const std::vector<const Link*> all = links();
    return std::none_of(all.begin(), all.end(), std::mem_fn(&Link::KeepsUs));
  });
}

// Our thread does the work, since the one in exit() may hold any lock, or be the leader. If so
// nobody leads any more, and there is no point in staying.
void Hub::AwaitLeaving() {
  constexpr Duration kNap = std::chrono::microseconds(500);
  exit_ = Exit::kBegun;
  wake_.Signal();
  uint32_t leads = leads_;
  for (Duration stuck = {}; exit_ != Exit::kSettled && stuck < kExitPatience; stuck += kNap) {
    std::this_thread::sleep_for(kNap);
    if (const uint32_t now = leads_; std::exchange(leads, now) != now) stuck = {};
  }
}

void Hub::Leave(Lock& lock) {
  for (const auto& [number, link] : links_) link->Leave();
  Settle(lock, [this] {
    std::vector<const Link*> all;
    all.reserve(links_.size());
    for (const auto& [number, link] : links_) all.push_back(link);
    return all;
  });
  exit_ = Exit::kSettled;
}

}  // namespace metaroce::gloo_transport
