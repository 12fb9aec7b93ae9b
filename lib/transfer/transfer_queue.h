// The batches to one peer. Each waits its turn, learns its target, moves its runs, and has its
// message sent once all before it have ended.
//
// Targets are remembered, so most batches start at once. What we remember may be out of date, since
// the program can learn of a new buffer before we do. A batch that does not fit its target, or
// finds it gone before a run has completed, therefore asks again.

#ifndef METAROCE_LIB_TRANSFER_TRANSFER_QUEUE_H_
#define METAROCE_LIB_TRANSFER_TRANSFER_QUEUE_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "lib/transfer/data_qps.h"
#include "lib/transfer/local_device.h"
#include "lib/transfer/message_stream.h"
#include "lib/transfer/protocol.h"
#include "lib/transfer/transfer.h"

namespace metaroce::transfer::internal {

class TransferQueue final : private DataQps::Listener {
 public:
  TransferQueue(LocalDevice& device, uint32_t first_shard, ControlPath& control,
                MessageStream& messages);

  DataQps& qps() { return *qps_; }

  void Add(Transfer transfer);
  // It ends, always well, when all that have been added have ended.
  void AddFlush(std::shared_ptr<BatchState> flush);

  absl::Status Handle(const Found& found);
  absl::Status Handle(const Missing& missing);
  void Handle(const Forget& forget);
  // The peer has that many of our messages, in all.
  void OnDelivered(uint64_t messages);

  // Ends all that is pending. The queue can then only be destroyed.
  void FailAll(const absl::Status& cause);

  bool empty() const { return transfers_.empty() && notifying_.empty(); }

 private:
  void OnMoved(const Run& run) override;
  void OnFailed(const Run& run, const Completion& completion) override;
  void OnReturned(Run run) override;
  void OnRoom() override;

  bool MayStart(const Transfer& transfer) const;
  void Start(Transfer& transfer);
  void Ask(Transfer& transfer);
  // Returns whether all that can be posted has been.
  bool PostRuns();
  // Takes the next step of a transfer that has its target, or has failed.
  void Advance(Transfer& transfer);
  void EndData(Transfer& transfer);
  void SendMessages();
  void EndFlushes();

  LocalDevice& device_;
  ControlPath& control_;
  MessageStream& messages_;

  uint64_t added_ = 0;
  // In the order of the calls: from the oldest whose data has not ended, and before those, the ones
  // whose message is on its way.
  std::deque<Transfer> transfers_;
  std::deque<Transfer> notifying_;
  uint64_t delivered_ = 0;
  // Each with the number of batches before it.
  std::deque<std::pair<uint64_t, std::shared_ptr<BatchState>>> flushes_;

  uint64_t started_ = 0;
  std::vector<Transfer*> active_;  // Started, and their data has not ended.
  std::deque<Transfer*> asking_;
  std::deque<Transfer*> posting_;
  std::map<std::string, std::shared_ptr<Target>> targets_;

  std::optional<DataQps> qps_;
};

}  // namespace metaroce::transfer::internal

#endif  // METAROCE_LIB_TRANSFER_TRANSFER_QUEUE_H_
