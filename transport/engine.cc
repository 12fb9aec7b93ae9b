#include "transport/engine.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "cc/telemetry.h"
#include "transport/nak.h"

namespace metaroce::transport {
namespace {

// Verbs give QP numbers 0 and 1 meanings of their own.
constexpr uint32_t kFirstQpIndex = 2;
constexpr size_t kMaxQps = (1 << 16) - kFirstQpIndex;

// Replies to packets for which we hold no connection: a steady rate, and a burst on top of it.
constexpr Duration kStrangerInterval = std::chrono::microseconds(50);
constexpr int kStrangerBurst = 256;

void Accumulate(const Counters& part, Counters& total) {
  using Words = std::array<uint64_t, sizeof(Counters) / sizeof(uint64_t)>;
  const auto addend = std::bit_cast<Words>(part);
  auto sum = std::bit_cast<Words>(total);
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += addend[i];
  total = std::bit_cast<Counters>(sum);
}

}  // namespace

Engine::Engine(const Provider& provider, const Config& config, Controllers controllers,
               std::function<uint64_t()> random)
    : device_(provider, config.link_gbps),
      defaults_(config.transport),
      random_(std::move(random)),
      next_qp_(static_cast<uint16_t>(random_())) {
  device_.next_base = static_cast<uint16_t>(random_());
  device_.controllers = std::move(controllers);
  device_.controllers.emplace("baseline", [] { return nullptr; });
  device_.controllers.emplace("telemetry", cc::MakeTelemetry);
  device_.advisor.SetLinkGbps(device_.ports.Gbps(device_.ports.ready()));
}

absl::Status Engine::CheckController(const std::string& name) const {
  const auto found = device_.controllers.find(name);
  if (found != device_.controllers.end() && found->second) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "there is no congestion_control '%s'; this device has %s", name,
      absl::StrJoin(device_.controllers, ", ",
                    [](std::string* out, const auto& entry) { *out += entry.first; })));
}

// ---- Ports

absl::Status Engine::SetDrained(Time now, size_t port, bool drained) {
  LocalPorts& ports = device_.ports;
  if (port >= ports.count()) {
    return absl::InvalidArgumentError(
        absl::StrFormat("there is no plane %d; this device has 0 to %d", port, ports.count() - 1));
  }
  if (drained && (ports.ready() & ~PortBit(port)) == 0) {
    return absl::FailedPreconditionError(
        absl::StrFormat("plane %d cannot be drained, since no other is in service", port));
  }
  ports.SetDrained(port, drained);
  OnPortsChanged(now);
  return absl::OkStatus();
}

void Engine::FollowPorts(Time now) {
  LocalPorts& ports = device_.ports;
  if (ports.busy() != 0) ports.Advance(now);
  if (!ports.HasChanged()) return;
  const PortSet before = ports.up();
  ports.Update();
  for (PortSet changed = before ^ ports.up(); changed != 0; changed &= changed - 1) {
    const auto port = static_cast<uint8_t>(std::countr_zero(changed));
    if ((before & PortBit(port)) == 0) {
      device_.events.Push({.kind = EventKind::kPortUp, .plane = port});
      continue;
    }
    device_.events.Push({.kind = EventKind::kPortDown,
                         .cause = absl::UnavailableError(
                             absl::StrFormat("plane %d (%s) has lost its link", port,
                                             device_.provider.Describe(device_.info.planes[port]))),
                         .plane = port});
  }
  OnPortsChanged(now);
}

void Engine::OnPortsChanged(Time now) {
  device_.advisor.SetLinkGbps(device_.ports.Gbps(device_.ports.ready()));
  // In the order of their numbers, so that a simulation repeats.
  std::map<uint32_t, QueuePairSlot*> ordered;
  for (const auto& [number, qp] : qps_) ordered.emplace(number, qp.get());
  for (const auto& [number, qp] : ordered) {
    qp->connection_.OnPortsChanged(now);
    Reschedule(*qp);
  }
}

// ---- Queue pairs

absl::StatusOr<QueuePairSlot*> Engine::Open(const ConnectionOptions& options,
                                            std::optional<uint32_t> number) {
  METAROCE_RETURN_IF_ERROR(CheckController(options.config.congestion_control));
  METAROCE_ASSIGN_OR_RETURN(const uint32_t taken, number ? Reclaim(*number) : NextNumber());
  return (qps_[taken] = std::make_unique<QueuePairSlot>(device_, taken, options, random_())).get();
}

