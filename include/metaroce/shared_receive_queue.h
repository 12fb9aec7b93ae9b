#ifndef METAROCE_SHARED_RECEIVE_QUEUE_H_
#define METAROCE_SHARED_RECEIVE_QUEUE_H_

#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "metaroce/buffer.h"
#include "metaroce/handle.h"
#include "metaroce/request.h"

namespace metaroce {

struct SharedReceiveQueueOptions {
  // How many receives may wait in it: 1 to 2^20.
  uint32_t depth = 1024;
  // Names the queue in an AsyncEvent.
  uint64_t id = 0;
};

// Receives that any number of tags consume, in the order in which their messages arrive (§3.4.1).
// Each completes on the tag that consumed it. One that is never consumed gives no completion.
class SharedReceiveQueue {
 public:
  absl::Status Receive(const Buffers& into, const ReceiveOptions& options = {});

  // Asks for one kSharedReceivesLow event, when a message next leaves fewer than `limit` receives
  // waiting. 0 cancels that.
  void SetLimit(uint32_t limit);
  // Changes the depth. It must cover the receives that are waiting.
  absl::Status Resize(uint32_t depth);

 private:
  friend class ProtectionDomain;
  friend struct internal::TagQueues;

  explicit SharedReceiveQueue(internal::Handle<internal::SharedReceiveQueueState> state)
      : state_(std::move(state)) {}

  internal::Handle<internal::SharedReceiveQueueState> state_;
};

}  // namespace metaroce

#endif  // METAROCE_SHARED_RECEIVE_QUEUE_H_
