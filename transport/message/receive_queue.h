#ifndef METAROCE_TRANSPORT_MESSAGE_RECEIVE_QUEUE_H_
#define METAROCE_TRANSPORT_MESSAGE_RECEIVE_QUEUE_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "base/ring.h"
#include "metaroce/request.h"
#include "transport/message/completion_ring.h"
#include "transport/message/failure.h"
#include "transport/message/queue_context.h"
#include "transport/wire/sequence.h"

namespace metaroce::transport {

// The receives of one tag, numbered by CSN in posting order (§3.4).
class ReceiveQueue {
 public:
  ReceiveQueue(const QueueContext& context, uint8_t tag, uint32_t depth,
               CompletionRing& completions)
      : context_(context), completions_(completions), depth_(depth), tag_(tag) {}

  // Says which CSN the oldest receive has, whether or not it is posted yet.
  void Start(wire::Csn first) { oldest_ = first; }

  absl::Status Post(const LocalBuffer& buffer, const ReceiveOptions& options);
  absl::Status error() const { return flushed_ ? cause_ : absl::OkStatus(); }

  wire::Csn oldest() const { return oldest_; }
  wire::Csn newest() const { return oldest_ + receives_.size() - 1; }

  // Null if that receive is not posted.
  PostedBuffer* Find(wire::Csn csn) {
    return csn.Since(oldest_) < receives_.size() ? &receives_[csn.Since(oldest_)].buffer : nullptr;
  }

  // Each ends the oldest receive.
  void Complete(Operation operation, uint64_t bytes, std::optional<uint32_t> immediate);
  void Fail(const Failure& failure);

  // Flushes all receives, and any that are posted later (§5.3.3).
  void Stop(const Failure& failure);

 private:
  struct Receive {
    uint64_t id = 0;
    PostedBuffer buffer = {};
  };

  void Finish(Completion completion);

  const QueueContext& context_;
  CompletionRing& completions_;
  Ring<Receive> receives_;
  uint32_t depth_;
  wire::Csn oldest_;
  uint8_t tag_;
  std::optional<Failure> flushed_;
  absl::Status cause_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_RECEIVE_QUEUE_H_