// Numbers are handed out in rotation, so each rests for as long as it can before it is reused.
absl::StatusOr<uint32_t> Engine::NextNumber() {
  if (qps_.size() == kMaxQps) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "a device holds at most %d queue pairs, counting those just closed; open another device",
        kMaxQps));
  }
  const uint32_t prefix = uint32_t{device_.info.instance} << 16;
  while (next_qp_ < kFirstQpIndex || qps_.contains(prefix | next_qp_)) ++next_qp_;
  return prefix | next_qp_++;
}

absl::StatusOr<uint32_t> Engine::Reclaim(uint32_t number) {
  if (number >> 16 != device_.info.instance || (number & 0xffff) < kFirstQpIndex) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%#x is not a QP number of this device", number));
  }
  if (const auto found = qps_.find(number); found != qps_.end()) {
    if (!found->second->connection_.closed()) {
      return absl::AlreadyExistsError(
          absl::StrFormat("QP %#x still exists; destroy all its tags first", number));
    }
    Destroy(*found->second);
  }
  return number;
}

absl::Status Engine::Connect(Time now, QueuePairSlot& qp, const Address& peer,
                             const TransportConfig& config) {
  METAROCE_RETURN_IF_ERROR(CheckController(config.congestion_control));
  METAROCE_RETURN_IF_ERROR(qp.connection_.Connect(now, peer, config));
  qp.peer_ = BudgetFor(peer);
  Reschedule(qp);
  return absl::OkStatus();
}

absl::Status Engine::Discover(Time now, QueuePairSlot& qp, const Contact& peer,
                              const TransportConfig& config) {
  METAROCE_RETURN_IF_ERROR(CheckController(config.congestion_control));
  METAROCE_RETURN_IF_ERROR(qp.connection_.Discover(now, peer, config));
  qp.peer_ = BudgetFor(ReachOf(peer, device_)->address);
  Reschedule(qp);
  return absl::OkStatus();
}

std::shared_ptr<PeerBudget> Engine::BudgetFor(const Address& peer) {
  const PeerKey key = {peer.planes[0].host, peer.planes[0].port};
  std::shared_ptr<PeerBudget> budget = peers_[key].lock();
  if (budget == nullptr) {
    budget = {new PeerBudget, [this, key](const PeerBudget* unused) {
                peers_.erase(key);
                delete unused;
              }};
    peers_[key] = budget;
  }
  budget->Limit(peer.receive_capacity);
  return budget;
}

void Engine::Close(Time now, QueuePairSlot& qp) {
  qp.connection_.Close(now);
  Reschedule(qp);
  qp.peer_.reset();
  if (qp.connection_.expired(now)) Destroy(qp);
}

void Engine::Destroy(QueuePairSlot& qp) {
  Accumulate(qp.connection_.counters(), counters_);
  qps_.erase(qp.connection_.number());
}

Counters Engine::counters() const {
  Counters total = counters_;
  for (const auto& [number, qp] : qps_) Accumulate(qp->connection_.counters(), total);
  total.events_dropped = device_.events.dropped();
  return total;
}

// One RNR-Cancel for each receive, so that the senders that wait do not all rush for it (§4.10.1).
absl::Status Engine::PostShared(SharedReceives& shared, std::span<const LocalBuffer> list,
                                const ReceiveOptions& options) {
  METAROCE_RETURN_IF_ERROR(shared.Post(list, options));
  while (const std::optional<SharedReceives::Waiter> waiter = shared.TakeWaiter()) {
    const auto found = qps_.find(waiter->qp_number);
    if (found != qps_.end() && found->second->connection_.AnnounceReceive(waiter->tag)) break;
  }
  return absl::OkStatus();
}

// ---- What arrives

