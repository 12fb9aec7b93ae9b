#include "transport/datagram/datagram_sender.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "transport/message/posted_buffers.h"

namespace metaroce::transport {

absl::Status DatagramSender::Post(Time now, std::span<const LocalBuffer> list,
                                  const Destination& to, const RequestOptions& options) {
  if (options.invalidate_key) {
    return absl::InvalidArgumentError("a datagram cannot invalidate a key");
  }
  if (to.plane >= engine_.ports.count() || to.qp_number >> 24 != 0 || to.dscp.value_or(0) > 63) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "a destination needs a plane from 0 to %d, a QP number of 24 bits and a DSCP of 6",
        engine_.ports.count() - 1));
  }
  std::optional<Failure> failure = Copy(list, options.inline_data, copied_);
  if (failure && !options.defer_errors) {
    return absl::InvalidArgumentError(failure->cause.message());
  }
  const absl::StatusOr<Peer*> peer = PeerAt(to);
  if (peer.ok()) {
    (*peer)->last_used = now;
    Reschedule(**peer);
  } else if (!options.defer_errors) {
    return peer.status();
  }
  METAROCE_RETURN_IF_ERROR(slots_.Take());

  Send& send = sends_.Extend();
  send.options = options;
  send.failure = flushed_ ? flushed_ : std::move(failure);
  send.done = send.failure || !peer.ok();
  if (send.done) {
    if (send.failure && !flushed_) flushed_ = send.failure->Flushed();
    send.header = {};
    const Endpoint host = engine_.ListenerOf({to.host}, to.qp_number);
    if (!peer.ok() && engine_.warnings.IsDue(now, Warnings::kNoWayForDatagrams, host)) {
      engine_.warnings.Say(
          now, Warnings::kNoWayForDatagrams, host,
          absl::StrFormat("QP %#x drops its datagrams for %s: %s", context_.qp_number,
                          engine_.provider.Describe(host), peer.status().message()));
    }
    CompleteInOrder();
    return absl::OkStatus();
  }
  std::swap(send.data, copied_);
  send.header = {.q_key = to.q_key,
                 .immediate = options.immediate,
                 .length = static_cast<uint16_t>(send.data.size() - wire::kDatagramHeaderBytes),
                 .solicited = options.solicited};
  send.dscp = to.dscp.value_or(context_.config.data_dscp);
  (*peer)->sends.Push(head_ + sends_.size() - 1);
  (*peer)->stream.Add();
  Reschedule(**peer);
  return absl::OkStatus();
}

size_t DatagramSender::CompletionsDue() const {
  size_t due = 0;
  for (size_t i = 0; i < sends_.size(); ++i) {
    if (sends_[i].options.signalled || sends_[i].failure) ++due;
  }
  return due;
}

std::optional<Failure> DatagramSender::Copy(std::span<const LocalBuffer> list, bool inline_data,
                                            std::vector<std::byte>& data) {
  const RegionTable& regions = engine_.regions;
  const absl::StatusOr<uint64_t> size =
      inline_data ? CheckInline(list)
                  : CheckBuffers(list, regions, context_.domain, Access::kLocalRead);
  if (!size.ok()) {
    return Failure(CompletionStatus::kLocalProtectionError, std::string(size.status().message()));
  }
  if (*size > max_bytes_) {
    return Failure(CompletionStatus::kLocalLengthError,
                   absl::StrFormat("a datagram of %d bytes is over the MTU of %d; split it", *size,
                                   max_bytes_));
  }
  data.resize(wire::kDatagramHeaderBytes + *size);
  std::span<std::byte> rest = std::span(data).last(*size);
  for (const LocalBuffer& part : list) {
    const ProgramBytes from(regions, {part.data, part.size, inline_data ? 0 : part.key});
    if (part.size > 0 && !from.Load(0, rest.first(part.size))) {
      return Failure(CompletionStatus::kLocalProtectionError,
                     absl::StrFormat("the local memory of a datagram %s", kMemoryIsGone));
    }
    rest = rest.subspan(part.size);
  }
  return std::nullopt;
}

absl::StatusOr<DatagramSender::Peer*> DatagramSender::PeerAt(const Destination& to) {
  const PeerKey key = {to.plane, to.host, to.qp_number};
  if (const auto found = peers_.find(key); found != peers_.end()) return &found->second;
  const Endpoint listener = engine_.ListenerOf({to.host}, to.qp_number);
  METAROCE_RETURN_IF_ERROR(engine_.provider.CheckPeer(to.plane, listener));
  const Route route = {listener, engine_.entropy.Next(to.plane), to.plane};
  return &peers_.try_emplace(key, context_.config, next_stream_++, to.qp_number, route)
              .first->second;
}

