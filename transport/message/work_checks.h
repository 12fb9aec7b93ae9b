// What a send queue checks before it takes a request.

#ifndef METAROCE_TRANSPORT_MESSAGE_WORK_CHECKS_H_
#define METAROCE_TRANSPORT_MESSAGE_WORK_CHECKS_H_

#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "metaroce/request.h"
#include "transport/message/failure.h"
#include "transport/message/queue_context.h"

namespace metaroce::transport {

struct WorkLimits {
  uint64_t max_send_bytes;
  bool best_effort;
};

// Finds the errors that fail a post.
absl::Status CheckList(std::span<const WorkRequest> list, const QueueContext& context,
                       WorkLimits limits);
// Finds those of them that RequestOptions::defer_errors turns into a failed completion instead.
std::optional<Failure> CheckWork(const WorkRequest& work, const QueueContext& context,
                                 uint64_t max_send_bytes);
// The one of those that depends on the MTU.
std::optional<Failure> CheckLimit(Operation operation, uint64_t size, const QueueContext& context);
// Whether a NIC would send the request all the same, and so find the peer's errors before this one.
bool PeerJudgesFirst(const WorkRequest& work, const Failure& error, const QueueContext& context);

// For error messages: "a send".
const char* NameOf(Operation operation);

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_WORK_CHECKS_H_