// A burst is mostly for one QP, which is then looked up and rescheduled once.
void Engine::HandleDatagrams(Time now, std::span<const Datagram> datagrams) {
  if (datagrams.empty()) device_.last_drained = now;
  FollowPorts(now);
  device_.advisor.OnBurst(now, datagrams.empty());
  QueuePairSlot* qp = nullptr;
  while (!datagrams.empty()) {
    const Datagram& datagram = datagrams.front();
    datagrams = datagrams.subspan(1);
    const wire::Pdu pdu(datagram.bytes, device_.framing);
    if (!Admit(pdu)) continue;
    const uint32_t number = pdu.base().destination_qp;
    if (qp == nullptr || qp->connection_.number() != number) {
      if (qp != nullptr) Reschedule(*qp);
      const auto found = qps_.find(number);
      qp = found == qps_.end() ? nullptr : found->second.get();
    }
    // Anyone may ping, and what a stranger learns is that it has no QP here (§8.7).
    const bool control = pdu.base().opcode == wire::Opcode::kUnreliableControl;
    if (qp == nullptr || !qp->connection_.has_peer() ||
        (control && qp->connection_.peer_number() != pdu.base().source_qp)) {
      if (qp != nullptr && !control) qp->connection_.NoteEarlyPacket();
      AnswerStranger(now, pdu, datagram.route);
      continue;
    }
    if (control && HandleHello(now, *qp, pdu, datagram.route)) continue;
    if (pdu.layout().Has(wire::kMeth)) last_data_ = now;
    qp->connection_.HandlePdu(now, pdu, datagram, datagrams);
  }
  if (qp != nullptr) Reschedule(*qp);
}

// Returns whether it was one.
bool Engine::HandleHello(Time now, QueuePairSlot& qp, const wire::Pdu& pdu, const Route& from) {
  const std::optional<wire::Hello> hello = wire::DecodeHello(pdu.AsControl());
  if (!hello) return false;
  // The QP has yet to send, so it is neither charged to its old budget nor waiting there.
  if (const auto peer = qp.connection_.HandleHello(now, *hello, from)) qp.peer_ = BudgetFor(*peer);
  return true;
}

// §8.1.5.
bool Engine::Admit(const wire::Pdu& pdu) {
  Counters& counters = counters_;
  switch (pdu.validity()) {
    case wire::Validity::kValid:
      return true;
    case wire::Validity::kTooShort:
      ++counters.short_packets;
      break;
    case wire::Validity::kBadMcrc:
      ++counters.crc_errors;
      break;
    case wire::Validity::kWrongTransport:
      ++counters.wrong_transport;
      break;
    case wire::Validity::kWrongVersion:
      ++counters.wrong_version;
      break;
  }
  return false;
}

// Data for a QP that is unknown or not yet connected draws an HRNR (§5.2.3, §5.2.6).
void Engine::AnswerStranger(Time now, const wire::Pdu& pdu, const Route& from) {
  ++counters_.unknown_qp;
  const auto instance = static_cast<uint8_t>(pdu.base().source_qp >> 16);
  const Route back = {device_.provider.ListenerOf(from.peer, instance), from.entropy, from.plane,
                      static_cast<uint8_t>(defaults_.ack_dscp << 2)};
  if (pdu.layout().Has(wire::kMeth)) {
    const wire::DataPacket packet = pdu.AsData();
    if (!packet.meth.ack_request || !MayAnswerStranger(now)) return;
    wire::AckPacket nak = NakOf(packet, wire::AckStatus::kHrnr);
    nak.backoff = defaults_.hrnr_backoff;
    nak.active_ports = device_.ports.active_set();
    ++counters_.hrnr_sent;
    device_.replies.Add(nak, back);
  } else if (pdu.layout().Has(wire::kControl)) {
    const wire::ControlPacket packet = pdu.AsControl();
    if (const auto hello = wire::DecodeHello(packet); hello && hello->wants_answer) {
      const wire::BaseHeader base = {packet.base.opcode, 0, packet.base.source_qp,
                                     packet.base.destination_qp};
      if (MayAnswerStranger(now)) SendHello(device_, base, {}, back);
      return;
    }
    if (!CanEcho(packet, device_.info) || !MayAnswerStranger(now)) return;
    ++counters_.pings_answered;
    device_.replies.Add(EchoResponse(packet, wire::EchoError::kUnknownQp, defaults_, device_.ports),
                        back);
  }
}

bool Engine::MayAnswerStranger(Time now) {
  if (strangers_served_until_ > now) return false;
  strangers_served_until_ =
      std::max(strangers_served_until_, now - kStrangerBurst * kStrangerInterval) +
      kStrangerInterval;
  return true;
}

// ---- Time, and what leaves

void Engine::HandleTimers(Time now) {
  while (QueuePairSlot* qp = timers_.PopDue(now)) {
    if (qp->connection_.expired(now)) {
      Destroy(*qp);
    } else {
      qp->connection_.HandleTimers(now);
      Reschedule(*qp);
    }
  }
}

