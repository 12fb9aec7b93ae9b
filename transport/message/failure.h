#ifndef METAROCE_TRANSPORT_MESSAGE_FAILURE_H_
#define METAROCE_TRANSPORT_MESSAGE_FAILURE_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "metaroce/request.h"

namespace metaroce::transport {

// Why a request or a queue failed: a status for programs to test, and a readable message.
struct Failure {
  Failure(CompletionStatus kind, std::string_view text);

  // What the requests behind the failed one report.
  Failure Flushed(CompletionStatus kind = CompletionStatus::kFlushed) const;
  // Whether the peer or the network caused it, and not our own program.
  bool IsRemote() const;

  CompletionStatus status;
  absl::Status cause;
};

// A duration as it appears in error messages, such as "4s".
std::string InWords(Duration duration);

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_FAILURE_H_
