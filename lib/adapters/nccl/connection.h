// One end of a one-way connection: a queue pair with a domain and a completion queue of its own.
// NCCL makes the calls that move data from one thread at a time, so they take no lock.
//
// That one thread serves all the connections of a communicator. A call that polls or sends does the
// shard's work itself, which is quickest for small messages but uses one core. So while its
// messages are large a connection is "in bulk": its shard's thread does the sending and receiving,
// and the completion queue is polled only after a notification.

#ifndef METAROCE_LIB_ADAPTERS_NCCL_CONNECTION_H_
#define METAROCE_LIB_ADAPTERS_NCCL_CONNECTION_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include "base/process/fork.h"
#include "lib/adapters/nccl/node.h"
#include "lib/adapters/nccl/offer.h"
#include "metaroce/metaroce.h"

namespace metaroce::nccl {

class Connection;

// A send, or a grouped receive.
struct Request {
  Connection* connection = nullptr;
  size_t count = 0;
  // Bit i: buffer i is still to complete.
  uint32_t waiting = 0;
  // The room in each buffer, until it completes.
  std::array<int, kMaxGroup> sizes = {};
};

class Connection {
 public:
  struct Parts {
    static absl::StatusOr<Parts> Make(std::shared_ptr<Node> node, Direction direction);

    std::shared_ptr<Node> node;
    // While it is false, the queue is empty and a notification has been requested.
    std::shared_ptr<std::atomic<bool>> needs_poll;
    ProtectionDomain domain;
    CompletionQueue cq;
    QueuePair qp;
  };

  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  // Drops the pending requests.
  virtual ~Connection() = default;

  const HomeProcess& home() const { return home_; }

  virtual absl::StatusOr<MemoryRegion> Register(void* data, size_t size) = 0;

  // Once it returns true, it has filled `sizes`, unless that is null, and the request is gone.
  absl::StatusOr<bool> Test(Request& request, int* sizes);

 protected:
  Connection(Parts parts, size_t requests);

  // Takes completions. The first failure is returned ever after.
  absl::Status Poll();
  // Gets the successful ones.
  virtual absl::Status Complete(const Completion& completion) = 0;

  // Call for each message. The room in a receive says nothing of the message's size, so the latest
  // message decides for the next.
  void NoteMessageSize(size_t bytes);
  bool in_bulk() const { return in_bulk_; }
  // Has the shard's thread send whatever a post has left unsent.
  void HandOver() { parts_.cq.RequestNotification(); }

  // The request that Claim() will take, or null if all are in use.
  Request* Spare() { return spare_.empty() ? nullptr : spare_.back(); }
  Request* Claim(size_t count);
  size_t NumberOf(const Request& request) const { return &request - requests_.data(); }
  Request& request(size_t number) { return requests_[number]; }

  // `region` may be null if `size` is 0.
  static absl::StatusOr<LocalBuffer> Locate(void* data, size_t size, const MemoryRegion* region);

  ProtectionDomain& domain() { return parts_.domain; }
  QueuePair& qp() { return parts_.qp; }

 private:
  absl::Status ProbeIfQuiet();

  HomeProcess home_;
  Parts parts_;
  std::vector<Request> requests_;
  std::vector<Request*> spare_;
  std::array<Completion, 16> completions_;
  absl::Status failure_;
  bool in_bulk_ = false;
  Time next_check_ = {};
  bool quiet_ = false;  // Nothing has completed since ProbeIfQuiet() last checked.
  bool probing_ = false;
};

}  // namespace metaroce::nccl

#endif  // METAROCE_LIB_ADAPTERS_NCCL_CONNECTION_H_
