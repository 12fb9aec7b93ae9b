#include "transport/engine.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/add_counters.h"
#include "base/net/loopback.h"
#include "base/net/psp_header.h"
#include "base/status.h"
#include "cc/telemetry/telemetry.h"

namespace metaroce::transport {

Engine::Engine(const Provider& provider, const Config& config, const EngineEnvironment& device)
    : context_(provider, config.link_gbps, device),
      random_(device.random),
      forward_(device.forward),
      reports_ports_(device.shard == 0),
      unknown_peers_(context_, config.transport, counters_),
      peers_(context_),
      qps_(context_.info.instance, random_()),
      datagram_qps_(context_, config.transport, counters_) {
  context_.id = std::max<uint64_t>(random_(), 1);
  if (device.loopback) {
    context_.id = uint64_t{*device.loopback} << 32 | std::max<uint32_t>(context_.id, 1);
    context_.on_loopback_alone = AreAllLoopback(context_.info.planes);
  }
  context_.next_base = static_cast<uint16_t>(context_.id);
  context_.controllers.emplace("baseline", [] { return nullptr; });
  context_.controllers.emplace("telemetry", cc::MakeTelemetry);
  context_.advisor.SetLinkGbps(context_.ports.Gbps(context_.ports.ready()));
}

absl::Status Engine::CheckController(const std::string& name) const {
  const auto found = context_.controllers.find(name);
  if (found != context_.controllers.end() && found->second) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "there is no congestion_control '%s'; this device has %s", name,
      absl::StrJoin(context_.controllers, ", ",
                    [](std::string* out, const auto& entry) { *out += entry.first; })));
}

// ---- Ports

void Engine::SetDrained(Time now, size_t plane, bool drained) {
  context_.ports.SetDrained(plane, drained);
  OnPortsChanged(now);
}

void Engine::FollowPorts(Time now) {
  LocalPorts& ports = context_.ports;
  if (ports.busy() != 0) ports.Advance(now);
  if (!ports.HasChanged()) return;
  const PortSet were_up = ports.up();
  ports.Update();
  if (reports_ports_) ReportPorts(were_up);
  OnPortsChanged(now);
}

void Engine::ReportPorts(PortSet were_up) const {
  for (PortSet changed = were_up ^ context_.ports.up(); changed != 0; changed &= changed - 1) {
    const auto plane = static_cast<uint8_t>(std::countr_zero(changed));
    if ((were_up & PortBit(plane)) == 0) {
      context_.on_event({.kind = EventKind::kPortUp, .plane = plane});
      continue;
    }
    const std::string name = context_.provider.Describe(context_.info.planes[plane]);
    context_.on_event({.kind = EventKind::kPortDown,
                       .cause = absl::UnavailableError(
                           absl::StrFormat("plane %d (%s) has lost its link", plane, name)),
                       .plane = plane});
  }
}

void Engine::OnPortsChanged(Time now) {
  context_.advisor.SetLinkGbps(context_.ports.Gbps(context_.ports.ready()));
  for (QueuePairSlot* const qp : qps_.All()) {
    qp->connection_.OnPortsChanged(now);
    Reschedule(*qp);
  }
}

// ---- Queue pairs

absl::StatusOr<QueuePairSlot*> Engine::Open(ConnectionOptions options,
                                            std::optional<uint32_t> number) {
  METAROCE_RETURN_IF_ERROR(CheckController(options.config.congestion_control));
  if (!number) DestroyExcessLingering();
  METAROCE_ASSIGN_OR_RETURN(const QpNumbers numbers, qps_.Draw(number));
  options.reuses_number = number.has_value();
  return &qps_.Add(std::make_unique<QueuePairSlot>(context_, numbers, options, random_()));
}

