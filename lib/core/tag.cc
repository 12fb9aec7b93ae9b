#include "metaroce/tag.h"

#include <mutex>

#include "base/status.h"
#include "lib/core/states.h"

namespace metaroce {
namespace {

using transport::Connection;

absl::Status PostOne(Tag& tag, const WorkRequest& request) { return tag.Post({&request, 1}); }

}  // namespace

absl::Status Tag::Post(std::span<const WorkRequest> requests) {
  internal::TagState& tag = state();
  METAROCE_RETURN_IF_ERROR(tag.device->CheckUsable());
  if (requests.empty()) return absl::OkStatus();
  const std::lock_guard hold(tag.shard.lock());
  absl::Status status = tag.shard.engine().Post(*tag.qp->slot, tag.number, requests);
  // After an error the next post, which `more` announced, may never come.
  const bool more = requests.back().options.more;
  tag.shard.FinishCall(!status.ok() || !(more || tag.connection().ShouldGather()));
  return status;
}

absl::Status Tag::Write(const Buffers& from, const RemoteBuffer& to,
                        const RequestOptions& options) {
  return PostOne(*this, {Operation::kWrite, KeptBuffers::Borrow(from), to, options});
}

absl::Status Tag::Read(const Buffers& into, const RemoteBuffer& from,
                       const RequestOptions& options) {
  return PostOne(*this, {Operation::kRead, KeptBuffers::Borrow(into), from, options});
}

absl::Status Tag::Send(const Buffers& from, const RequestOptions& options) {
  return PostOne(*this, {Operation::kSend, KeptBuffers::Borrow(from), {}, options});
}

absl::Status Tag::FetchAdd(const LocalBuffer& original, const RemoteBuffer& target, uint64_t addend,
                           const RequestOptions& options) {
  return PostOne(*this, {Operation::kFetchAdd, original, target, options, addend});
}

absl::Status Tag::CompareSwap(const LocalBuffer& original, const RemoteBuffer& target,
                              uint64_t expected, uint64_t desired, const RequestOptions& options) {
  return PostOne(*this, {Operation::kCompareSwap, original, target, options, desired, expected});
}

absl::Status Tag::Bind(const Binding& binding, const RequestOptions& options) {
  return PostOne(*this, {.operation = Operation::kBind, .options = options, .binding = &binding});
}

absl::Status Tag::Invalidate(uint32_t key, const RequestOptions& options) {
  return PostOne(*this, {Operation::kInvalidate, {}, {.key = key}, options});
}

absl::Status Tag::Receive(const Buffers& into, const ReceiveOptions& options) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  const std::lock_guard hold(state_->shard.lock());
  absl::Status status =
      transport::Engine::PostReceive(*state_->qp->slot, state_->number, into.list(), options);
  state_->shard.FinishReceive();
  return status;
}

absl::Status Tag::Ping(const PingOptions& options) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  internal::Shard& shard = state_->shard;
  const std::lock_guard hold(shard.lock());
  absl::Status status = state_->Change([&](Connection& connection) {
    return connection.Ping(shard.driver().Now(), state_->number, options);
  });
  shard.FinishCall(true);
  return status;
}

absl::Status Tag::SetFirstSent(FirstMessage first) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  const std::lock_guard hold(state_->shard.lock());
  return state_->Change(
      [&](Connection& connection) { return connection.SetFirstSent(state_->number, first); });
}

absl::Status Tag::SetFirstReceived(FirstMessage first) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  const std::lock_guard hold(state_->shard.lock());
  return state_->Change(
      [&](Connection& connection) { return connection.SetFirstReceived(state_->number, first); });
}

void Tag::AbortTag() {
  if (!state_->device->usable()) return;
  state_->SendWhatWasPosted();
  const std::lock_guard hold(state_->shard.lock());
  state_
      ->Change([&](Connection& connection) {
        connection.AbortTag(state_->number, {CompletionStatus::kFlushed, "the tag was aborted"});
        return absl::OkStatus();
      })
      .IgnoreError();
  state_->shard.FinishCall(true);
}

uint8_t Tag::tag_number() const { return state_->number; }

uint32_t Tag::send_room() const {
  if (!state_->device->usable()) return 0;
  const std::lock_guard hold(state_->shard.lock());
  return state_->connection().send_room(state_->number);
}

absl::Status Tag::error() const {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  const std::lock_guard hold(state_->shard.lock());
  return state_->connection().error(state_->number);
}

}  // namespace metaroce
