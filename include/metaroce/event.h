#ifndef METAROCE_EVENT_H_
#define METAROCE_EVENT_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "metaroce/request.h"

namespace metaroce {

enum class EventKind : uint8_t {
  kCompletionQueueOverflow,  // Once for a completion queue (§5.3.5).
  kCompletionLost,           // Once for each tag whose completion did not fit.
  kTagError,        // A tag stopped serving its peer (§5.3), or has `fails_whole` and failed.
  kQueuePairError,  // A QP failed, and all its tags with it (§5.3.4).
  kPortDown,        // A plane's link lost its carrier (§7.5.5). No QP fails for that.
  kPortUp,
  kSharedReceivesLow,  // See SharedReceiveQueue::SetLimit().
};

std::string_view Name(EventKind kind);

// An error that belongs to no request, or that a program with no request pending would miss.
struct AsyncEvent {
  EventKind kind = EventKind::kQueuePairError;
  uint32_t qp_number = 0;
  uint8_t tag = 0;
  uint64_t cq_id = 0;  // For the first two kinds: CompletionQueueOptions::id.
  absl::Status cause = {};
  uint8_t plane = 0;  // For kPortDown and kPortUp.
  // For kTagError and kQueuePairError: the kind of failure, and whether a completion reports it
  // too.
  CompletionStatus status = CompletionStatus::kSuccess;
  bool in_completion = false;
  uint64_t srq_id = 0;  // For kSharedReceivesLow: SharedReceiveQueueOptions::id.
};

}  // namespace metaroce

#endif  // METAROCE_EVENT_H_
