#include "transport/message/work_checks.h"

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "transport/message/posted_buffers.h"

namespace metaroce::transport {
namespace {

// One request's messages must fit the message window together.
constexpr uint64_t kMaxMessagesPerRequest = kMessageWindow / 2;

bool IsAtomic(Operation operation) {
  return operation == Operation::kFetchAdd || operation == Operation::kCompareSwap;
}

bool HasData(Operation operation) {
  return operation == Operation::kSend || operation == Operation::kWrite;
}

// Out of line, so that the checks are small enough to be inlined.
template <typename... Values>
[[gnu::cold, gnu::noinline]] std::optional<Failure> WrongLength(
    const absl::FormatSpec<Values...>& format, Values... values) {
  return Failure(CompletionStatus::kLocalLengthError, absl::StrFormat(format, values...));
}

[[gnu::noinline]] std::optional<Failure> CheckAtomic(const WorkRequest& work, uint64_t size) {
  if (size != sizeof(uint64_t)) {
    return WrongLength("an atomic needs a local buffer of 8 bytes, not %d", size);
  }
  // The peer would answer a misaligned one by failing the whole QP (§5.5).
  if (work.remote.address % sizeof(uint64_t) == 0) return std::nullopt;
  return Failure(
      CompletionStatus::kRemoteInvalidRequest,
      absl::StrFormat("an atomic needs a target aligned to 8 bytes, not %#x", work.remote.address));
}

inline std::optional<Failure> CheckSize(const WorkRequest& work, uint64_t size,
                                        const QueueContext& context, uint64_t max_send_bytes) {
  if (IsAtomic(work.operation)) {
    if (std::optional<Failure> failure = CheckAtomic(work, size)) return failure;
  }
  const bool send = work.operation == Operation::kSend;
  if (!send && size > work.remote.size) {
    return WrongLength("%s of %d bytes does not fit its remote buffer of %d",
                       NameOf(work.operation), size, work.remote.size);
  }
  if (send && size > max_send_bytes) {
    return WrongLength("a send of %d bytes is over this queue's limit of %d; split it", size,
                       max_send_bytes);
  }
  return CheckLimit(work.operation, size, context);
}

// For any operation but a send or a write.
[[gnu::noinline]] absl::Status CheckFormWithoutData(const WorkRequest& work, bool best_effort) {
  const Operation operation = work.operation;
  const bool fetches = operation == Operation::kRead || IsAtomic(operation);
  if (!fetches && operation != Operation::kBind && operation != Operation::kInvalidate) {
    return absl::InvalidArgumentError(
        "the operation must be a send, write, read, atomic, bind or invalidation");
  }
  if (work.options.inline_data) {
    return absl::InvalidArgumentError("only a send or a write can have inline data");
  }
  if (work.options.immediate && operation != Operation::kRead) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%s cannot have an immediate", NameOf(operation)));
  }
  if (fetches && best_effort) {
    return absl::InvalidArgumentError("best_effort rules out reads and atomics");
  }
  if (operation == Operation::kBind && work.binding == nullptr) {
    return absl::InvalidArgumentError("a bind needs a binding");
  }
  const std::span<const LocalBuffer> local = work.local.list();
  if (!fetches && (local.size() > 1 || local[0].size > 0)) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%s takes no local buffer", NameOf(operation)));
  }
  return absl::OkStatus();
}

inline absl::Status CheckForm(const WorkRequest& work, bool best_effort) {
  const RequestOptions& options = work.options;
  if (options.invalidate_key && (work.operation != Operation::kSend || options.immediate)) {
    return absl::InvalidArgumentError("only a send without an immediate can invalidate a key");
  }
  return HasData(work.operation) ? absl::OkStatus() : CheckFormWithoutData(work, best_effort);
}

[[gnu::cold, gnu::noinline]] absl::Status RefuseList(std::span<const WorkRequest> list,
                                                     const WorkRequest& work,
                                                     const absl::Status& cause) {
  if (list.size() == 1) return absl::InvalidArgumentError(cause.message());
  return absl::InvalidArgumentError(absl::StrFormat("the request at index %d of the list: %s",
                                                    &work - list.data(), cause.message()));
}

[[gnu::cold, gnu::noinline]] std::optional<Failure> BadBuffers(const absl::Status& cause) {
  return Failure(CompletionStatus::kLocalProtectionError, std::string(cause.message()));
}

}  // namespace

[[gnu::flatten]] absl::Status CheckList(std::span<const WorkRequest> list,
                                        const QueueContext& context, WorkLimits limits) {
  for (const WorkRequest& work : list) {
    if (const absl::Status status = CheckForm(work, limits.best_effort); !status.ok()) {
      return RefuseList(list, work, status);
    }
    if (work.options.defer_errors) continue;
    if (const std::optional<Failure> error = CheckWork(work, context, limits.max_send_bytes)) {
      return RefuseList(list, work, error->cause);
    }
  }
  return absl::OkStatus();
}

[[gnu::flatten]] std::optional<Failure> CheckWork(const WorkRequest& work,
                                                  const QueueContext& context,
                                                  uint64_t max_send_bytes) {
  const Access access = HasData(work.operation) ? Access::kLocalRead : Access::kLocalWrite;
  const absl::StatusOr<uint64_t> size =
      work.options.inline_data
          ? CheckInline(work.local.list())
          : CheckBuffers(work.local.list(), context.engine.regions, context.domain, access);
  return size.ok() ? CheckSize(work, *size, context, max_send_bytes) : BadBuffers(size.status());
}

std::optional<Failure> CheckLimit(Operation operation, uint64_t size, const QueueContext& context) {
  const uint64_t limit = kMaxMessagesPerRequest * context.max_message_bytes();
  if (size <= limit) return std::nullopt;
  return WrongLength("%s of %d bytes is over the limit of %d at MTU %d; split it",
                     NameOf(operation), size, limit, context.config.mtu);
}

[[gnu::cold, gnu::noinline]] bool PeerJudgesFirst(const WorkRequest& work, const Failure& error,
                                                  const QueueContext& context) {
  if (error.status == CompletionStatus::kLocalLengthError ||
      work.local.list().size() > kMaxBuffers ||
      (work.operation != Operation::kRead && !IsAtomic(work.operation))) {
    return false;
  }
  uint64_t size = 0;
  for (const LocalBuffer& buffer : work.local.list()) {
    if (__builtin_add_overflow(size, buffer.size, &size)) return false;
  }
  const std::optional<Failure> other = CheckSize(work, size, context, UINT64_MAX);
  return !other || other->status != CompletionStatus::kLocalLengthError;
}

const char* NameOf(Operation operation) {
  switch (operation) {
    case Operation::kSend:
      return "a send";
    case Operation::kWrite:
      return "a write";
    case Operation::kRead:
      return "a read";
    case Operation::kBind:
      return "a bind";
    case Operation::kInvalidate:
      return "an invalidation";
    default:
      return "an atomic";
  }
}

}  // namespace metaroce::transport
