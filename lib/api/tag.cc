#include "metaroce/tag.h"

#include <mutex>

#include "lib/api/states.h"

namespace metaroce {
namespace {

using transport::Connection;

absl::Status Post(internal::TagState& tag, const transport::WorkRequest& request) {
  const std::lock_guard hold(tag.device->lock());
  absl::Status status =
      tag.Change([&](Connection& connection) { return connection.Post(tag.number, request); });
  // After an error the promised next post may never come.
  const bool wait = status.ok() && (request.options.more || tag.connection().ShouldGather());
  tag.device->FinishCall(!wait);
  return status;
}

// Only an RNR-Cancel is worth a send, which would take any gathered posts along.
absl::Status FinishReceive(internal::DeviceState& device, absl::Status status) {
  if (device.engine().HasReplies()) device.FinishCall(true);
  return status;
}

}  // namespace

absl::Status Tag::Write(const Buffers& from, const RemoteBuffer& to,
                        const RequestOptions& options) {
  return Post(state(), {Operation::kWrite, from.list(), to, options});
}

absl::Status Tag::Read(const Buffers& into, const RemoteBuffer& from,
                       const RequestOptions& options) {
  return Post(state(), {Operation::kRead, into.list(), from, options});
}

absl::Status Tag::Send(const Buffers& from, const RequestOptions& options) {
  return Post(state(), {Operation::kSend, from.list(), {}, options});
}

absl::Status Tag::FetchAdd(const LocalBuffer& original, const RemoteBuffer& target, uint64_t addend,
                           const RequestOptions& options) {
  return Post(state(), {Operation::kFetchAdd, {&original, 1}, target, options, addend});
}

absl::Status Tag::CompareSwap(const LocalBuffer& original, const RemoteBuffer& target,
                              uint64_t expected, uint64_t desired, const RequestOptions& options) {
  return Post(state(),
              {Operation::kCompareSwap, {&original, 1}, target, options, desired, expected});
}

absl::Status Tag::Receive(const Buffers& into, const ReceiveOptions& options) {
  const std::lock_guard hold(state_->device->lock());
  return FinishReceive(*state_->device, state_->Change([&](Connection& connection) {
    return connection.PostReceive(state_->number, into.list(), options);
  }));
}

absl::Status SharedReceiveQueue::Receive(const Buffers& into, const ReceiveOptions& options) {
  internal::DeviceState& device = *state_->device;
  const std::lock_guard hold(device.lock());
  return FinishReceive(device, device.engine().PostShared(state_->receives, into.list(), options));
}

absl::Status Tag::Ping(const PingOptions& options) {
  internal::DeviceState& device = *state_->device;
  const std::lock_guard hold(device.lock());
  absl::Status status = state_->Change([&](Connection& connection) {
    return connection.Ping(device.driver().Now(), state_->number, options);
  });
  device.FinishCall(true);
  return status;
}

uint8_t Tag::tag_number() const { return state_->number; }

absl::Status Tag::error() const {
  const std::lock_guard hold(state_->device->lock());
  return state_->connection().error(state_->number);
}

}  // namespace metaroce