absl::Status Engine::Connect(Time now, QueuePairSlot& qp, const Address& peer,
                             const TransportConfig& config) {
  METAROCE_RETURN_IF_ERROR(CheckController(config.congestion_control));
  METAROCE_RETURN_IF_ERROR(qp.connection_.Connect(now, peer, config));
  Attach(now, qp);
  Reschedule(qp);
  return absl::OkStatus();
}

absl::Status Engine::Discover(Time now, QueuePairSlot& qp, const Contact& peer,
                              const TransportConfig& config) {
  METAROCE_RETURN_IF_ERROR(CheckController(config.congestion_control));
  METAROCE_RETURN_IF_ERROR(qp.connection_.Discover(now, peer, config));
  Attach(now, qp);
  Reschedule(qp);
  return absl::OkStatus();
}

// The QP has yet to send, so it is neither charged to an earlier peer's budget nor waiting there.
void Engine::Attach(Time now, QueuePairSlot& qp) {
  SetWatching(qp, false);
  qp.peer_ = peers_.Of(qp.connection_.context());
  qp.connection_.Attach(now, qp.peer_->budget, qp.peer_->path_mtu);
}

std::vector<QueuePairSlot*> Engine::QpsTo(const PeerDevice& peer) const {
  std::vector<QueuePairSlot*> qps = qps_.All();
  std::erase_if(qps, [&](const QueuePairSlot* qp) { return qp->peer_.get() != &peer; });
  return qps;
}

void Engine::OnPathChecked(const PeerDevice& peer) {
  for (QueuePairSlot* const qp : QpsTo(peer)) {
    qp->connection_.OnPathChecked();
    Reschedule(*qp);
  }
}

void Engine::SetWatching(QueuePairSlot& qp, bool watching) {
  if (qp.watching_ == watching) return;
  qp.watching_ = watching;
  watching ? peers_.AddWatcher(*qp.peer_) : PeerDevices::RemoveWatcher(*qp.peer_);
}

// Congestion may have dropped the answers to PeerWatch's hellos while data got through, so a packet
// on any QP to that peer overrules it.
void Engine::OnPeerEnded(Time now, const PeerDevice& peer, Time since) {
  const std::vector<QueuePairSlot*> qps = QpsTo(peer);
  if (std::ranges::any_of(qps, [&](auto* qp) { return qp->connection_.HeardSince(since); })) return;
  for (QueuePairSlot* const qp : qps) {
    if (qp->watching_) qp->connection_.OnPeerEnded(now);
    Reschedule(*qp);
  }
}

void Engine::Close(Time now, QueuePairSlot& qp) {
  qp.connection_.Close(now);
  Reschedule(qp);
  qp.peer_.reset();
  qps_.Linger(qp);
  qp.connection_.expired(now) ? Destroy(qp) : DestroyExcessLingering();
}

absl::StatusOr<DatagramQp*> Engine::OpenDatagramQp(const DatagramQpOptions& options,
                                                   std::optional<uint32_t> number) {
  if (!number) DestroyExcessLingering();
  METAROCE_ASSIGN_OR_RETURN(const QpNumbers numbers, qps_.Draw(number));
  qps_.Reserve(numbers.number);
  awaits_first_data_ = true;
  return &datagram_qps_.Open(numbers.number, options, random_());
}

void Engine::CloseDatagramQp(Time now, DatagramQp& qp) {
  qps_.Release(qp.number());
  datagram_qps_.Close(now, qp);
}

void Engine::DestroyExcessLingering() {
  while (QueuePairSlot* const qp = qps_.Surplus()) Destroy(*qp);
}

void Engine::Destroy(QueuePairSlot& qp) {
  AddCounters(qp.connection_.counters(), counters_);
  qps_.Remove(qp);
}

bool Engine::AnyAboutToSend() const {
  return std::ranges::any_of(qps_.All(),
                             [](const QueuePairSlot* qp) { return qp->connection_.AboutToSend(); });
}

Counters Engine::counters() const {
  Counters total = counters_;
  for (const QueuePairSlot* const qp : qps_.All()) AddCounters(qp->connection_.counters(), total);
  return total;
}

