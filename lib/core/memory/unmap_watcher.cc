#include "lib/core/memory/unmap_watcher.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <fstream>
#include <utility>

#include "base/process/blocked_signals.h"
#include "base/process/thread.h"
#include "base/spin_until.h"

namespace metaroce::internal {
namespace {

using transport::CopyState;
using transport::LostPages;

constexpr Duration kPatience = std::chrono::seconds(1);

int Membarrier(int command) { return static_cast<int>(syscall(SYS_membarrier, command, 0, 0)); }

// Each run of watched pages may split a mapping in three. We leave the program three quarters of
// the mappings that it may have.
size_t MostRuns() {
  constexpr size_t kUsualLimit = 65530;
  size_t limit = 0;
  std::ifstream("/proc/sys/vm/max_map_count") >> limit;
  return (limit > 0 ? limit : kUsualLimit) / 8;
}

// Blocks signals while it holds the lock, since a handler might unmap memory or call exit().
struct HoldWithoutSignals {
  explicit HoldWithoutSignals(std::mutex& mutex) : lock(mutex) {}

  BlockedSignals blocked;
  std::lock_guard<std::mutex> lock;
};

}  // namespace

void UnmapWatcher::Join(Copier& shard, Copier& first_shard) {
  const HoldWithoutSignals hold(mutex_);
  ++shards_;
  // No copies are paused while we hold this, so the alerts are just the count of lost regions.
  const std::lock_guard hold_watches(watches_mutex_);
  shard.state.alerts = &shard == &first_shard ? 0 : first_shard.state.alerts.load();
  shard.device = &first_shard;
}

void UnmapWatcher::Leave(Copier& shard) {
  const HoldWithoutSignals hold(mutex_);
  {
    const std::lock_guard hold_watches(watches_mutex_);
    shard.device = nullptr;
  }
  if (--shards_ > 0 || !thread_.joinable()) return;
  stop_->Signal();
  thread_.join();
  stop_.reset();
}

bool UnmapWatcher::Start() {
  const int barriers = Membarrier(MEMBARRIER_CMD_QUERY);
  if (barriers > 0 && (barriers & MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0) {
    errno = 0;
    events_ = UnmapEvents::Open();
  }
  if (!events_) {
    forbidden_ = errno != EMFILE && errno != ENFILE && errno != ENOMEM;
    return false;
  }
  most_runs_ = MostRuns();
  if (stop_.emplace().valid()) {
    thread_ = StartThread("metaroce-unmap", [this] { Run(); }).value_or(std::thread());
  }
  if (!thread_.joinable()) {
    stop_.reset();
    events_.reset();
    return false;
  }
  // A thread that is starting may unmap memory of its own.
  while (!running_) std::this_thread::yield();
  return true;
}

std::optional<UnmapWatcher::Ticket> UnmapWatcher::Add(Copier& copier, AddressRange range) {
  const HoldWithoutSignals hold(mutex_);
  if (!thread_.joinable() && (forbidden_ || !Start())) return std::nullopt;
  AwaitUnmapping();
  UncountLostPages();
  if (counts_.runs() >= most_runs_ && counts_.NextCovered(range.begin) >= range.end) {
    return std::nullopt;
  }
  const std::optional<AddressRange> pages = events_->Register(range);
  if (!pages) return std::nullopt;
  counts_.Add(*pages);

  std::list<Watch> added;
  added.emplace_back(copier, *pages);
  const std::lock_guard hold_watches(watches_mutex_);
  watches_.splice(watches_.begin(), added);
  return watches_.begin();
}

void UnmapWatcher::Remove(Ticket watch) {
  const HoldWithoutSignals hold(mutex_);
  UncountLostPages();
  std::list<Watch> removed;
  {
    const std::lock_guard hold_watches(watches_mutex_);
    removed.splice(removed.begin(), watches_, watch);
    if (watch->lost.any()) CountLostRegion(*watch, -1);
  }
  std::vector<AddressRange> unwatched;
  for (const AddressRange& range : watch->counted) {
    counts_.Remove(range, [&](AddressRange uncovered) { unwatched.push_back(uncovered); });
  }
  for (const AddressRange& range : unwatched) Unregister(range);
}

void UnmapWatcher::AwaitUnmapping() const {
  if (running_) SpinUntil([&] { return !events_->AnyUnderWay(); }, kPatience);
}

// Takes unmapped pages out of `counts_`. They are no longer registered with the kernel, and a new
// mapping at the same addresses may be watched separately.
void UnmapWatcher::UncountLostPages() {
  {
    // The thread may have read an event, and not yet have marked its pages.
    const std::lock_guard hold_watches(watches_mutex_);
    if (!std::exchange(newly_lost_, false)) return;
  }
  for (Watch& watch : watches_) {
    if (!watch.newly_lost.exchange(false)) continue;
    const auto is_lost = [&](uintptr_t page) { return watch.lost.AnyOf(page, page + 1); };
    for (const AddressRange& range : std::exchange(watch.counted, {})) {
      for (AddressRange run = {range.begin, range.begin}; run.end < range.end;
           run.begin = run.end) {
        const bool lost = is_lost(run.begin);
        do {
          run.end += LostPages::kPageBytes;
        } while (run.end < range.end && is_lost(run.end) == lost);
        lost ? counts_.Remove(run, [](AddressRange /*unused*/) {}) : watch.counted.push_back(run);
      }
    }
  }
}

void UnmapWatcher::Unregister(AddressRange range) {
  // What mremap() has added in place is registered too, and must not stay a mapping of its own.
  const uintptr_t end = events_->EndOfMapping(range.end - 1).value_or(0);
  range.end = std::max(range.end, std::min(end, counts_.NextCovered(range.end)));
  events_->Unregister(range);
}

void UnmapWatcher::Run() {
  running_ = true;
  // It takes milliseconds, for which no registration should wait.
  Membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
  std::array<pollfd, 2> entries = {{{events_->fd(), POLLIN, 0}, {stop_->fd(), POLLIN, 0}}};
  while (entries[1].revents == 0) {
    if (WaitForEvents(entries) <= 0 || entries[0].revents == 0) continue;
    // The program has closed our descriptor.
    if (entries[0].revents != POLLIN) {
      entries[0].fd = -1;
      continue;
    }
    const std::lock_guard hold(watches_mutex_);
    PauseCopies();
    while (const std::optional<AddressRange> range = events_->Read()) MarkLost(*range);
    for (Copier* copier = copiers_.first(); copier != nullptr; copier = copier->next) {
      copier->state.alerts &= ~CopyState::kPaused;
      copier->state.alerts.notify_all();
    }
  }
  stop_->Clear();
  // Whatever is still registered must not wait for a thread that has ended.
  events_.reset();
  running_ = false;
}

void UnmapWatcher::PauseCopies() {
  Copier* const first = copiers_.first();
  for (Copier* copier = first; copier != nullptr; copier = copier->next) {
    copier->state.alerts |= CopyState::kPaused;
  }
  Membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
  for (Copier* copier = first; copier != nullptr; copier = copier->next) {
    // A copy never ends if a signal handler interrupted it and made the munmap() that waits for us.
    if (!SpinUntil([&] { return copier->state.running == nullptr || copier->stuck; }, kPatience)) {
      copier->stuck = true;
    }
  }
}

void UnmapWatcher::MarkLost(AddressRange range) {
  for (Watch& watch : watches_) {
    if (range.end <= watch.lost.begin() || range.begin >= watch.lost.end()) continue;
    if (!watch.lost.any()) CountLostRegion(watch, 1);
    watch.lost.Mark(range.begin, range.end);
    watch.newly_lost = true;
    newly_lost_ = true;
  }
}

void UnmapWatcher::CountLostRegion(const Watch& watch, int change) {
  for (Copier* copier = copiers_.first(); copier != nullptr; copier = copier->next) {
    if (copier->device == &watch.copier) copier->state.alerts += change;
  }
}

}  // namespace metaroce::internal
