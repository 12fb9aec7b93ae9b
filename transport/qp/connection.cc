#include "transport/qp/connection.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "transport/qp/echo.h"

namespace metaroce::transport {
namespace {

// With fewer packets than this in flight, a post is sent at once. A write and its flag, or a reply
// sent while the last one's ack is on its way, should not wait a round trip to share a burst.
constexpr uint32_t kGatherBehindPackets = 4;

// HRNRs that go on this long may be from a device that no longer has the connection.
constexpr Duration kAskWhetherGoneAfter = std::chrono::milliseconds(100);
constexpr Duration kLongestLinger = std::chrono::minutes(2);

TransportConfig WithinMtu(TransportConfig config, const EngineContext& engine) {
  config.mtu = std::min(config.mtu, engine.max_payload);
  return config;
}

}  // namespace

Connection::Connection(EngineContext& engine, QpNumbers numbers, const ConnectionOptions& options,
                       uint64_t random)
    : context_{engine, WithinMtu(options.config, engine), numbers},
      queue_context_{engine, context_.config, context_.counters, options.domain, numbers.number},
      advertiser_(context_,
                  options.first_sent.value_or(FirstMessage{static_cast<uint16_t>(random),
                                                           static_cast<uint16_t>(random >> 16)})),
      tags_(queue_context_, advertiser_.first_sent()),
      receiver_(context_, tags_),
      pinger_(context_, tags_),
      handshake_(context_, tags_, advertiser_, random >> 32, options.reuses_number) {}

// ---- Connecting

absl::Status Connection::Connect(Time now, const Address& peer, const TransportConfig& config) {
  if (state_ != State::kNew) {
    return absl::FailedPreconditionError(
        "this queue pair is already connected, or has failed; Reset() it first");
  }
  PeerTopology topology = {peer, config.wiring};
  METAROCE_RETURN_IF_ERROR(KeepReachable(topology, context_.engine));
  const TransportConfig advertised = std::exchange(context_.config, config);
  context_.config.mtu = advertised.mtu;
  context_.config.max_responses = advertised.max_responses;
  context_.config.rc_ordering = advertised.rc_ordering;

  advertiser_.Start(peer);
  tags_.Start({peer.first_msn, peer.first_csn});
  receiver_.Start();
  keepalive_.emplace(context_, tags_, now);
  Join(now, topology);
  state_ = State::kConnected;
  context_.diagnosis.OnConnected(context_, now);
  if (peer_was_early_) receiver_.SendRnrCancel(0, tags_.posted_csn(0));
  return absl::OkStatus();
}

// Takes on the peer's numbers, MTU and planes. No data may have been sent or received.
void Connection::Join(Time now, const PeerTopology& topology) {
  const Address& peer = topology.address;
  recovery_.reset();
  context_.config.wiring = topology.wiring;
  context_.SetPeer({peer.qp_number, peer.wire_number});
  context_.peer_device = peer.device;
  context_.peer_capacity = peer.receive_capacity;
  context_.peer_takes_fragments = peer.wire_number != 0 && peer.max_payload != 0;
  context_.peer_planes = peer.planes;
  if (peer.wire_number != 0) context_.engine.remember_planes(peer.planes);
  context_.initial_pairs =
      InitialPairs(topology.wiring, context_.engine.ports.count(), peer.planes.size());
  context_.unproven = topology.unproven;
  peer_max_responses_ = peer.max_responses;
  Adjust(context_.config, std::nullopt);
  handshake_.OnJoined(now);

  queue_context_.peer = context_.PeerName();
  queue_context_.peer_has_extensions = context_.has_wire_numbers();
  queue_context_.peer_holds_writes = peer.holds_writes;
  queue_context_.marks_solicited = queue_context_.peer_marks_solicited = peer.marks_solicited;
  // Without an mCRC the packet is directly on Ethernet, where the field is authoritative (§5.2.5),
  // or under PSP, which only our own ends set up.
  queue_context_.padding_may_hide = !peer.declares_padding && context_.engine.framing.has_mcrc;
  SetMtu(now, advertiser_.MtuWith(peer, topology.has_settled_mtu));
}

// No data may have been sent or received.
void Connection::SetMtu(Time now, uint32_t mtu) {
  recovery_.reset();
  context_.config.mtu = mtu;
  tags_.Recut();
  transmitter_.emplace(context_, tags_, recovery_.emplace(context_, tags_, now));
}

void Connection::Attach(Time now, PeerBudget& budget, PathMtu& path_mtu) {
  context_.budget = &budget;
  context_.path_mtu = &path_mtu;
  handshake_.OnAttached(now);
  FollowHandshake();
}

void Connection::FollowHandshake() {
  if (!recovery_) return;
  // The capacity is in packets, so it holds only once their size does.
  if (handshake_.has_final_mtu()) context_.budget->Limit(context_.peer_capacity);
  transmitter_->SetPaused(handshake_.holds_data());
}

void Connection::Adjust(const TransportConfig& config, std::optional<Access> remote_access) {
  TransportConfig& ours = context_.config;
  ours.ack_timeout = config.ack_timeout;
  ours.retry_count = config.retry_count;
  ours.brnr_timeout = config.brnr_timeout;
  ours.brnr_backoff = config.brnr_backoff;
  ours.max_reads = peer_max_responses_ == 0
                       ? config.max_reads
                       : std::min<uint32_t>(config.max_reads, peer_max_responses_);
  if (remote_access) queue_context_.remote_access = *remote_access;
}

absl::Status Connection::Discover(Time now, const Contact& peer, const TransportConfig& config) {
  METAROCE_ASSIGN_OR_RETURN(PeerTopology topology, TopologyOf(peer, context_.engine));
  // A Contact does not say, so only the peer's answer will show.
  topology.address.psp_key_ids = context_.engine.info.psp_key_ids;
  TransportConfig wired = config;
  wired.wiring = topology.wiring;
  METAROCE_RETURN_IF_ERROR(Connect(now, topology.address, wired));
  advertiser_.Limit(peer.mtu);
  handshake_.Discover(peer, config.wiring);
  return absl::OkStatus();
}

Connection::HelloOutcome Connection::HandleHello(Time now, const wire::BaseHeader& base,
                                                 const wire::Hello& hello, const Route& from) {
  HelloOutcome outcome = HelloOutcome::kNothing;
  if (base.destination_qp != context_.ours.wire_number) {
    const auto join = [&](const PeerTopology& topology) {
      Join(now, topology);
      ++context_.counters.peers_discovered;
      outcome = HelloOutcome::kJoined;
    };
    // It may be the only one that gets through, if the peer is idle.
    if (!has_peer()) RememberPlanes(hello, context_.engine);
    if (!has_peer() || base.source_qp != context_.theirs.number ||
        !handshake_.HandleHello(now, hello, from, join)) {
      return HelloOutcome::kNotForUs;
    }
  } else if (hello.about_mtu) {
    if (state_ == State::kFailed || state_ == State::kClosed) return HelloOutcome::kNotForUs;
    handshake_.HandleMtuHello(base, hello, from, [&](uint32_t mtu) { SetMtu(now, mtu); });
  } else if (hello.gone && context_.Owns(base) && recovery_) {  // See AskWhetherGone().
    if (hello.device != context_.peer_device) {
      if (!WasHeardOn(from.plane)) recovery_->Distrust(now, context_.RemotesAt(from.peer));
      return HelloOutcome::kPeerReplaced;
    }
    Fail({CompletionStatus::kPeerNotReady, context_.PeerName() + " has been reset or destroyed"});
  }
  FollowHandshake();
  Settle();
  return outcome;
}

// ---- Ending

void Connection::Close(Time now) {
  // Linger for as long as the peer may be retransmitting, if its timeout is the same as ours.
  linger_until_ = receiver_.heard() ? now + std::min(context_.config.timeout, kLongestLinger) : now;
  Stop(State::kClosed);
}

void Connection::Fail(const Failure& failure, bool report) {
  // Tags with `best_effort` outlast the connection, until the program aborts it.
  if (state_ == State::kFailed && !report) tags_.AbortAll(failure, report);
  if (state_ == State::kFailed || state_ == State::kClosed) return;
  if (report) queue_context_.Report(EventKind::kQueuePairError, 0, failure, tags_.HasRequests());
  tags_.AbortAll(failure, report);
  pinger_.Flush(failure);
  Stop(State::kFailed);
}

void Connection::NoteHeard(Time now, uint8_t plane) {
  keepalive_->OnHeard(now);
  if (WasHeardOn(plane)) return;
  if (heard_on_ == 0) first_heard_at_ = now;
  heard_on_ |= PortBit(plane);
}

// For an answer that says that there is no such QP, to what we sent at `asked`. If the QP was there
// by then, and has never been heard on this plane, the plane's address leads to another device.
bool Connection::IsFromElsewhere(Time now, wire::Timestamp asked, const Route& from) {
  return heard_on_ != 0 && !WasHeardOn(from.plane) && now - asked.AgeAt(now) >= first_heard_at_ &&
         recovery_->Distrust(now, context_.RemotesAt(from.peer));
}

// An HRNR does not say whether the peer's connection is yet to be made or is gone. A hello does.
void Connection::AskWhetherGone(Time now, const Route& from) {
  const std::optional<Time> since = recovery_->not_ready_since();
  if (!since || now < std::max(*since, asked_whether_gone_) + kAskWhetherGoneAfter) return;
  asked_whether_gone_ = now;
  SendHello(context_.engine, context_.peer_qp, context_.local_qp, {.wants_answer = true},
            context_.ReturnRoute(from));
}

void Connection::FailOnForbidden(wire::Opcode opcode) {
  Fail({CompletionStatus::kRemoteInvalidRequest,
        absl::StrFormat("%s sent a packet with opcode %#x that is unsupported, or forbidden as "
                        "sent, as a misaligned atomic is",
                        queue_context_.peer, static_cast<int>(opcode))});
}

void Connection::Stop(State state) {
  state_ = state;
  handshake_.Stop();
  transmitter_.reset();
  recovery_.reset();
  keepalive_.reset();
  receiver_.Stop();
}

// ---- The program's calls

absl::Status Connection::AddTag(uint8_t tag, const TagOptions& options) {
  if (tags_.Has(tag)) {
    return absl::AlreadyExistsError(absl::StrFormat(
        "this queue pair has, or had, a tag %d; take another number, or Reset() it", tag));
  }
  if (options.receives.unordered && context_.config.rc_ordering) {
    return absl::InvalidArgumentError("rc_ordering rules out unordered_receives");
  }
  tags_.Add(tag, options);
  if (tag == 0 && options.first_sent) advertiser_.SetFirstSent(*options.first_sent);
  if (tag == 0 && options.first_received) advertiser_.SetFirstReceived(*options.first_received);
  if (recovery_ && tags_.WasMissed(tag)) receiver_.SendRnrCancel(tag, tags_.posted_csn(tag));
  return absl::OkStatus();
}

void Connection::CloseTag(uint8_t tag) {
  tags_.Close(tag);
  Settle();
}

void Connection::AbortTag(uint8_t tag, const Failure& failure) {
  tags_.Abort(tag, failure);
  Settle();
}

absl::Status Connection::SetFirstSent(uint8_t tag, FirstMessage first) {
  METAROCE_RETURN_IF_ERROR(tags_.SetFirstSent(tag, first));
  if (tag == 0) advertiser_.SetFirstSent(first);
  return absl::OkStatus();
}

absl::Status Connection::SetFirstReceived(uint8_t tag, FirstMessage first) {
  METAROCE_RETURN_IF_ERROR(tags_.SetFirstReceived(tag, first));
  if (tag == 0) advertiser_.SetFirstReceived(first);
  return absl::OkStatus();
}

void Connection::OnPosted(bool data_waited) {
  if (!data_waited && handshake_.DataAwaitsDiscovery()) handshake_.OnFirstPost();
  Settle();
}

absl::Status Connection::CheckConnected(uint8_t tag) const {
  if (state_ != State::kNew || !tags_.error(tag).ok()) return absl::OkStatus();
  return absl::FailedPreconditionError("call Connect() before posting a request");
}

absl::Status Connection::PostReceive(uint8_t tag, std::span<const LocalBuffer> list,
                                     const ReceiveOptions& options) {
  METAROCE_RETURN_IF_ERROR(tags_.receives(tag).Post(list, options));
  AnnounceReceive(tag);
  return absl::OkStatus();
}

bool Connection::AnnounceReceive(uint8_t tag) {
  if (!recovery_ || !tags_.Has(tag)) return false;
  const std::optional<wire::Csn> posted = tags_.receives(tag).TakeRnrCancel();
  if (posted) receiver_.SendRnrCancel(tag, *posted);
  return posted.has_value();
}

absl::Status Connection::Ping(Time now, uint8_t tag, const PingOptions& options) {
  if (!keepalive_) return absl::FailedPreconditionError("only a connected queue pair can ping");
  return pinger_.Ping(now, tag, options);
}

bool Connection::ShouldGather() const {
  // In fast start, data that waits when an ack comes would freeze the window at its present size.
  if (!recovery_ || recovery_->in_flight() < kGatherBehindPackets ||
      recovery_->cc().in_fast_start()) {
    return false;
  }
  return gathered_posts_ < context_.engine.info.burst_datagrams &&
         gathered_bytes_ < uint64_t{transmitter_->burst()} * mtu();
}

// ---- Packets and time

// One end may have joined the other's connection before the other has joined its own.
bool Connection::TakesEcho(const wire::BaseHeader& base) const {
  if (!has_peer()) return false;
  if (base.destination_qp == context_.ours.number) return base.source_qp == context_.theirs.number;
  return context_.Owns(base) || handshake_.discovery() != nullptr;
}

void Connection::HandlePdu(Time now, const wire::Pdu& pdu, const Datagram& datagram,
                           std::span<const Datagram>& rest) {
  const Route& from = datagram.route;
  const wire::Layout layout = pdu.layout();
  if (!context_.Owns(pdu.base()) && !layout.Has(wire::kControl)) {
    ++context_.counters.wrong_source_qp;
    if (pdu.base().destination_qp == context_.ours.wire_number) handshake_.OnKnownByPeer();
    return;
  }
  if (handshake_.filters()) [[unlikely]] {
    const bool admitted = handshake_.Admits(now, pdu, from);
    FollowHandshake();
    if (!admitted) return;
  }
  if (layout.Has(wire::kMeth)) {
    const wire::DataPacket packet = pdu.AsData();
    if (packet.meth.timeout && recovery_) [[unlikely]] {
      context_.diagnosis.OnAskedAgain(
          context_, now, uint64_t{packet.base.flow} << 32 | packet.meth.fsn.value(), from);
    }
    if (!receiver_.HandleData(now, packet, datagram, rest)) FailOnForbidden(packet.base.opcode);
    if (keepalive_) {
      NoteHeard(now, from.plane);
      keepalive_->StartTicking(now);
    }
  } else if (layout.Has(wire::kSaeth)) {
    if (!recovery_) return;
    const wire::AckPacket ack = pdu.AsAck();
    // An HRNR is no sign of life: a device also sends them for QPs that do not exist.
    if (ack.describes_flow()) NoteHeard(now, from.plane);
    if (ack.status == wire::AckStatus::kHrnr && IsFromElsewhere(now, ack.echo, from)) return;
    recovery_->HandleAck(now, ack);
    if (ack.status == wire::AckStatus::kHrnr && context_.has_wire_numbers())
      AskWhetherGone(now, from);
  } else if (layout.Has(wire::kRnrCancel)) {
    if (recovery_) recovery_->HandleRnrCancel(now, pdu.AsRnrCancel());
  } else if (layout.Has(wire::kControl)) {
    HandleControl(now, pdu.AsControl(), from);
  } else {
    if (!receiver_.HandleUnknownOpcode(pdu.base(), from)) FailOnForbidden(pdu.base().opcode);
  }
  Settle();
}

// Acts on what the message layer has noted in its QueueContext. Call after each change to it.
void Connection::Settle() {
  if (tags_.Settle() && recovery_) recovery_->DropUnwanted();
  if (std::exchange(queue_context_.room_for_reads_again, false)) {
    receiver_.SendRnrCancel(0, tags_.posted_csn(0));
  }
  if (queue_context_.tags_without_room.any() &&
      queue_context_.held_bytes <= HeldPackets::kMaxBytes / 2) {
    std::exchange(queue_context_.tags_without_room, {}).ForEach([&](size_t tag) {
      receiver_.SendRnrCancel(tag, tags_.posted_csn(tag));
    });
  }
}

// Control messages of other types are ignored.
void Connection::HandleControl(Time now, const wire::ControlPacket& packet, const Route& from) {
  if (packet.control.type == wire::ControlType::kEchoResponse && keepalive_) {
    if (!context_.Owns(packet.base)) return;
    pinger_.HandleEchoResponse(now, packet);
    if (packet.echo.error == wire::EchoError::kUnknownQp &&
        IsFromElsewhere(now, packet.control.timestamp, from)) {
      return;
    }
    recovery_->HandleEchoResponse(now, packet);
    if (ProbedPair(packet)) return;
    const bool idle = recovery_->in_flight() == 0;
    if (const auto failure = keepalive_->HandleEchoResponse(now, packet, idle)) Fail(*failure);
  } else if (CanEcho(packet, context_.engine.info)) {
    ++context_.counters.pings_answered;
    context_.engine.replies.Add(
        EchoResponse(packet, EchoErrorFor(packet, from), context_.config, context_.engine.ports),
        context_.ReturnRoute(from, /*even_if_drained=*/ProbedPair(packet).has_value()));
  }
}

// Table 8.6.
wire::EchoError Connection::EchoErrorFor(const wire::ControlPacket& request,
                                         const Route& from) const {
  if (state_ != State::kConnected) return wire::EchoError::kUnknownQp;
  const uint8_t tag = request.echo.tag;
  if (!(AsksAboutRequests(request) ? tags_.Requests(tag) : tags_.Serves(tag))) {
    return wire::EchoError::kUnknownTag;
  }
  if (request.base.flow >= context_.config.receive_flows) return wire::EchoError::kFlowUnsupported;
  return context_.RemotesAt(from.peer) != 0 ? wire::EchoError::kNone
                                            : wire::EchoError::kWrongSourceAddress;
}

Time Connection::deadline() const {
  if (state_ == State::kClosed) return linger_until_;
  if (!recovery_) return kNever;
  return std::min({receiver_.deadline(), tags_.deadline(), recovery_->deadline(),
                   keepalive_->deadline(), pinger_.deadline(), handshake_.deadline()});
}

void Connection::HandleTimers(Time now) {
  if (const std::optional<Failure> failure = handshake_.HandleTimer(now)) Fail(*failure);
  if (!recovery_) return;
  receiver_.HandleTimer(now);
  tags_.HandleTimers(now);
  pinger_.HandleTimer(now);
  std::optional<Failure> failure = keepalive_->HandleTimer(now, recovery_->least_timeout());
  Settle();
  if (!failure) failure = recovery_->HandleTimers(now);
  if (failure) Fail(*failure);
}

void Connection::TakeTurn(Time now, uint32_t budget, PortSet ports, Outbox& outbox) {
  if (!recovery_) return;
  const size_t before = outbox.datagrams().size();
  transmitter_->TakeTurn(now, budget, ports, outbox);
  if (outbox.datagrams().size() > before) receiver_.OnDataSent(now, outbox);
  keepalive_->StartTicking(now);
  Settle();
  gathered_posts_ = 0;
  gathered_bytes_ = 0;
}

}  // namespace metaroce::transport
