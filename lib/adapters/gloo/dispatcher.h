// Takes a device's completions, and gives each to its connection. It also has what all the contexts
// of the device share: a lock, the main completion queue, and memory for messages.
//
// Of the threads that wait, one at a time is the leader, which handles the completions for all.
// When none waits the dispatcher's own thread does, so that a posted receive fills without a call.

#ifndef METAROCE_LIB_ADAPTERS_GLOO_DISPATCHER_H_
#define METAROCE_LIB_ADAPTERS_GLOO_DISPATCHER_H_

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>
#include <vector>

#include "base/net/wait.h"
#include "base/process/exit.h"
#include "lib/adapters/gloo/further_shards.h"
#include "metaroce/device.h"

namespace metaroce::gloo_transport {

class PeerConnection;

// Registered room for one message.
struct Block {
  std::vector<std::byte> bytes;
  MemoryRegion region;
};

class Dispatcher {
 public:
  using Lock = std::unique_lock<std::mutex>;

  static absl::StatusOr<std::shared_ptr<Dispatcher>> Open(Device device);
  Dispatcher(Device device, ProtectionDomain domain, CompletionQueue cq,
             SharedReceiveQueue receives);
  ~Dispatcher();

  Device& device() { return device_; }
  ProtectionDomain& domain() { return domain_; }
  CompletionQueue& cq() { return cq_; }
  SharedReceiveQueue& receives() { return receives_; }
  FurtherShards& further_shards() { return further_shards_; }

  Lock Hold() { return Lock(mutex_); }

  // The rest need the lock.

  // Handles completions until `done`, and returns whether that came before the deadline.
  bool WaitUntil(Lock& lock, Time deadline, const std::function<bool()>& done);
  // Waits, for a bounded time, until the peers have all that was sent on these connections.
  void AwaitAcks(Lock& lock,
                 const std::function<std::vector<const PeerConnection*>()>& connections);
  // After a change that no completion caused.
  void Wake() { changed_.notify_all(); }

  void Attach(uint32_t qp_number, PeerConnection& connection) {
    connections_[qp_number] = &connection;
  }
  void Detach(uint32_t qp_number) { connections_.erase(qp_number); }

  absl::StatusOr<Block> TakeBlock();
  void ReturnBlock(Block block) { spare_.push_back(std::move(block)); }

 private:
  enum class Exit : uint8_t { kNotYet, kBegun, kDone };

  absl::Status Start();
  void Run();
  void AwaitLeaving();
  void Leave(Lock& lock);
  void Lead(Lock& lock, Duration timeout);
  std::optional<Completion> WaitOnAllShards(Duration timeout);
  void Drain();
  void DrainFurtherShards();
  void HandleFromMainQueue(const Completion& completion);
  void Handle(const Completion& completion);

  Device device_;
  ProtectionDomain domain_;
  CompletionQueue cq_;
  SharedReceiveQueue receives_;
  FurtherShards further_shards_{device_};
  std::vector<Completion> deferred_failures_;  // Of further shards; see Drain().
  std::vector<Block> inbox_;
  std::vector<Block> spare_;
  std::unordered_map<uint32_t, PeerConnection*> connections_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool has_leader_ = false;
  bool had_waiter_ = false;  // Since our thread last looked.
  bool stopping_ = false;
  // exit() looks at these two without the lock.
  std::atomic<Exit> exit_ = Exit::kNotYet;
  std::atomic<uint32_t> leader_rounds_ = 0;
  Wakeup wake_;
  std::thread thread_;
  std::optional<ExitHook> exit_hook_;
};

}  // namespace metaroce::gloo_transport

#endif  // METAROCE_LIB_ADAPTERS_GLOO_DISPATCHER_H_