std::optional<QueuePairReport> Engine::Report(Time now, Time driven_at, uint32_t number) const {
  const QueuePairSlot* const qp = qps_.Find(number);
  if (qp == nullptr) return std::nullopt;
  QueuePairReport report = qp->connection_.Report(now);
  for (PlaneReport& plane : report.planes) {
    const bool in_service = plane.state == "up" || plane.state == "unproven";
    if (in_service && qp->peer_->watch.IsSilent(plane.peer, driven_at)) plane.state = "failed";
  }
  return report;
}

bool Engine::AnnounceReceive(SharedReceives::Waiter waiter) {
  QueuePairSlot* const qp = qps_.Find(waiter.qp_number);
  return qp != nullptr && qp->connection_.AnnounceReceive(waiter.tag);
}

// ---- What arrives

void Engine::HandleDatagrams(Time now, std::span<const Datagram> datagrams) {
  if (datagrams.empty()) context_.last_drained = now;
  FollowPorts(now);
  context_.advisor.OnBurst(now, datagrams.empty());
  Dispatch(now, datagrams);
  if (awaits_first_data_) [[unlikely]]
    WarnOfRefusals(now);
}

// A UD sender with another key gets no answer and fails nothing, so only this end can tell. Once
// data has come, what is refused is more likely meant for a process that had our port before.
void Engine::WarnOfRefusals(Time now) {
  awaits_first_data_ = counters_.datagrams_received + counters_.data_packets_received == 0;
  const std::string text = awaits_first_data_ ? context_.explanations.OfRefusals() : "";
  if (text.empty()) return;
  awaits_first_data_ = false;
  Warnings& warnings = context_.warnings;
  if (warnings.IsDue(now, Warnings::kOtherKey, {}))
    warnings.Say(now, Warnings::kOtherKey, {}, text);
}

// A burst is mostly for one QP, which is then looked up and rescheduled once.
void Engine::Dispatch(Time now, std::span<const Datagram> datagrams) {
  QueuePairSlot* qp = nullptr;
  uint32_t number = 0;  // The destination QP field that `qp` was found by.
  while (!datagrams.empty()) {
    const Datagram& datagram = datagrams.front();
    datagrams = datagrams.subspan(1);
    const wire::Pdu pdu(datagram.bytes, context_.framing);
    if (!Admit(now, pdu, datagram)) continue;
    if (pdu.base().destination_qp != number) {
      if (qp != nullptr) Reschedule(*qp);
      number = pdu.base().destination_qp;
      qp = qps_.Find(number);
    }
    if (qp == nullptr && Forward(number, datagram)) continue;
    if (pdu.base().opcode == wire::Opcode::kUnreliableControl) {
      HandleControl(now, qp, pdu, datagram);
    } else if (qp == nullptr || !qp->connection_.has_peer()) {
      if (qp != nullptr) qp->connection_.NoteEarlyPacket();
      unknown_peers_.Answer(now, pdu, datagram.route);
    } else {
      if (pdu.layout().Has(wire::kMeth)) last_data_ = now;
      qp->connection_.HandlePdu(now, pdu, datagram, datagrams);
    }
  }
  if (qp != nullptr) Reschedule(*qp);
}

// Another implementation sends everything to one UDP port, whichever shard has the QP.
bool Engine::Forward(uint32_t number, const Datagram& datagram) const {
  const uint8_t instance = QueuePairTable::InstanceOf(number);
  return instance != context_.info.instance && forward_(instance, datagram);
}

