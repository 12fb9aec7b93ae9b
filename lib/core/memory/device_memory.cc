#include "lib/core/memory/device_memory.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>

#include "base/process/process_lock.h"
#include "lib/core/memory/fault_handler.h"
#include "lib/core/memory/unmap_watcher.h"
#include "metaroce/time.h"

namespace metaroce::internal {
namespace {

using transport::CopyState;

// The program may replace our handler, block its signals or begin to unmap at any time, and finding
// out takes four system calls. A thread makes them before its first copy each time that it has
// locked a shard. A token bucket with this rate and depth keeps their cost below about 1%.
constexpr Duration kCheckEvery = std::chrono::microseconds(100);
constexpr Duration kCheckBurst = 256 * kCheckEvery;
// A busy thread with a moment to spare makes them up to this much early, and not in a message's
// way.
constexpr Duration kCheckAhead = kCheckEvery / 3;

struct ThreadChecks {
  Time paid_until = {};
  bool blocks_signals = false;
};
constinit thread_local ThreadChecks thread_checks;

constinit PerProcess<UnmapWatcher> unmap_watcher;

class OwnRegionWatch final : public RegionWatch {
 public:
  OwnRegionWatch(UnmapWatcher& watcher, UnmapWatcher::Ticket watch)
      : watcher_(watcher), watch_(watch) {}
  ~OwnRegionWatch() override { watcher_.Remove(watch_); }

  const transport::LostPages& lost() const override { return watch_->lost; }

 private:
  UnmapWatcher& watcher_;
  UnmapWatcher::Ticket watch_;
};

class OwnDeviceMemory final : public DeviceMemory {
 public:
  OwnDeviceMemory(Copier& copier, UnmapWatcher& watcher, Copier& first_shard)
      : DeviceMemory(copier.state), copier_(copier), watcher_(watcher) {
    watcher_.Join(copier, first_shard);
  }
  ~OwnDeviceMemory() override {
    watcher_.Leave(copier_);
    Copiers::GiveBack(copier_);
  }

  std::unique_ptr<DeviceMemory> MakeForShard() override {
    return std::make_unique<OwnDeviceMemory>(ProcessCopiers().Take(), watcher_, copier_);
  }

  std::unique_ptr<RegionWatch> Watch(const std::byte* data, size_t size) override {
    if (size == 0) return nullptr;
    const auto begin = reinterpret_cast<uintptr_t>(data);
    const std::optional<UnmapWatcher::Ticket> watch = watcher_.Add(copier_, {begin, begin + size});
    return watch ? std::make_unique<OwnRegionWatch>(watcher_, *watch) : nullptr;
  }

 private:
  void Prepare() override {
    prepared_ = true;
    copier_.thread.store(pthread_self(), std::memory_order_relaxed);
    copier_.stuck.store(false, std::memory_order_relaxed);
    const Time now = std::chrono::steady_clock::now();
    skipped_checks_ = thread_checks.paid_until - now >= kCheckBurst;
    if (!skipped_checks_) return Check(now);
    if (thread_checks.blocks_signals) Unblock();
  }

  void CheckAhead() override {
    const Time now = std::chrono::steady_clock::now();
    if (thread_checks.paid_until - now < kCheckBurst + kCheckAhead) Check(now);
  }

  void Check(Time now) {
    Time& paid_until = thread_checks.paid_until;
    paid_until = std::clamp(paid_until, now, now + kCheckBurst) + kCheckEvery;
    ClaimFaultSignals();
    watcher_.AwaitUnmapping();
    Unblock();
  }

  void Unblock() {
    blocked_signals_ |= UnblockFaultSignals();
    thread_checks.blocks_signals = blocked_signals_ != 0;
  }

  void Reblock() override { ReblockFaultSignals(std::exchange(blocked_signals_, 0)); }

  void WaitWhilePaused() override {
    const uint32_t alerts = state_.alerts;
    if ((alerts & CopyState::kPaused) != 0) state_.alerts.wait(alerts);
  }

  Copier& copier_;
  UnmapWatcher& watcher_;
};

}  // namespace

[[gnu::used]] DeviceMemory* MetaroceNewDeviceMemory() {
  Copiers& copiers = ProcessCopiers();
  Copier& copier = copiers.Take();
  return new OwnDeviceMemory(copier, unmap_watcher.Get(copiers), copier);
}

}  // namespace metaroce::internal
