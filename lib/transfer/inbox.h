#ifndef METAROCE_LIB_TRANSFER_INBOX_H_
#define METAROCE_LIB_TRANSFER_INBOX_H_

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/net/wait.h"
#include "metaroce/handle.h"

namespace metaroce::transfer::internal {

// The messages, and the reports of lost peers, that Endpoint::Wait() has yet to give.
class Inbox {
 public:
  struct Entry {
    std::shared_ptr<Connection> from;
    absl::StatusOr<std::string> data;
  };

  void Add(Entry entry);
  // For a peer that the program has closed, and so knows to be gone.
  void DropReport(const Connection& connection);
  // While `cause` is an error, no message can come, and nobody waits for one.
  void SetIdle(absl::Status cause);

  // Take() needs an entry, which there is once this returns OK.
  absl::Status AwaitEntry(std::unique_lock<std::mutex>& hold, const Deadline& deadline);
  Entry Take();
  void OnReady(std::function<void()> callback);

  // Connections then take no more messages, so that their senders wait.
  bool full() const { return bytes_ >= kMaxBytes; }

 private:
  static constexpr size_t kMaxBytes = size_t{64} << 20;
  // Nobody waits for these, so a server that never asks keeps only the latest.
  static constexpr size_t kMaxReports = 4096;

  bool ready() const { return !entries_.empty() || !idle_.ok(); }
  void Announce();

  std::deque<Entry> entries_;
  size_t bytes_ = 0;
  size_t reports_ = 0;
  absl::Status idle_;
  std::condition_variable changed_;
  std::vector<std::function<void()>> callbacks_;
};

}  // namespace metaroce::transfer::internal

#endif  // METAROCE_LIB_TRANSFER_INBOX_H_
