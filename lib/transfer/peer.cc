#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text/text.h"
#include "lib/transfer/await.h"
#include "lib/transfer/connection.h"
#include "metaroce/transfer.h"

namespace metaroce::transfer {
namespace {

using internal::BatchState;
using internal::Direction;
using internal::Plan;

// `refusal` is what is wrong with the transfer so far.
std::shared_ptr<BatchState> SubmitBatch(internal::Shared& shared, internal::Connection& connection,
                                        std::string subject, internal::Transfer transfer,
                                        absl::Status refusal) {
  if (transfer.notify && transfer.notify->size() > kMaxMessageBytes) {
    refusal = absl::InvalidArgumentError(absl::StrCat("a message has at most ", kMaxMessageBytes,
                                                      " bytes, not ", transfer.notify->size(),
                                                      "; write more than that to a buffer"));
  }
  refusal.Update(shared.home.Check());
  const bool borrows = !transfer.memory.owned() && transfer.plan.bytes() > 0;
  auto batch = BatchState::Create(std::move(subject), transfer.plan.bytes(), borrows);
  if (!refusal.ok()) {
    batch->End(refusal);
    return batch;
  }
  transfer.batch = batch;
  const std::lock_guard hold(shared.mutex);
  connection.Submit(std::move(transfer));
  return batch;
}

std::shared_ptr<BatchState> SubmitBlocks(internal::Shared& shared, internal::Connection& connection,
                                         Direction direction, std::string_view name, Memory memory,
                                         BatchOptions options) {
  absl::StatusOr<Plan> plan = Plan::Make(direction, memory, options.blocks);
  absl::Status refusal = internal::CheckBufferName(name);
  refusal.Update(plan.status());
  return SubmitBatch(shared, connection,
                     absl::StrCat(direction == Direction::kWrite ? "write to " : "read from ",
                                  Quote(ToAbsl(name)), " of ", connection.name()),
                     {.name = std::string(name),
                      .memory = std::move(memory),
                      .plan = std::move(plan).value_or(Plan()),
                      .notify = std::move(options.notify)},
                     std::move(refusal));
}

void LeavePeer(internal::Shared& shared, internal::Connection& connection, bool abort) {
  std::unique_lock hold(shared.mutex);
  connection.Leave(abort);
  internal::Await(shared.changed, hold, Deadline(internal::kGoodbyePatience),
                  [&] { return connection.ended(); });
  connection.End(connection.status());
  shared.inbox.DropReport(connection);
}

}  // namespace

Batch Peer::Write(Memory from, std::string_view name, BatchOptions options) const {
  return Batch(SubmitBlocks(*shared_, *connection_, Direction::kWrite, name, std::move(from),
                            std::move(options)));
}

Batch Peer::Read(std::string_view name, Memory into, BatchOptions options) const {
  return Batch(SubmitBlocks(*shared_, *connection_, Direction::kRead, name, std::move(into),
                            std::move(options)));
}

Batch Peer::Notify(std::string message) const {
  return Batch(SubmitBatch(*shared_, *connection_, "message to " + name(),
                           {.notify = std::move(message)}, absl::OkStatus()));
}

absl::StatusOr<std::vector<BufferInfo>> Peer::List(Duration timeout) const {
  METAROCE_RETURN_IF_ERROR(shared_->home.Check());
  const Deadline deadline(timeout);
  std::unique_lock hold(shared_->mutex);
  const absl::Status& status = connection_->status();
  if (status.ok()) {
    const auto listing = connection_->AskForListing();
    if (!internal::Await(shared_->changed, hold, deadline,
                         [&] { return *listing || !status.ok(); })) {
      return absl::DeadlineExceededError(
          absl::StrCat(name(), " did not list its buffers ", deadline.Describe()));
    }
    if (*listing) return std::move(**listing);
  }
  return From(name(), status);
}

Batch Peer::WhenFlushed() const {
  const auto flush = BatchState::Create("batches to " + name(), 0, /*borrows=*/false);
  if (!shared_->home.inherited()) {
    const std::lock_guard hold(shared_->mutex);
    connection_->SubmitFlush(flush);
  } else {
    flush->End(absl::OkStatus());
  }
  return Batch(flush);
}

void Peer::Close(Duration timeout) const {
  if (shared_->home.inherited()) return;
  WhenFlushed().Wait(timeout).IgnoreError();
  LeavePeer(*shared_, *connection_, /*abort=*/false);
}

void Peer::Abort() const {
  if (!shared_->home.inherited()) LeavePeer(*shared_, *connection_, /*abort=*/true);
}

absl::Status Peer::status() const {
  METAROCE_RETURN_IF_ERROR(shared_->home.Check());
  const std::lock_guard hold(shared_->mutex);
  return connection_->status().ok() ? absl::OkStatus() : From(name(), connection_->status());
}

const std::string& Peer::name() const { return connection_->name(); }

}  // namespace metaroce::transfer
