#include "lib/adapters/nccl/connection.h"

#include <algorithm>
#include <chrono>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace metaroce::nccl {
namespace {

constexpr Duration kQuietCheckInterval = std::chrono::milliseconds(500);
// A smaller message takes about as long as waking a thread for it.
constexpr size_t kMinBulkBytes = 128 << 10;

}  // namespace

absl::StatusOr<Connection::Parts> Connection::Parts::Make(std::shared_ptr<Node> node,
                                                          Direction direction) {
  ProtectionDomain domain = node->device().CreateProtectionDomain();
  auto needs_poll = std::make_shared<std::atomic<bool>>(true);
  const CompletionQueueOptions options = {.on_notification = [needs_poll] { *needs_poll = true; },
                                          .shard = node->NextShard(direction)};
  METAROCE_ASSIGN_OR_RETURN(CompletionQueue cq, node->device().CreateCompletionQueue(options));
  // The one request beyond the sends is for ProbeIfQuiet().
  METAROCE_ASSIGN_OR_RETURN(QueuePair qp, domain.CreateQueuePair(cq, {.send_depth = kMaxSends + 1,
                                                                      .receive_depth = kMaxSends,
                                                                      .fails_whole = true}));
  return Parts{std::move(node), std::move(needs_poll), std::move(domain), std::move(cq),
               std::move(qp)};
}

Connection::Connection(Parts parts, size_t requests)
    : parts_(std::move(parts)), requests_(requests, {.connection = this}) {
  for (Request& request : requests_) spare_.push_back(&request);
}

Request* Connection::Claim(size_t count) {
  Request* request = spare_.back();
  spare_.pop_back();
  request->count = count;
  request->waiting = (1U << count) - 1;
  return request;
}

void Connection::NoteMessageSize(size_t bytes) {
  in_bulk_ = bytes >= kMinBulkBytes && parts_.node->has_cores_for_bulk();
}

absl::Status Connection::Poll() {
  if (!failure_.ok()) return failure_;
  std::atomic<bool>& needs_poll = *parts_.needs_poll;
  if (in_bulk_) {
    if (!needs_poll) return ProbeIfQuiet();
    // In this order, a completion that the poll misses sets the flag again.
    needs_poll = false;
    parts_.cq.RequestNotification();
  }
  METAROCE_ASSIGN_OR_RETURN(const size_t count, parts_.cq.Poll(completions_));
  if (count == completions_.size()) needs_poll = true;
  if (count == 0) return ProbeIfQuiet();
  quiet_ = false;
  for (const Completion& completion : std::span(completions_).first(count)) {
    if (completion.ok() && completion.operation == Operation::kRead) {
      probing_ = false;
    } else if (completion.ok()) {
      failure_.Update(Complete(completion));
    } else {
      // A flushed request does not know the cause.
      const absl::Status cause = qp().error();
      failure_.Update(absl::AbortedError((cause.ok() ? completion.cause : cause).message()));
    }
  }
  return failure_;
}

// The device notices only a process that has ended. An empty read also finds a connection that the
// peer has closed, and lets `timeout` apply. It costs nothing where NCCL is not waiting.
absl::Status Connection::ProbeIfQuiet() {
  const Time now = std::chrono::steady_clock::now();
  if (now < next_check_) return absl::OkStatus();
  next_check_ = now + kQuietCheckInterval;
  if (!std::exchange(quiet_, true) || probing_ || qp().send_room() == 0) return absl::OkStatus();
  probing_ = true;
  return qp().Read(LocalBuffer{}, RemoteBuffer{});
}

absl::StatusOr<bool> Connection::Test(Request& request, int* sizes) {
  if (request.waiting != 0) {
    absl::Status status = Poll();
    // What has completed is good, whatever became of the peer afterwards.
    if (request.waiting != 0) {
      if (!status.ok()) return status;
      return false;
    }
  }
  if (sizes != nullptr) std::copy_n(request.sizes.begin(), request.count, sizes);
  spare_.push_back(&request);
  return true;
}

absl::StatusOr<LocalBuffer> Connection::Locate(void* data, size_t size,
                                               const MemoryRegion* region) {
  if (size == 0) return LocalBuffer{};
  const LocalBuffer whole = region == nullptr ? LocalBuffer{} : region->local();
  const size_t offset = reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(whole.data);
  if (offset > whole.size || size > whole.size - offset) {
    return absl::InvalidArgumentError(
        absl::StrCat("a buffer of ", size, " bytes is not within its registered memory"));
  }
  return whole.Slice(offset, size);
}

}  // namespace metaroce::nccl
