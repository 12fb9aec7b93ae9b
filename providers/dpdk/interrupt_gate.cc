#include "providers/dpdk/interrupt_gate.h"

#include <rte_alarm.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

namespace metaroce::dpdk {
namespace {

constexpr std::chrono::milliseconds kShutFor(50);
// With less, the next alarm would be due before the thread had looked for anything else.
constexpr uint64_t kOpenForMicroseconds = 150;

}  // namespace

struct InterruptGate::Shared {
  // The interrupt thread owns it between two calls of Wait(), if `excluding`.
  std::shared_mutex driver;
  bool excluding = false;

  std::mutex mutex;
  std::condition_variable changed;
  // Whether Wait() is running or due.
  bool alarm_set = false;
  bool hurried = false;
  uint64_t arrivals = 0;
  std::vector<const InterruptGate*> gates;
};

absl::StatusOr<std::unique_ptr<InterruptGate>> InterruptGate::Create(
    std::function<void()> after_interrupts) {
  // Never destroyed, because the EAL's threads outlive main().
  static auto* const kShared = new Shared;
  Shared& shared = *kShared;
  std::unique_ptr<InterruptGate> gate(new InterruptGate(shared, std::move(after_interrupts)));
  if (!gate->AwaitTurn()) return absl::ResourceExhaustedError("cannot set an alarm in DPDK's EAL");
  return gate;
}

InterruptGate::InterruptGate(Shared& shared, std::function<void()> after_interrupts)
    : shared_(shared), after_interrupts_(std::move(after_interrupts)) {
  const std::lock_guard hold(shared_.mutex);
  shared_.gates.push_back(this);
}

InterruptGate::~InterruptGate() {
  const std::lock_guard hold(shared_.mutex);
  std::erase(shared_.gates, this);
}

std::shared_lock<std::shared_mutex> InterruptGate::Hold() const {
  return std::shared_lock(shared_.driver);
}

void InterruptGate::Hurry() const {
  const std::lock_guard hold(shared_.mutex);
  shared_.hurried = true;
  shared_.changed.notify_all();
}

bool InterruptGate::AwaitTurn() const {
  std::unique_lock hold(shared_.mutex);
  if (!shared_.alarm_set) shared_.alarm_set = rte_eal_alarm_set(1, Wait, &shared_) == 0;
  // Twice, since a thread that is kept from its CPU finds the next alarm due, and skips its turn.
  for (int turn = 0; turn < 2; ++turn) {
    shared_.hurried = true;
    shared_.changed.notify_all();
    const uint64_t before = shared_.arrivals;
    shared_.changed.wait(hold, [&] { return !shared_.alarm_set || shared_.arrivals > before; });
  }
  return shared_.alarm_set;
}

void InterruptGate::Wait(void* argument) {
  Shared& shared = *static_cast<Shared*>(argument);
  {
    std::unique_lock hold(shared.mutex);
    if (shared.excluding) {
      for (const InterruptGate* gate : shared.gates) gate->after_interrupts_();
      shared.driver.unlock();
    }
    ++shared.arrivals;
    shared.changed.notify_all();
    shared.changed.wait_for(hold, kShutFor, [&] { return std::exchange(shared.hurried, false); });
  }

  shared.driver.lock();
  const std::lock_guard hold(shared.mutex);
  shared.alarm_set =
      !shared.gates.empty() && rte_eal_alarm_set(kOpenForMicroseconds, Wait, &shared) == 0;
  shared.excluding = shared.alarm_set;
  if (shared.excluding) return;
  shared.driver.unlock();
  shared.changed.notify_all();
}

}  // namespace metaroce::dpdk
