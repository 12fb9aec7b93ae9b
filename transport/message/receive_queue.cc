#include "transport/message/receive_queue.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"

namespace metaroce::transport {

absl::Status ReceiveQueue::Post(const LocalBuffer& buffer, const ReceiveOptions& options) {
  METAROCE_RETURN_IF_ERROR(
      context_.regions.CheckLocal(context_.domain, buffer, Access::kLocalWrite));
  if (receives_.size() == depth_) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "the receive queue holds %d receives; wait for a completion, or raise receive_depth",
        depth_));
  }
  receives_.Push({options.id, {buffer, context_}});
  if (flushed_) Fail(*flushed_);
  return absl::OkStatus();
}

void ReceiveQueue::Complete(Operation operation, uint64_t bytes,
                            std::optional<uint32_t> immediate) {
  Finish({.bytes = bytes, .immediate = immediate, .operation = operation});
}

void ReceiveQueue::Fail(const Failure& failure) {
  Finish({.operation = Operation::kReceive, .status = failure.status, .cause = failure.cause});
}

void ReceiveQueue::Stop(const Failure& failure) {
  if (flushed_) return;
  cause_ = failure.cause;
  flushed_ = failure.Flushed();
  while (!receives_.empty()) Fail(*flushed_);
}

void ReceiveQueue::Finish(Completion completion) {
  completion.id = receives_.front().id;
  completion.qp_number = context_.qp_number;
  completion.tag = tag_;
  completions_.Push(std::move(completion));
  receives_.Pop();
  ++oldest_;
}

}  // namespace metaroce::transport
