#include "transport/datagram/datagram_qps.h"

#include <algorithm>
#include <utility>

namespace metaroce::transport {

DatagramQp::DatagramQp(EngineContext& engine, Counters& counters, uint32_t number,
                       const DatagramQpOptions& options, uint32_t random)
    : config_(options.config),
      context_{engine, config_, counters, options.domain, number},
      sink_(SinkFor(context_, 0, options.queues)),
      sender_(engine, context_, sink_, options.queues, random),
      receiver_(engine, context_, sink_, options.queues.receives) {}

DatagramQp& DatagramQps::Open(uint32_t number, const DatagramQpOptions& options, uint32_t random) {
  return qps_.try_emplace(number, engine_, counters_, number, options, random).first->second;
}

void DatagramQps::Close(Time now, DatagramQp& qp) {
  qp.sink_.MuteRequests();
  qp.sink_.MuteReceives();
  qp.sender_.Stop(now, {CompletionStatus::kFlushed, {}});
  qps_.erase(qp.number());
}

absl::Status DatagramQps::Post(Time now, DatagramQp& qp, std::span<const LocalBuffer> list,
                               const Destination& to, const RequestOptions& options) {
  absl::Status status = qp.sender_.Post(now, list, to, options);
  Reschedule(now, qp);
  return status;
}

void DatagramQps::Abort(Time now, DatagramQp& qp, std::string_view cause) {
  if (std::exchange(qp.aborted_, true)) return;
  const Failure failure(CompletionStatus::kFlushed, cause);
  qp.sender_.Stop(now, failure.Flushed());
  qp.receiver_.receives().Stop(failure);
  qp.turn_.Leave();
}

DatagramQp* DatagramQps::Find(uint32_t number) {
  const auto found = qps_.find(number);
  return found != qps_.end() ? &found->second : nullptr;
}

size_t DatagramQps::CompletionsDue(const CompletionRing& ring) const {
  size_t due = 0;
  for (const auto& [number, qp] : qps_) {
    if (qp.sink_.request_ring() == &ring) due += qp.sender_.CompletionsDue();
  }
  return due;
}

// A datagram for no QP gets a receipt too, so that its sender does not wait.
void DatagramQps::HandleDatagram(Time now, const wire::ControlPacket& packet, const Route& from) {
  const std::optional<wire::DatagramHeader> header = wire::DecodeDatagramHeader(packet);
  if (!header) {
    ++counters_.short_packets;
    return;
  }
  wire::Receipt receipt = {header->stream, header->sequence + 1};
  if (DatagramQp* const qp = Find(packet.base.destination_qp)) {
    receipt = qp->receiver_.Handle(now, packet, *header, from);
    Reschedule(now, *qp);
  } else {
    ++counters_.unknown_qp;
  }
  if (!header->wants_receipt) return;
  const wire::BaseHeader base = {.opcode = wire::Opcode::kUnreliableControl,
                                 .destination_qp = packet.base.source_qp,
                                 .source_qp = packet.base.destination_qp};
  if (owed_ && (owed_->base != base || owed_->receipt.stream != receipt.stream)) ReleaseReceipt();
  owed_ = {base, packet.control.timestamp, receipt,
           engine_.RouteBack(packet.base, from, ack_dscp_)};
}

void DatagramQps::HandleReceipt(Time now, const wire::ControlPacket& packet, const Route& from) {
  const std::optional<wire::Receipt> receipt = wire::DecodeReceipt(packet);
  DatagramQp* const qp = Find(packet.base.destination_qp);
  if (!receipt) {
    ++counters_.short_packets;
  } else if (qp != nullptr) {
    qp->sender_.HandleReceipt(now, packet, *receipt, from);
    Reschedule(now, *qp);
  }
}

void DatagramQps::HandleTimers(Time now) {
  while (DatagramQp* const qp = timers_.PopDue(now)) {
    qp->sender_.HandleTimers(now);
    Reschedule(now, *qp);
  }
}

void DatagramQps::AddReceipt() {
  owed_->receipt.capacity =
      std::min<size_t>(engine_.provider.ReceiveCapacity(engine_.max_mtu), UINT16_MAX);
  const auto data = wire::EncodeReceipt(owed_->receipt);
  engine_.replies.Add(wire::ControlPacket{.base = owed_->base,
                                          .control = {.type = wire::ControlType::kReceipt,
                                                      .timestamp = owed_->echo},
                                          .payload = data},
                      owed_->route);
  owed_.reset();
}

bool DatagramQps::TakeTurn(Time now, Outbox& outbox) {
  DatagramQp& qp = ready_.front();
  qp.turn_.Leave();
  const bool sent = qp.sender_.TakeTurn(now, outbox);
  Reschedule(now, qp);
  return sent;
}

// It must be called after every change to a QP.
void DatagramQps::Reschedule(Time now, DatagramQp& qp) {
  if (qp.context_.tags_to_fail.any()) Abort(now, qp, "one of its completion queues overflowed");
  if (qp.receiver_.receives().stopped()) Abort(now, qp, "one of its receives failed");
  if (!qp.sender_.HasOutput()) {
    qp.turn_.Leave();
  } else if (!qp.turn_.queued()) {
    ready_.Push(qp.turn_);
  }
  timers_.FireBy(qp.timer_, qp.sender_.deadline());
}

}  // namespace metaroce::transport
