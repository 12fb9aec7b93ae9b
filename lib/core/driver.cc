#include "lib/core/driver.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/net/wait.h"

namespace metaroce::internal {
namespace {

// These bound one step, so that neither direction nor the caller is starved by another.
constexpr int kMaxBurstsBeforeTimers = 16;
constexpr int kMaxOutboxes = 8;

constexpr Duration kLongestSleep = std::chrono::milliseconds(2);
constexpr Duration kSleepWithoutFd = std::chrono::microseconds(20);

}  // namespace

Driver::Driver(std::unique_ptr<Provider> provider, const Config& config,
               std::function<Time()> clock, const transport::EngineEnvironment& device)
    : provider_(std::move(provider)),
      outbox_(provider_->outbox()),
      clock_(std::move(clock)),
      engine_(*provider_, config, device) {}

// The inbox and the provider take turns, so that neither can starve the other.
std::span<const Datagram> Driver::Receive(Time now) {
  if (!unread_.empty()) return std::exchange(unread_, {});
  last_burst_was_forwarded_ = !inbox_.empty() && !last_burst_was_forwarded_;
  return last_burst_was_forwarded_ ? inbox_.Take() : provider_->Receive(now);
}

size_t Driver::Step(Time now) { return Work(now, Receive(now)); }

size_t Driver::StepUntilDone(Time now, absl::FunctionRef<bool()> done) {
  const std::span<const Datagram> burst = Receive(now);
  const auto ack = static_cast<std::byte>(wire::Opcode::kAck);
  if (burst.size() != 2 || burst[1].bytes.empty() || burst[1].bytes[0] != ack)
    return Work(now, burst);
  engine_.HandleDatagrams(now, burst.first(1));
  if (!done()) return 1 + Work(now, burst.last(1));
  unread_ = burst.last(1);
  Transmit(now);
  return 1;
}

size_t Driver::Work(Time now, std::span<const Datagram> burst) {
  size_t received = 0;
  for (int bursts = 1;; ++bursts, now = Now(), burst = Receive(now)) {
    engine_.HandleDatagrams(now, burst);
    received += burst.size();
    // The ack that a timer is waiting for may be next in the socket, so read on before
    // running the timers.
    const bool drain =
        now >= engine_.deadline() && !burst.empty() && bursts < kMaxBurstsBeforeTimers;
    if (!drain) HandleTimers(now);
    // Sending draws more acks, so a busy sender that sent after each burst would never drain.
    if (!drain || bursts == 1) Transmit(now);
    if (!drain) return received;
  }
}

void Driver::HandleTimers(Time now) {
  if (engine_.WantsClosedPorts(now)) engine_.HandleClosedPorts(provider_->TakeClosedPorts());
  engine_.HandleTimers(now);
}

void Driver::Transmit() {
  if (engine_.HasOutput()) Transmit(Now());
}

void Driver::Transmit(Time now) {
  for (int i = 0; i < kMaxOutboxes && engine_.HasOutput(); ++i) {
    if (i > 0) now = Now();
    engine_.PollTransmit(now, outbox_);
    if (!outbox_.empty()) provider_->Send(now, outbox_.datagrams());
    outbox_.Clear();
  }
}

Time Driver::deadline() const {
  return engine_.HasOutput() || has_unread() || !inbox_.empty()
             ? Now()
             : std::min(engine_.deadline(), provider_->deadline());
}

// The sleep is short because another thread may post, or take our packets, without waking us.
void Driver::WaitForWork(Duration timeout, std::unique_lock<DeviceLock>* hold) const {
  const Time now = Now();
  const int fd = provider_->fd();
  timeout = std::min({timeout, deadline() - now, fd >= 0 ? kLongestSleep : kSleepWithoutFd});
  if (hold != nullptr) hold->unlock();
  WaitReadable(fd, timeout);
  if (hold != nullptr) hold->lock();
}

}  // namespace metaroce::internal
