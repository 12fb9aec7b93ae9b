#include "metaroce/request.h"

namespace metaroce {

std::string_view Name(Operation operation) {
  switch (operation) {
    case Operation::kSend:
      return "send";
    case Operation::kWrite:
      return "write";
    case Operation::kReceive:
      return "receive";
    case Operation::kReceiveWrite:
      return "receive of a write";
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
  }
  return "unknown status";
}

}  // namespace metaroce