void DatagramSender::Stop(Time now, const Failure& failure) {
  flushed_ = failure;
  for (auto& [key, peer] : peers_) {
    peer.stream.StopWaiting();
    FinishUnconfirmed(peer);
    while (peer.stream.MaySend() && !engine_.replies.half_full()) {
      SendNext(now, peer,
               [&](const auto& packet, const Route& route) { engine_.replies.Add(packet, route); });
    }
    for (size_t i = 0; i < peer.sends.size(); ++i) At(peer.sends[i]).failure = failure;
    Finish(peer, peer.sends.size());
  }
  peers_.clear();
}

bool DatagramSender::TakeTurn(Time now, Outbox& outbox) {
  Peer& peer = ready_.front();
  peer.turn.Leave();
  if (const PortSet port = PortBit(peer.route.plane); (engine_.ports.busy() & port) != 0) {
    timers_.FireBy(peer.timer, engine_.ports.FreeAt(port));
    return false;
  }
  for (size_t left = engine_.info.burst_datagrams;
       left > 0 && peer.stream.MaySend() && outbox.HasRoom(1, engine_.info.max_pdu); --left) {
    SendNext(now, peer, [&](const wire::ControlPacket& packet, const Route& route) {
      outbox.Commit(wire::Encode(packet, engine_.framing, outbox.next()), route);
    });
  }
  Reschedule(peer);
  return true;
}

void DatagramSender::SendNext(
    Time now, Peer& peer, absl::FunctionRef<void(const wire::ControlPacket&, const Route&)> write) {
  Send& send = At(peer.sends[peer.stream.next()]);
  Counters& counters = context_.counters;
  PlaneCounters& plane = counters.planes[peer.route.plane];
  if (peer.stream.next() < peer.stream.sent()) {
    ++counters.retransmissions;
    ++plane.retransmissions;
  } else {
    ++counters.datagrams_sent;
  }
  ++counters.data_packets_sent;
  ++plane.packets_sent;
  plane.bytes_sent += send.header.length;

  peer.stream.Send(now, send.header);
  wire::EncodeDatagramHeader(send.header, std::span(send.data).first<wire::kDatagramHeaderBytes>());
  peer.route.traffic_class = send.dscp << 2;
  write({.base = {.opcode = wire::Opcode::kUnreliableControl,
                  .destination_qp = peer.qp_number,
                  .source_qp = context_.qp_number},
         .control = {.type = wire::ControlType::kDatagram, .timestamp = wire::Timestamp(now)},
         .payload = send.data},
        peer.route);
  FinishUnconfirmed(peer);
}

void DatagramSender::HandleReceipt(Time now, const wire::ControlPacket& packet,
                                   const wire::Receipt& receipt, const Route& from) {
  const auto found = peers_.find({from.plane, from.peer.host, packet.base.source_qp});
  if (found == peers_.end()) return;
  Peer& peer = found->second;
  Finish(peer, peer.stream.OnReceipt(now, receipt, packet.control.timestamp));
  Reschedule(peer);
}

void DatagramSender::HandleTimers(Time now) {
  while (Peer* const peer = timers_.PopDue(now)) {
    if (peer->stream.empty() && now >= peer->last_used + kStreamLifetime) {
      peers_.erase({peer->route.plane, peer->route.peer.host, peer->qp_number});
      continue;
    }
    if (peer->stream.HandleTimer(now))
      peer->route.entropy = engine_.entropy.Next(peer->route.plane);
    FinishUnconfirmed(*peer);
    Reschedule(*peer);
  }
}

void DatagramSender::FinishUnconfirmed(Peer& peer) {
  const uint32_t count = peer.stream.TakeUnconfirmed();
  context_.counters.datagrams_unconfirmed += count;
  Finish(peer, count);
}

void DatagramSender::Finish(Peer& peer, uint32_t count) {
  for (; count > 0; --count, peer.sends.Pop()) At(peer.sends.front()).done = true;
  CompleteInOrder();
}

void DatagramSender::Reschedule(Peer& peer) {
  if (!peer.stream.MaySend()) {
    peer.turn.Leave();
  } else if (!peer.turn.queued()) {
    ready_.Push(peer.turn);
  }
  timers_.FireBy(peer.timer,
                 peer.stream.empty() ? peer.last_used + kStreamLifetime : peer.stream.deadline());
}

void DatagramSender::CompleteInOrder() {
  for (; !sends_.empty() && sends_.front().done; sends_.Pop(), ++head_) {
    const Send& send = sends_.front();
    slots_.Complete(send.options, Operation::kSend, send.header.length,
                    send.failure ? &*send.failure : nullptr);
  }
}

}  // namespace metaroce::transport
