// Tells regions of their pages that have been unmapped, so that a stale key cannot reach what is
// mapped there later.
//
// A call that unmaps a watched page waits in the kernel until our thread reads its event. The
// thread first pauses every shard's copies, and lets them go on only once it has marked the pages.
// So when that call returns, no copy is in those pages, and none will be.
//
// The unmapping thread may hold any lock, such as malloc's or a shard's. So our thread never
// allocates or frees, and its one lock is never held by a thread that does.

#ifndef METAROCE_LIB_CORE_MEMORY_UNMAP_WATCHER_H_
#define METAROCE_LIB_CORE_MEMORY_UNMAP_WATCHER_H_

#include <atomic>
#include <cstddef>
#include <list>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "base/net/wait.h"
#include "lib/core/memory/copiers.h"
#include "lib/core/memory/range_counts.h"
#include "lib/core/memory/unmap_events.h"
#include "transport/memory/lost_pages.h"

namespace metaroce::internal {

// Any thread may call it.
class UnmapWatcher {
 public:
  struct Watch {
    Watch(Copier& its_copier, AddressRange pages)
        : copier(its_copier), lost(pages.begin, pages.end), counted{pages} {}

    Copier& copier;
    transport::LostPages lost;
    std::vector<AddressRange> counted;  // The ranges that it has added to `counts_`.
    std::atomic<bool> newly_lost = false;
  };
  using Ticket = std::list<Watch>::iterator;

  explicit UnmapWatcher(Copiers& copiers) : copiers_(copiers) {}

  // The thread runs from the first Add() until the last shard has left.
  void Join(Copier& shard, Copier& first_shard);
  void Leave(Copier& shard);

  // Nothing if the kernel cannot watch this memory. The range must not be empty.
  std::optional<Ticket> Add(Copier& copier, AddressRange range);
  void Remove(Ticket watch);
  // Another thread can map the addresses again before the call that unmapped them has told us.
  // This waits for any such call, at the price of a system call. It takes no lock.
  void AwaitUnmapping() const;

 private:
  bool Start();
  void UncountLostPages();
  void Unregister(AddressRange range);

  void Run();
  void PauseCopies();
  void MarkLost(AddressRange range);
  void CountLostRegion(const Watch& watch, int change);

  Copiers& copiers_;

  std::mutex mutex_;  // For the callers. The thread never takes it.
  size_t shards_ = 0;
  bool forbidden_ = false;
  size_t most_runs_ = 0;
  RangeCounts counts_;  // Of the watches on each page that is registered with the kernel.
  std::optional<UnmapEvents> events_;
  std::optional<Wakeup> stop_;
  std::thread thread_;
  std::atomic<bool> running_ = false;

  std::mutex watches_mutex_;
  std::list<Watch> watches_;  // Changing it takes both locks.
  bool newly_lost_ = false;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_MEMORY_UNMAP_WATCHER_H_
