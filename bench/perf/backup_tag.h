#ifndef METAROCE_BENCH_PERF_BACKUP_TAG_H_
#define METAROCE_BENCH_PERF_BACKUP_TAG_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "metaroce/metaroce.h"

namespace metaroce::bench {

// Carries numbered messages on a further tag of a QP, and so on whichever planes work. It sends
// nothing until it is used, and keeps the connection open after the QP has gone.
class BackupTag {
 public:
  struct Numbered {
    uint64_t number = 0;
    std::string text = {};
  };

  // `qp` is on the device's first shard.
  static absl::StatusOr<std::unique_ptr<BackupTag>> Open(Device& device, ProtectionDomain& domain,
                                                         QueuePair& qp);

  // One message is in flight at a time.
  bool sending() const { return sending_; }
  bool failed() const { return failed_; }
  // That of the message after the last one sent.
  uint64_t next_number() const { return next_number_; }

  void Send(uint64_t number, std::string_view text);
  // It may return early with nothing.
  std::optional<Numbered> Receive(Duration timeout);

 private:
  static constexpr size_t kSlotBytes = 64 << 10;
  static constexpr size_t kReceives = 4;
  static constexpr size_t kSendSlot = kReceives;

  BackupTag() = default;

  absl::Status PostReceive(size_t slot);

  std::vector<char> memory_ = std::vector<char>((kReceives + 1) * kSlotBytes);
  std::optional<MemoryRegion> region_;
  std::optional<CompletionQueue> cq_;
  std::optional<Tag> tag_;
  uint64_t next_number_ = 0;
  bool sending_ = false;
  bool failed_ = false;
};

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_BACKUP_TAG_H_