void Engine::PollTransmit(Time now, Outbox& outbox) {
  FollowPorts(now);
  size_t reckoned = outbox.datagrams().size();
  const auto reckon = [&] {
    if (!device_.ports.paced()) return;
    for (; reckoned < outbox.datagrams().size(); ++reckoned) {
      const Datagram& datagram = outbox.datagrams()[reckoned];
      device_.ports.OnSent(now, datagram.route.plane, datagram.bytes.size());
    }
  };
  device_.replies.MoveTo(outbox);
  // An ack among the replies must not be overtaken by a later one of its flow.
  while (device_.replies.empty() && WriteAcks(outbox) &&
         outbox.HasRoom(device_.info.burst_datagrams, device_.info.burst_bytes)) {
    reckon();
    if (!GiveTurn(now, outbox)) break;
  }
  reckon();
}

// Returns whether all of them fitted.
bool Engine::WriteAcks(Outbox& outbox) {
  for (; !acking_.empty(); acking_.front().acking_.Leave()) {
    Connection& connection = acking_.front().connection_;
    connection.WriteAcks(outbox);
    if (connection.HasAck()) return false;
  }
  return true;
}

// Returns false if no QP was waiting for one.
bool Engine::GiveTurn(Time now, Outbox& outbox) {
  const PortSet free = ~device_.ports.busy();
  while ((awaited_ports_ & free) != 0) {
    const int port = std::countr_zero<PortSet>(awaited_ports_ & free);
    if (at_port_[port].empty()) {
      awaited_ports_ &= ~PortBit(port);
      continue;
    }
    QueuePairSlot& qp = at_port_[port].front();
    qp.at_port_[port]->Leave();
    TakeTurn(now, qp, PortBit(port), outbox);
    return true;
  }
  if (ready_.empty()) return false;
  TakeTurn(now, ready_.front(), free, outbox);
  return true;
}

void Engine::TakeTurn(Time now, QueuePairSlot& qp, PortSet ports, Outbox& outbox) {
  qp.turn_.Leave();
  if (const Sender* sender = qp.connection_.sender()) {
    const uint32_t budget = qp.peer_->Available(sender->burst());
    if (budget > 0 || sender->HasResend()) qp.connection_.TakeTurn(now, budget, ports, outbox);
  }
  Reschedule(qp);
}

void Engine::WaitForPorts(QueuePairSlot& qp, PortSet ports) {
  qp.at_port_.resize(device_.ports.count());
  awaited_ports_ |= ports;
  for (; ports != 0; ports &= ports - 1) {
    const int port = std::countr_zero(ports);
    auto& link = qp.at_port_[port];
    if (link == nullptr) link = std::make_unique<QueueLink<QueuePairSlot>>(&qp);
    if (!link->queued()) at_port_[port].Push(*link);
  }
}

void Engine::ReleaseAcks() {
  for (const auto& [number, qp] : qps_) {
    qp->connection_.ReleaseAck();
    Reschedule(*qp);
  }
}

// Follows every change to a connection.
void Engine::Reschedule(QueuePairSlot& qp) {
  if (qp.connection_.HasAck() && !qp.acking_.queued()) acking_.Push(qp.acking_);
  const Time deadline = qp.connection_.deadline();
  // Behind many others, it would have left the cache by the time its timer fired for nothing.
  if (deadline == kNever && qp.turn_.queued()) timers_.Cancel(qp.timer_);
  timers_.FireBy(qp.timer_, deadline);
  if (qp.peer_ == nullptr) return;

  const Sender* sender = qp.connection_.sender();
  const uint32_t charge = sender != nullptr ? sender->in_network() : 0;
  qp.peer_->Update(qp.charged_, charge);
  in_flight_ = in_flight_ + charge - std::exchange(qp.charged_, charge);
  if (sender == nullptr) qp.turn_.Leave();

  // One waiter at a time: its turn ends here too, and wakes the next if there is still room.
  IntrusiveQueue<QueuePairSlot>& waiting = qp.peer_->waiting();
  if (!waiting.empty() && qp.peer_->Available(waiting.front().connection_.sender()->burst()) > 0) {
    ready_.Push(waiting.front().turn_);
  }
  if (sender == nullptr) return;
  if (sender->HasResend()) {
    ready_.Push(qp.turn_);
  } else if (sender->HasNewData() && !qp.turn_.queued()) {
    const PortSet busy = device_.ports.busy();
    const PortSet wanted = busy != 0 ? sender->ReadyPorts() : kAllPorts;
    if ((wanted & ~busy) == 0) return WaitForPorts(qp, wanted);
    (qp.peer_->Available(sender->burst()) > 0 ? ready_ : waiting).Push(qp.turn_);
  }
}

}  // namespace metaroce::transport
