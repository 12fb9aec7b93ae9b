#include "metaroce/datagram_queue_pair.h"

#include <mutex>

#include "base/status.h"
#include "lib/core/states.h"

namespace metaroce {

internal::DatagramQueuePairState::~DatagramQueuePairState() {
  if (qp == nullptr) return;
  const std::lock_guard hold(shard.lock());
  shard.engine().CloseDatagramQp(shard.driver().Now(), *qp);
  shard.FinishCall(true);
}

absl::Status DatagramQueuePair::Send(const Buffers& from, const Destination& to,
                                     const RequestOptions& options) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  internal::Shard& shard = state_->shard;
  const std::lock_guard hold(shard.lock());
  absl::Status status = shard.engine().datagram_qps().Post(shard.driver().Now(), *state_->qp,
                                                           from.list(), to, options);
  shard.FinishCall(!status.ok() || !options.more);
  return status;
}

absl::Status DatagramQueuePair::Receive(const Buffers& into, const ReceiveOptions& options) {
  METAROCE_RETURN_IF_ERROR(state_->device->CheckUsable());
  const std::lock_guard hold(state_->shard.lock());
  return state_->qp->receiver().receives().Post(into.list(), options);
}

void DatagramQueuePair::Accept(uint32_t q_key) {
  if (!state_->device->usable()) return;
  const std::lock_guard hold(state_->shard.lock());
  state_->qp->receiver().Accept(q_key);
}

bool DatagramQueuePair::sending_stopped() const {
  if (!state_->device->usable()) return false;
  const std::lock_guard hold(state_->shard.lock());
  return state_->qp->sender().stopped();
}

void DatagramQueuePair::ResumeSending() {
  if (!state_->device->usable()) return;
  const std::lock_guard hold(state_->shard.lock());
  transport::DatagramQps::Resume(*state_->qp);
}

void DatagramQueuePair::Abort() {
  if (!state_->device->usable()) return;
  internal::Shard& shard = state_->shard;
  const std::lock_guard hold(shard.lock());
  shard.engine().datagram_qps().Abort(shard.driver().Now(), *state_->qp,
                                      "the queue pair was aborted");
  shard.FinishCall(true);
}

uint32_t DatagramQueuePair::number() const { return state_->qp->number(); }

uint32_t DatagramQueuePair::send_room() const {
  if (!state_->device->usable()) return 0;
  const std::lock_guard hold(state_->shard.lock());
  return state_->qp->sender().room();
}

}  // namespace metaroce
