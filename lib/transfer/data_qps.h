// Each end of a connection has QPs of its own for its writes and reads, one for each shard that it
// has come to need. A request that fails stops its QP (§5.3.3), and so that QP is replaced. What
// the old one had left undone is handed back only once the peer has replaced its end too, since a
// packet of it could otherwise land after its batch had ended.

#ifndef METAROCE_LIB_TRANSFER_DATA_QPS_H_
#define METAROCE_LIB_TRANSFER_DATA_QPS_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "lib/transfer/local_device.h"
#include "lib/transfer/plan.h"
#include "lib/transfer/protocol.h"

namespace metaroce::transfer::internal {

struct Transfer;

// Requests of one batch that are posted together, with one completion.
struct Run {
  static constexpr size_t kMaxRequests = 128;

  Transfer* transfer = nullptr;
  std::vector<Block> blocks = {};
  uint64_t bytes = 0;
};

// What the parts of a connection ask of it.
class ControlPath {
 public:
  virtual void Send(Control message) = 0;
  // The connection ends soon, but not within this call.
  virtual void Lose(const absl::Status& cause) = 0;

 protected:
  ~ControlPath() = default;
};

class DataQps {
 public:
  class Listener {
   public:
    virtual void OnMoved(const Run& run) = 0;
    virtual void OnFailed(const Run& run, const Completion& completion) = 0;
    // It was behind one that failed.
    virtual void OnReturned(Run run) = 0;
    // Follows each of the above, or several.
    virtual void OnRoom() = 0;

   protected:
    ~Listener() = default;
  };

  DataQps(LocalDevice& device, uint32_t first_shard, ControlPath& control, Listener& listener)
      : device_(device), first_shard_(first_shard), control_(control), listener_(listener) {}

  void SetPeerShards(uint64_t shards);
  // How many it may come to have.
  size_t limit() const { return limit_; }

  // The least loaded that has room for a run, if any. It asks for another when that would help.
  std::optional<size_t> Choose();
  void Post(size_t index, Run run, Direction direction, LocalBuffer local, RemoteBuffer remote);
  absl::Status Handle(const QpOpened& opened);

 private:
  struct Slot {
    std::optional<QueuePair> qp;
    std::optional<LocalDevice::Subscription> subscription;
    bool open = false;
    std::deque<Run> runs;
    uint64_t bytes = 0;
    size_t requests = 0;
    // Of the first run, until the QP is open again.
    std::optional<Completion> failure;
    // Flushes that no request of ours explains, since the last success.
    int unexplained = 0;
  };

  void Open(size_t index);
  void OnCompletion(size_t index, const Completion& completion);

  LocalDevice& device_;
  uint32_t first_shard_;
  ControlPath& control_;
  Listener& listener_;
  size_t limit_ = 1;
  std::deque<Slot> slots_;
  std::vector<WorkRequest> requests_;
};

}  // namespace metaroce::transfer::internal

#endif  // METAROCE_LIB_TRANSFER_DATA_QPS_H_
