#ifndef METAROCE_LIB_CORE_DRIVER_H_
#define METAROCE_LIB_CORE_DRIVER_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <span>

#include "absl/functional/function_ref.h"
#include "lib/core/device_lock.h"
#include "lib/core/inbox.h"
#include "metaroce/config.h"
#include "metaroce/provider.h"
#include "metaroce/time.h"
#include "transport/engine.h"

namespace metaroce::internal {

// Joins an engine to a provider and a clock: the whole event loop, less the waiting. One thread at
// a time may use it.
class Driver {
 public:
  // An empty `clock` means the steady one.
  Driver(std::unique_ptr<Provider> provider, const Config& config, std::function<Time()> clock,
         const transport::EngineEnvironment& device);

  transport::Engine& engine() { return engine_; }
  Provider& provider() { return *provider_; }
  Inbox& inbox() { return inbox_; }
  bool has_real_clock() const { return !clock_; }
  Time Now() const { return clock_ ? clock_() : std::chrono::steady_clock::now(); }

  // Receives, runs timers and sends. Returns how many datagrams came.
  size_t Step() { return Step(Now()); }
  size_t Step(Time now);
  // The same, for a caller that will soon poll again. A reply usually arrives with the ack of its
  // request right behind it. If the reply makes `done` true, this returns at once, and leaves the
  // ack unread until the next step.
  size_t StepUntilDone(Time now, absl::FunctionRef<bool()> done);
  bool has_unread() const { return !unread_.empty(); }
  void Transmit();

  // When Step() is next needed, unless something arrives first.
  Time deadline() const;

  // For a shard without a thread: sleeps until Step() may be needed, for at most `timeout`. The
  // lock, if given, is free meanwhile.
  void WaitForWork(Duration timeout, std::unique_lock<DeviceLock>* hold = nullptr) const;

 private:
  size_t Work(Time now, std::span<const Datagram> burst);
  std::span<const Datagram> Receive(Time now);
  void HandleTimers(Time now);
  void Transmit(Time now);

  std::unique_ptr<Provider> provider_;
  Outbox& outbox_;
  std::function<Time()> clock_;
  transport::Engine engine_;
  std::span<const Datagram> unread_;  // What is left of the last burst.
  bool last_burst_was_forwarded_ = false;
  Inbox inbox_;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_DRIVER_H_
