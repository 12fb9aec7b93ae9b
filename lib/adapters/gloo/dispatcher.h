// What all the contexts of one device share: a lock, a completion queue, and memory for messages.
//
// Of the threads that wait, one at a time leads: it takes the completions and handles them for all.
// When none waits the hub's own thread does, so that a posted receive needs no call to be filled.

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
#include "metaroce/device.h"

namespace metaroce::gloo_transport {

class Link;

// Up to this size a transfer travels inside its first message.
inline constexpr size_t kMaxEagerBytes = 16 << 10;
inline constexpr size_t kMaxMessageBytes = kMaxEagerBytes + 64;

// Registered room for one message.
struct Block {
  std::vector<std::byte> bytes;
  MemoryRegion region;
};

class Hub {
 public:
  using Lock = std::unique_lock<std::mutex>;

  static absl::StatusOr<std::shared_ptr<Hub>> Open(Device device);
  Hub(Device device, ProtectionDomain domain, CompletionQueue cq, SharedReceiveQueue receives);
  ~Hub();

  Device& device() { return device_; }
  ProtectionDomain& domain() { return domain_; }
  CompletionQueue& cq() { return cq_; }
  SharedReceiveQueue& receives() { return receives_; }

  Lock Hold() { return Lock(mutex_); }

  // The rest need the lock.

  // Handles completions until `done`, and returns whether that came before the deadline.
  bool WaitUntil(Lock& lock, Time deadline, const std::function<bool()>& done);
  // Waits, for a bounded time, until the peers have all that was sent on these links.
  void Settle(Lock& lock, const std::function<std::vector<const Link*>()>& links);
  // After a change that no completion caused.
  void Wake() { changed_.notify_all(); }

  void Attach(uint32_t qp_number, Link& link) { links_[qp_number] = &link; }
  void Detach(uint32_t qp_number) { links_.erase(qp_number); }

  absl::StatusOr<Block> TakeBlock();
  void ReturnBlock(Block block) { spare_.push_back(std::move(block)); }

 private:
  enum class Exit : uint8_t { kNotYet, kBegun, kSettled };

  absl::Status Start();
  void Run();
  void AwaitLeaving();
  void Leave(Lock& lock);
  void Lead(Lock& lock, Duration timeout);
  void Drain();
  void Handle(const Completion& completion);

  Device device_;
  ProtectionDomain domain_;
  CompletionQueue cq_;
  SharedReceiveQueue receives_;
  std::vector<Block> inbox_;
  std::vector<Block> spare_;
  std::unordered_map<uint32_t, Link*> links_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool led_ = false;
  bool visited_ = false;  // By a waiter, since our thread last looked.
  bool stopping_ = false;
  // exit() looks at these two without the lock.
  std::atomic<Exit> exit_ = Exit::kNotYet;
  std::atomic<uint32_t> leads_ = 0;
  Wakeup wake_;
  std::thread thread_;
  std::optional<ExitHook> exit_hook_;
};

}  // namespace metaroce::gloo_transport

#endif  // METAROCE_LIB_ADAPTERS_GLOO_DISPATCHER_H_
