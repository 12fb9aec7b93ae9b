#include "metaroce/event.h"
#include "metaroce/request.h"

namespace metaroce {

std::string_view Name(Operation operation) {
  switch (operation) {
    case Operation::kSend:
      return "send";
    case Operation::kWrite:
      return "write";
    case Operation::kRead:
      return "read";
    case Operation::kFetchAdd:
      return "fetch-add";
    case Operation::kCompareSwap:
      return "compare-swap";
    case Operation::kPing:
      return "ping";
    case Operation::kReceive:
      return "receive";
    case Operation::kReceiveWrite:
      return "receive of a write";
    case Operation::kReceiveRead:
      return "receive of a read";
    case Operation::kBind:
      return "bind";
    case Operation::kInvalidate:
      return "invalidate";
  }
  return "unknown operation";
}

std::string_view Name(CompletionStatus status) {
  switch (status) {
    case CompletionStatus::kSuccess:
      return "success";
    case CompletionStatus::kFlushed:
      return "flushed";
    case CompletionStatus::kCompleteFlushed:
      return "complete, but flushed";
    case CompletionStatus::kLocalProtectionError:
      return "local protection error";
    case CompletionStatus::kLocalLengthError:
      return "local length error";
    case CompletionStatus::kInvalidationError:
      return "invalidation error";
    case CompletionStatus::kRemoteAccessError:
      return "remote access error";
    case CompletionStatus::kRemoteInvalidRequest:
      return "remote invalid request";
    case CompletionStatus::kRemoteOperationError:
      return "remote operation error";
    case CompletionStatus::kPeerUnreachable:
      return "peer unreachable";
    case CompletionStatus::kPeerNotReady:
      return "peer not ready";
    case CompletionStatus::kTimedOut:
      return "timed out";
    case CompletionStatus::kPeerHasNoReceive:
      return "peer has no receive";
    case CompletionStatus::kWindowError:
      return "window error";
  }
  return "unknown status";
}

std::string_view Name(EventKind kind) {
  switch (kind) {
    case EventKind::kCompletionQueueOverflow:
      return "completion queue overflow";
    case EventKind::kCompletionLost:
      return "completion lost";
    case EventKind::kTagError:
      return "tag error";
    case EventKind::kQueuePairError:
      return "queue pair error";
    case EventKind::kPortDown:
      return "port down";
    case EventKind::kSharedReceivesLow:
      return "shared receives low";
    case EventKind::kPortUp:
      return "port up";
  }
  return "unknown event";
}

}  // namespace metaroce
