#ifndef METAROCE_LIB_CORE_SHARD_H_
#define METAROCE_LIB_CORE_SHARD_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <thread>

#include "absl/status/status.h"
#include "lib/core/device_lock.h"
#include "lib/core/driver.h"
#include "lib/core/memory/device_memory.h"
#include "lib/core/progress_thread.h"
#include "metaroce/config.h"
#include "metaroce/counters.h"

namespace metaroce::internal {

// The part of a device that one core works on: an engine, its provider, their lock and a thread.
// It is aligned so that no two shards write to one cache line, or to neighbouring ones.
class alignas(128) Shard {
 public:
  // `environment.memory_guard` is `memory`.
  Shard(const DeviceState& device, const Config& config, std::unique_ptr<Provider> provider,
        std::unique_ptr<DeviceMemory> memory, std::function<Time()> clock,
        const transport::EngineEnvironment& environment);

  // These need no lock.

  absl::Status StartThread();
  // Only once no other thread is calling the device.
  void StopThread();

  size_t index() const { return index_; }
  uint8_t instance() const { return instance_; }
  DeviceLock& lock() { return lock_; }
  DeviceMemory& memory() { return *memory_; }
  // How many of the device's queues have been placed here.
  std::atomic<uint32_t>& queues() { return queues_; }
  // And has not been handed over since.
  bool LastPolledByThisThread() const {
    return last_poller_.load(std::memory_order_relaxed) == std::this_thread::get_id();
  }
  // Takes a copy of a datagram that arrived at another shard.
  void Deliver(const Datagram& datagram) {
    if (driver_.inbox().Add(datagram) && thread_ != nullptr) thread_->Wake();
  }

  // The rest need the lock.

  Driver& driver() { return driver_; }
  transport::Engine& engine() { return driver_.engine(); }
  void AddCountersTo(Counters& total);

  // Ends a call that may have given the engine work. What is not sent now goes with the next step.
  void FinishCall(bool transmit) {
    if (transmit) driver_.Transmit();
    if (thread_ != nullptr) thread_->OnCall();
  }

  // Ends a call that posted a receive. Sending would also flush the requests that are being
  // gathered into a burst, so it sends only if there is an RNR-Cancel.
  void FinishReceive() {
    if (engine().HasReplies()) FinishCall(true);
  }

  // Drives the shard for a polling caller, until `done` or nothing more has arrived. A poll keeps
  // the thread asleep, and so must do all of its work. The exception is a caller that `may_sleep`
  // without telling us, for which the thread stays armed. Returns whether anything arrived.
  template <typename Done>
  bool Poll(Done done, bool may_sleep = false) {
    if (may_sleep) {
      HandOver();
      FinishCall(false);
    } else {
      SetLastPoller(std::this_thread::get_id());
    }
    const Time now = driver_.Now();
    const bool takes_over = !may_sleep && thread_ != nullptr;
    if (takes_over) thread_->OnPoll(now);
    const bool polls_on = takes_over && thread_->CallerPollsOn();
    if ((polls_on ? driver_.StepUntilDone(now, done) : driver_.Step(now)) == 0) {
      memory_->OnIdle();
      return false;
    }
    if (driver_.has_unread()) thread_->OnLastCompletion();
    for (int steps = 1; steps < kMaxStepsPerPoll && !done() && driver_.Step() > 0; ++steps) {
    }
    return true;
  }

  // For a caller that has polled it, and so kept its thread asleep, but now polls another shard.
  // This does not put off the thread's taking over.
  void StepUntilTakenOver() {
    if (thread_ == nullptr || thread_->armed()) return SetLastPoller({});
    driver_.Step();
  }

  // The caller has emptied its completion queue.
  void OnQueueEmptied() {
    if (thread_ != nullptr && !engine().HasPacketsInFlight()) thread_->OnLastCompletion();
  }
  // The caller will not poll again soon. Returns false if there is no thread to take over.
  bool HandOver() {
    SetLastPoller({});
    if (driver_.has_unread()) driver_.Step();
    if (thread_ != nullptr) thread_->Arm();
    return thread_ != nullptr;
  }
  // Has the thread send what was posted but not sent, without waiting for its next tick.
  void WakeForOutput() {
    if (thread_ != nullptr && engine().HasOutput()) thread_->Wake();
  }

 private:
  static constexpr int kMaxStepsPerPoll = 32;

  void SetLastPoller(std::thread::id thread) {
    if (last_poller_.load(std::memory_order_relaxed) == thread) return;
    last_poller_.store(thread, std::memory_order_relaxed);
  }

  const size_t index_;
  const uint8_t instance_;
  std::atomic<uint32_t> queues_ = 0;
  std::atomic<std::thread::id> last_poller_;
  std::unique_ptr<DeviceMemory> memory_;
  // What follows is written all the time. Other threads read what is above.
  alignas(128) DeviceLock lock_;
  Driver driver_;
  std::unique_ptr<ProgressThread> thread_;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_SHARD_H_