void Engine::HandleControl(Time now, QueuePairSlot* qp, const wire::Pdu& pdu,
                           const Datagram& datagram) {
  const wire::BaseHeader& base = pdu.base();
  const Route& from = datagram.route;
  const wire::ControlPacket packet = pdu.AsControl();
  if (packet.control.type == wire::ControlType::kDatagram) {
    last_data_ = now;
    return datagram_qps_.HandleDatagram(now, packet, from);
  }
  if (packet.control.type == wire::ControlType::kReceipt) {
    return datagram_qps_.HandleReceipt(now, packet, from);
  }
  const bool marked = (from.traffic_class & kEcnMask) == kEcnCongested;
  if (const auto whole = context_.reassembly.Add(packet, marked)) {
    Datagram joined = {whole->pdu, from};
    if (whole->marked) joined.route.traffic_class |= kEcnCongested;
    return Dispatch(now, {&joined, 1});
  }
  const std::optional<wire::Hello> hello = wire::DecodeHello(packet);
  if (!hello) {
    if (qp == nullptr || !qp->connection_.TakesEcho(base)) {
      return unknown_peers_.Answer(now, pdu, from);
    }
    std::span<const Datagram> none;
    return qp->connection_.HandlePdu(now, pdu, datagram, none);
  }
  if (IsAskingQp(base.destination_qp)) {
    if (const PeerDevice* const checked = peers_.HandleAnswer(now, *hello)) OnPathChecked(*checked);
    return;
  }
  using enum Connection::HelloOutcome;
  switch (qp != nullptr ? qp->connection_.HandleHello(now, base, *hello, from) : kNotForUs) {
    case kNothing:
      return;
    case kNotForUs:
      return unknown_peers_.AnswerHello(now, base, *hello,
                                        QueuePairTable::IsWireNumber(base.destination_qp), from);
    case kJoined:
      return Attach(now, *qp);
    case kPeerReplaced:
      return peers_.HandleReplaced(*qp->peer_, from, qp->connection_.WasHeardOn(from.plane));
  }
}

