// What goes into a work queue, and what comes out of a completion queue.

#ifndef METAROCE_REQUEST_H_
#define METAROCE_REQUEST_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/status.h"

namespace metaroce {

struct RequestOptions {
  // Comes back in the request's completion.
  uint64_t id = 0;
  // Shows in the peer's completion. With it, a write consumes one of the peer's receives.
  std::optional<uint32_t> immediate = {};
  // A hint that another post follows at once, so that they can leave together.
  bool more = false;
};

struct ReceiveOptions {
  // Comes back in the receive's completion.
  uint64_t id = 0;
};

enum class Operation : uint8_t {
  kSend,
  kWrite,
  kReceive,       // A send landed in the receive's buffer.
  kReceiveWrite,  // A write with immediate landed; the receive's own buffer is untouched.
};

enum class CompletionStatus : uint8_t {
  kSuccess,
  kFlushed,               // An earlier failure stopped the queue (§5.3.3).
  kCompleteFlushed,       // The same, but the peer had acknowledged all of this request.
  kLocalProtectionError,  // The buffer's region was destroyed while the request was pending.
  kLocalLengthError,      // A send was longer than this receive.
  kRemoteAccessError,     // The peer refused the key, the range or the permission.
  kRemoteInvalidRequest,  // The peer could not accept the message, such as a send too long.
  kRemoteOperationError,  // The peer's queue has failed or closed.
  kPeerUnreachable,       // Nothing was acknowledged within the timeout.
  kPeerNotReady,          // The peer had no queue pair, or no receive, for too long.
};

// Names in lower case, such as "remote access error".
std::string_view Name(Operation operation);
std::string_view Name(CompletionStatus status);

struct Completion {
  uint64_t id = 0;
  // The length of the message, if it succeeded. A write of more than 65,536 packets travels as
  // several messages, and its kReceiveWrite counts only the last.
  uint64_t bytes = 0;
  std::optional<uint32_t> immediate = {};
  uint32_t qp_number = 0;
  uint8_t tag = 0;
  Operation operation = Operation::kSend;
  CompletionStatus status = CompletionStatus::kSuccess;
  // OK on success. Otherwise it says, for a person, what went wrong and with which peer.
  absl::Status cause = {};

  bool ok() const { return status == CompletionStatus::kSuccess; }
};

}  // namespace metaroce

#endif  // METAROCE_REQUEST_H_
