#ifndef METAROCE_LIB_CORE_DEVICE_STATE_H_
#define METAROCE_LIB_CORE_DEVICE_STATE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "base/process/exit.h"
#include "base/process/fork.h"
#include "lib/core/device_lock.h"
#include "lib/core/driver.h"
#include "lib/core/progress_thread.h"
#include "lib/core/ready_fd.h"
#include "lib/core/stat/server.h"
#include "metaroce/config.h"
#include "metaroce/device.h"

namespace metaroce::internal {

// An open device. It lives until the last handle that depends on it has gone.
class DeviceState {
 public:
  static absl::StatusOr<std::shared_ptr<DeviceState>> Open(const Config& config,
                                                           Environment environment);
  DeviceState(const DeviceState&) = delete;
  DeviceState& operator=(const DeviceState&) = delete;
  ~DeviceState();

  const Config& config() const { return config_; }
  DeviceLock& lock() { return lock_; }
  DeviceMemory& memory() { return *memory_; }
  Time opened() const { return opened_; }
  uint32_t NewDomain() { return ++domains_; }

  // Every call asks before it takes the lock, which it might never get: not in a forked child, and
  // not on a thread that is inside the device already, as one that calls exit() from a callback or
  // a signal handler is.
  bool usable() const { return !home_.inherited() && !lock_.HeldByThisThread(); }
  absl::Status CheckUsable() const { return usable() ? absl::OkStatus() : Unusable(); }

  // The rest need the lock.

  Driver& driver() { return driver_; }
  transport::Engine& engine() { return driver_.engine(); }
  ReadyFd& event_fd() { return event_fd_; }

  // Ends a call that may have given the engine work. What is not sent now goes with the next step.
  void FinishCall(bool transmit) {
    if (transmit) driver_.Transmit();
    if (thread_ != nullptr) thread_->OnCall();
  }

  // Only an RNR-Cancel is worth a send, which would take any gathered posts along.
  void FinishReceive() {
    if (engine().HasReplies()) FinishCall(true);
  }

  // Works on behalf of a caller who is likely to be back soon, until `done` or nothing more has
  // arrived. A caller who polls now and then keeps the thread away, and so must do all of its work.
  // Not so one who `may_sleep` without telling us. Returns whether anything arrived.
  template <typename Done>
  bool Poll(Done done, bool may_sleep = false) {
    if (may_sleep) {
      HandOver();
      FinishCall(false);
    }
    const Time now = driver_.Now();
    if (!may_sleep && thread_ != nullptr) thread_->OnPoll(now);
    const bool haste = !may_sleep && thread_ != nullptr && thread_->CallerComesBack();
    if ((haste ? driver_.StepInHaste(now, done) : driver_.Step(now)) == 0) return false;
    if (driver_.has_unread()) thread_->OnLastCompletion();
    for (int steps = 1; steps < kMaxStepsPerPoll && !done() && driver_.Step() > 0; ++steps) {
    }
    return true;
  }

  void OnLastCompletion() {
    if (thread_ != nullptr) thread_->OnLastCompletion();
  }
  // The caller will not be back soon. Returns false if there is no thread to take over.
  bool HandOver() {
    if (driver_.has_unread()) driver_.Step();
    if (thread_ != nullptr) thread_->Arm();
    return thread_ != nullptr;
  }

 private:
  static constexpr int kMaxStepsPerPoll = 32;

  DeviceState(Config config, std::unique_ptr<Provider> provider, Environment& environment);

  [[gnu::cold]] absl::Status Unusable() const;
  void Linger();

  HomeProcess home_;
  Config config_;
  std::unique_ptr<DeviceMemory> memory_ = DeviceMemory::Make();
  DeviceLock lock_{*memory_};
  ReadyFd event_fd_;
  Driver driver_;
  Time opened_ = driver_.Now();
  std::atomic<uint32_t> domains_ = 0;
  std::unique_ptr<ProgressThread> thread_;
  std::optional<ExitHook> exit_hook_;
  std::unique_ptr<StatServer> stat_server_;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_DEVICE_STATE_H_