// Returns whether the packet is valid, and counts it by its fault if not (§8.1.5).
bool Engine::Admit(Time now, const wire::Pdu& pdu, const Datagram& datagram) {
  Counters& counters = counters_;
  switch (pdu.validity()) {
    case wire::Validity::kValid:
      return true;
    case wire::Validity::kTooShort:
      ++counters.short_packets;
      break;
    case wire::Validity::kBadMcrc:
      if (PspHeader::Read(datagram.bytes)) {
        ++counters.psp_without_key;
        context_.explanations.NotePsp(now, datagram.route.peer);
      } else {
        ++counters.crc_errors;
      }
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

// ---- Time, and what leaves

void Engine::HandleTimers(Time now) {
  while (QueuePairSlot* qp = timers_.PopDue(now)) {
    if (qp->connection_.expired(now)) {
      Destroy(*qp);
    } else {
      qp->connection_.HandleTimers(now);
      if (qp->peer_ != nullptr) qp->peer_->budget.Advance(now);
      Reschedule(*qp);
    }
  }
  if (now >= datagram_qps_.deadline()) datagram_qps_.HandleTimers(now);
  if (now < peers_.deadline()) return;
  peers_.HandleCheckTimers(now, [&](const PeerDevice& peer) { OnPathChecked(peer); });
  peers_.HandleTimers(now,
                      [&](const PeerDevice& peer, Time since) { OnPeerEnded(now, peer, since); });
}

void Engine::PollTransmit(Time now, Outbox& outbox) {
  FollowPorts(now);
  size_t counted = outbox.datagrams().size();
  const auto count_for_pacing = [&] {
    if (!context_.ports.paced()) return;
    const std::span<const Datagram> all = outbox.datagrams();
    context_.ports.OnSent(now, all.subspan(std::exchange(counted, all.size())));
  };
  datagram_qps_.ReleaseReceipt();
  context_.replies.MoveTo(outbox);
  // An ack among the replies must not be overtaken by a later one of its flow.
  while (context_.replies.empty() && WriteAcks(outbox) &&
         outbox.HasRoom(context_.info.burst_datagrams, context_.info.burst_bytes)) {
    count_for_pacing();
    if (!GiveTurn(now, outbox)) break;
  }
  count_for_pacing();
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

// Lets the next QP send a burst. Returns false if no QP was waiting to. Datagrams get every other
// burst that the ports have room for.
bool Engine::GiveTurn(Time now, Outbox& outbox) {
  if (!datagram_qps_.WantsTurn()) return GiveConnectionTurn(now, outbox);
  if (datagrams_went_last_ && GiveConnectionTurn(now, outbox)) {
    datagrams_went_last_ = false;
  } else if (datagram_qps_.TakeTurn(now, outbox)) {
    datagrams_went_last_ = true;
  }
  return true;
}

bool Engine::GiveConnectionTurn(Time now, Outbox& outbox) {
  const PortSet free = ~context_.ports.busy();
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
  if (const Transmitter* transmitter = qp.connection_.transmitter()) {
    PeerBudget& budget = qp.peer_->budget;
    budget.Advance(now);
    const uint32_t available = budget.Available(transmitter->burst());
    if (available > 0 || transmitter->HasResend()) {
      qp.connection_.TakeTurn(now, available, ports, outbox);
    }
  }
  Reschedule(qp);
}

void Engine::WaitForPorts(QueuePairSlot& qp, PortSet ports) {
  qp.at_port_.resize(context_.ports.count());
  awaited_ports_ |= ports;
  for (; ports != 0; ports &= ports - 1) {
    const int port = std::countr_zero(ports);
    auto& link = qp.at_port_[port];
    if (link == nullptr) link = std::make_unique<QueueLink<QueuePairSlot>>(&qp);
    if (!link->queued()) at_port_[port].Push(*link);
  }
}

void Engine::ReleaseAcks() {
  for (QueuePairSlot* const qp : qps_.All()) {
    qp->connection_.ReleaseAck();
    Reschedule(*qp);
  }
}

void Engine::WaivePacing() {
  for (QueuePairSlot* const qp : qps_.All()) {
    qp->connection_.WaivePacing();
    Reschedule(*qp);
  }
}

// Brings the QP's timer, its place in the queues and its share of the peer's budget up to date. It
// must be called after every change to a connection that can affect those.
void Engine::Reschedule(QueuePairSlot& qp) {
  if (qp.connection_.HasAck() && !qp.acking_.queued()) acking_.Push(qp.acking_);
  timers_.FireBy(qp.timer_, qp.connection_.deadline());
  if (qp.peer_ == nullptr) return;
  SetWatching(qp, qp.connection_.WatchesPeer());

  const Transmitter* transmitter = qp.connection_.transmitter();
  const uint32_t charge = qp.connection_.in_network();
  PeerBudget& budget = qp.peer_->budget;
  budget.Update(qp.charged_, charge);
  in_flight_ = in_flight_ + charge - std::exchange(qp.charged_, charge);
  if (transmitter == nullptr) qp.turn_.Leave();

  // Wake one QP that waits for the peer's budget. Its turn ends in this function too, which then
  // wakes the next if there is still room.
  IntrusiveQueue<QueuePairSlot>& waiting = budget.waiting();
  if (!waiting.empty() &&
      budget.Available(waiting.front().connection_.transmitter()->burst()) > 0) {
    ready_.Push(waiting.front().turn_);
  }
  if (transmitter == nullptr) return;
  if (transmitter->HasResend()) {
    ready_.Push(qp.turn_);
  } else if (transmitter->HasNewData() && !qp.turn_.queued()) {
    const PortSet busy = context_.ports.busy();
    const PortSet wanted = busy != 0 ? transmitter->ReadyPorts() : kAllPorts;
    if ((wanted & ~busy) == 0) return WaitForPorts(qp, wanted);
    (budget.Available(transmitter->burst()) > 0 ? ready_ : waiting).Push(qp.turn_);
  }
}

}  // namespace metaroce::transport
