#ifndef METAROCE_LIB_TRANSFER_BATCH_STATE_H_
#define METAROCE_LIB_TRANSFER_BATCH_STATE_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/process/fork.h"
#include "metaroce/time.h"

namespace metaroce::transfer::internal {

// What a Batch shows. It has a mutex of its own, and so may outlast the endpoint.
class BatchState {
 public:
  // `subject` starts the message of a failure. With `borrows`, the memory has no owner.
  static std::shared_ptr<BatchState> Create(std::string subject, uint64_t bytes, bool borrows);
  ~BatchState();

  void AddMoved(uint64_t bytes) { moved_.fetch_add(bytes, std::memory_order_relaxed); }
  void End(const absl::Status& status);

  bool done();
  absl::Status Wait(Duration timeout);
  void OnDone(std::function<void()> callback);
  // Returns once the memory may go.
  void AwaitBorrowed();

  uint64_t moved() const { return moved_.load(std::memory_order_relaxed); }
  uint64_t total() const { return total_; }

 private:
  BatchState(std::string subject, uint64_t bytes, bool borrows)
      : subject_(std::move(subject)), total_(bytes), borrows_(borrows) {}

  const HomeProcess home_;
  const std::string subject_;
  const uint64_t total_;
  const bool borrows_;
  std::atomic<uint64_t> moved_ = 0;

  std::mutex mutex_;
  std::condition_variable ended_;
  std::optional<absl::Status> result_;
  bool result_seen_ = false;
  std::vector<std::function<void()>> callbacks_;
};

}  // namespace metaroce::transfer::internal

#endif  // METAROCE_LIB_TRANSFER_BATCH_STATE_H_
