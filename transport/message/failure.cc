#include "transport/message/failure.h"

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace metaroce::transport {
namespace {

absl::StatusCode CodeOf(CompletionStatus status) {
  switch (status) {
    case CompletionStatus::kLocalProtectionError:
    case CompletionStatus::kInvalidationError:
    case CompletionStatus::kRemoteAccessError:
      return absl::StatusCode::kPermissionDenied;
    case CompletionStatus::kLocalLengthError:
    case CompletionStatus::kWindowError:
    case CompletionStatus::kRemoteInvalidRequest:
      return absl::StatusCode::kInvalidArgument;
    case CompletionStatus::kPeerUnreachable:
    case CompletionStatus::kPeerNotReady:
    case CompletionStatus::kPeerHasNoReceive:
      return absl::StatusCode::kUnavailable;
    case CompletionStatus::kTimedOut:
      return absl::StatusCode::kDeadlineExceeded;
    default:
      return absl::StatusCode::kAborted;
  }
}

}  // namespace

Failure::Failure(CompletionStatus kind, std::string_view text)
    : status(kind), cause(CodeOf(kind), absl::string_view(text.data(), text.size())) {}

Failure Failure::Flushed(CompletionStatus kind) const {
  return {kind, absl::StrCat("flushed because ", cause.message())};
}

bool Failure::IsRemote() const {
  switch (status) {
    case CompletionStatus::kRemoteAccessError:
    case CompletionStatus::kRemoteInvalidRequest:
    case CompletionStatus::kRemoteOperationError:
    case CompletionStatus::kPeerUnreachable:
    case CompletionStatus::kPeerNotReady:
    case CompletionStatus::kPeerHasNoReceive:
    case CompletionStatus::kTimedOut:
      return true;
    default:
      return false;
  }
}

std::string InWords(Duration duration) { return absl::FormatDuration(absl::FromChrono(duration)); }

}  // namespace metaroce::transport
