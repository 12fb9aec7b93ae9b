// What goes into a work queue, and what comes out of a completion queue.

#ifndef METAROCE_REQUEST_H_
#define METAROCE_REQUEST_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "metaroce/buffer.h"
#include "metaroce/memory_window.h"
#include "metaroce/time.h"

namespace metaroce {

inline constexpr size_t kMaxInlineBytes = 1024;

struct RequestOptions {
  // Comes back in the request's completion.
  uint64_t id = 0;
  // Shows in the peer's completion. With it, a write or a read consumes one of the peer's receives.
  std::optional<uint32_t> immediate = {};
  // For a send without an immediate: a remote key, invalidated when the peer's receive completes.
  std::optional<uint32_t> invalidate_key = {};
  // If false, only a failure gives a completion.
  bool signalled = true;
  // For a send or a write of up to kMaxInlineBytes: the post copies them, so they need no region.
  bool inline_data = false;
  // Neither this request nor any later one starts until all earlier ones have completed (§3.1).
  bool fence = false;
  // On an unordered queue: this one completes only after all earlier ones (§3.3.3).
  bool completion_fence = false;
  // A hint that another post follows at once, so that they can leave together.
  bool more = false;
  // The peer's completion is one that Notify::kSolicited waits for.
  bool solicited = false;
  // As in verbs: a bad buffer, length or alignment fails the request in its turn, and not the post.
  // The peer then judges an atomic's alignment, and judges a read or atomic before we do.
  bool defer_errors = false;
};

struct ReceiveOptions {
  // Comes back in the receive's completion.
  uint64_t id = 0;
  // On an unordered queue: this one completes only after all earlier messages (§3.3.3).
  bool completion_fence = false;
  // As in verbs: a bad buffer fails the receive when its message comes, and not the post. A write
  // or read with immediate that no region allows also fails it, where it would be flushed.
  bool defer_errors = false;
};

struct PingOptions {
  uint64_t id = 0;
  uint32_t plane = 0;
  // Of payload, up to the MTU. The peer sends them back.
  uint32_t bytes = 0;
  // Up to 4 s. A ping is sent once, so a lost packet fails it.
  Duration timeout = std::chrono::seconds(1);
};

enum class Operation : uint8_t {
  kSend,
  kWrite,
  kRead,
  kFetchAdd,
  kCompareSwap,
  kPing,
  kReceive,       // A send landed in the receive's buffer. A receive that failed is this too.
  kReceiveWrite,  // A write with immediate landed; the receive's own buffer is untouched.
  kReceiveRead,   // The peer has all the data of its read with immediate; no buffer is used.
  kBind,
  kInvalidate,
};

// One request of a list for Tag::Post(). Its members are the arguments of the call for its
// operation.
struct WorkRequest {
  Operation operation = Operation::kSend;
  KeptBuffers local = {};
  RemoteBuffer remote = {};  // kInvalidate takes its key from here.
  RequestOptions options = {};
  uint64_t swap_or_add = 0;
  uint64_t compare = 0;
  const Binding* binding = nullptr;  // It must last until the post.
};

enum class CompletionStatus : uint8_t {
  kSuccess,
  kFlushed,               // An earlier failure stopped the queue (§5.3.3).
  kCompleteFlushed,       // The same, but this one had been carried out in full.
  kLocalProtectionError,  // The buffer's region is gone, or (defer_errors) never allowed it.
  kLocalLengthError,      // A send too long for this receive, or (defer_errors) for the wire.
  kInvalidationError,     // The send for this receive named a key that it may not invalidate.
  kRemoteAccessError,     // The peer refused the key, the range or the permission.
  kRemoteInvalidRequest,  // The peer could not accept the message, such as a send too long.
  kRemoteOperationError,  // The peer's queue has failed or closed.
  kPeerUnreachable,       // Nothing was acknowledged within the timeout.
  kPeerNotReady,          // The peer had no such queue pair for too long.
  kTimedOut,              // The request took longer than `request_timeout`.
  kPeerHasNoReceive,      // The peer had no receive, or no such tag, within `brnr_timeout`.
  kWindowError,           // A window could not be bound or invalidated like that.
};

// Names in lower case, such as "remote access error".
std::string_view Name(Operation operation);
std::string_view Name(CompletionStatus status);

struct Completion {
  uint64_t id = 0;
  // The length of the message, if it succeeded.
  uint64_t bytes = 0;
  std::optional<uint32_t> immediate = {};
  std::optional<uint32_t> invalidated_key = {};
  Duration round_trip = Duration::zero();  // Of a ping.
  uint32_t qp_number = 0;
  uint8_t tag = 0;
  Operation operation = Operation::kSend;
  CompletionStatus status = CompletionStatus::kSuccess;
  // Of a receive: the sender asked for it, or is an implementation that has no way to ask.
  bool solicited = false;
  // OK on success. Otherwise its message says what went wrong and with which peer.
  absl::Status cause = {};
  uint32_t source_qp_number = 0;  // Of a datagram's receive; otherwise 0.
  Time time = {};                 // When it was added, if the queue has `timestamps`.

  bool ok() const { return status == CompletionStatus::kSuccess; }
};

}  // namespace metaroce

#endif  // METAROCE_REQUEST_H_
