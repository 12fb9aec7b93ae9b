// A completion queue on each further shard of a device, for the queue pairs of striped_reads.h.
//
// To poll an empty queue is to do its shard's work, and a thread that polled them all would do all
// of the work on one core. So each queue is polled only after it has given a notification, and its
// shard is left to the shard's own thread. Every call but notified() needs the dispatcher's lock.

#ifndef METAROCE_LIB_ADAPTERS_GLOO_FURTHER_SHARDS_H_
#define METAROCE_LIB_ADAPTERS_GLOO_FURTHER_SHARDS_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/net/wait.h"
#include "lib/adapters/gloo/cores.h"
#include "metaroce/device.h"

namespace metaroce::gloo_transport {

// The most shards that a transfer is spread over, counting the first.
inline constexpr uint32_t kMaxStripes = 16;

class FurtherShards {
 public:
  explicit FurtherShards(Device& device);

  // If not, an eventfd could not be opened.
  bool valid() const { return wakeup_.valid(); }
  // Whether any queue has been made.
  bool in_use() const { return !queues_.empty(); }

  const Cores& cores() const { return cores_; }
  // How many shards this rank should use, counting the first.
  uint32_t shards() const { return shards_; }
  // Lowers shards() to this rank's part of the cores, unless the setting `threads` was given.
  void ShareCoresAmong(uint32_t ranks);

  // Makes a queue pair on the next of these shards in turn. It fails once the device has so many
  // that more would only cost memory.
  absl::StatusOr<QueuePair> CreateQueuePair(ProtectionDomain& domain,
                                            const QueuePairOptions& options);
  void OnQueuePairsDestroyed(size_t count) { queue_pairs_ -= count; }

  // Whether Take() may find something.
  bool notified() const { return notified_.load() != 0; }
  void Take(absl::FunctionRef<void(const Completion&)> handle);
  // Returns a descriptor that is readable once notified(), and until the next Arm(). Only the
  // thread that will call Take() may call it, but that thread does not need the lock.
  int Arm();

 private:
  absl::Status AddQueue();

  Device& device_;
  const Cores cores_ = Cores::OfThisProcess();
  uint32_t shards_;
  size_t queue_pairs_ = 0;
  size_t next_queue_ = 0;
  // Bit i stands for queue i. The queues' callbacks use these two, which must outlive them.
  std::atomic<uint32_t> notified_ = 0;
  Wakeup wakeup_;
  std::vector<CompletionQueue> queues_;
};

}  // namespace metaroce::gloo_transport

#endif  // METAROCE_LIB_ADAPTERS_GLOO_FURTHER_SHARDS_H_
