#include "transport/connection.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_format.h"
#include "base/status.h"

namespace metaroce::transport {
namespace {

// With fewer packets than this in flight, a post leaves at once. A write and its flag, or a reply
// whose predecessor's ack is still under way, should not wait a round trip for company.
constexpr uint32_t kGatherBehindPackets = 4;

uint32_t CapacityInPackets(const ProviderInfo& info, uint32_t mtu) {
  if (info.receive_capacity_bytes == 0) return 0;
  // A kernel spends about a page on a datagram, however small it is.
  return std::clamp<size_t>(info.receive_capacity_bytes / std::max(mtu, 4096U), 1, UINT32_MAX);
}

}  // namespace

Connection::Connection(DeviceContext& device, uint32_t qp_number, const ConnectionOptions& options,
                       uint64_t random)
    : link_{device, options.config, qp_number},
      queue_context_{device, link_.config, link_.counters, options.domain, qp_number},
      first_sent_(options.first_sent.value_or(
          FirstMessage{static_cast<uint16_t>(random), static_cast<uint16_t>(random >> 16)})),
      tags_(queue_context_, first_sent_),
      receiver_(link_, tags_) {
  link_.config.mtu = std::min(link_.config.mtu, device.max_mtu);
}

Address Connection::address() const {
  const ProviderInfo& info = link_.device.info;
  return {.provider = info.name,
          .planes = info.planes,
          .qp_number = number(),
          .mtu = mtu(),
          .first_msn = first_sent_.msn,
          .first_csn = first_sent_.csn,
          .receive_capacity = CapacityInPackets(info, mtu()),
          .max_responses = static_cast<uint16_t>(link_.config.max_responses),
          .declares_padding = true,
          .holds_writes = link_.config.rc_ordering,
          .marks_solicited = true};
}

absl::Status Connection::CheckPeer(const Address& peer, const Wiring& wiring) const {
  const ProviderInfo& info = link_.device.info;
  if (state_ != State::kNew) {
    return absl::FailedPreconditionError(
        "this queue pair is already connected, or has failed; Reset() it first");
  }
  if (peer.planes.empty() || peer.planes.size() > kMaxPlanes) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the peer's address has %d planes, not 1 to %d; take it from address()",
                        peer.planes.size(), kMaxPlanes));
  }
  if (peer.provider != info.name) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the peer uses the provider '%s', and this device '%s'", peer.provider, info.name));
  }
  if (!IsMtu(peer.mtu)) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the peer's MTU is %d, not a power of two from %d to %d", peer.mtu, kMinMtu, kMaxMtu));
  }
  bool joined = false;
  for (size_t local = 0; local < info.planes.size(); ++local) {
    for (size_t remote = 0; remote < peer.planes.size(); ++remote) {
      if (!IsWired(wiring, {static_cast<uint8_t>(local), static_cast<uint8_t>(remote)})) continue;
      METAROCE_RETURN_IF_ERROR(link_.device.provider.CheckPeer(local, peer.planes[remote]));
      joined = true;
    }
  }
  if (joined) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("the setting wiring joins none of our %d ports to any of the peer's %d",
                      info.planes.size(), peer.planes.size()));
}

absl::Status Connection::Connect(Time now, const Address& peer, const TransportConfig& config) {
  METAROCE_RETURN_IF_ERROR(CheckPeer(peer, config.wiring));
  const TransportConfig promised = std::exchange(link_.config, config);
  link_.config.mtu = promised.mtu;
  link_.config.max_responses = promised.max_responses;
  link_.config.rc_ordering = promised.rc_ordering;

  tags_.Start({peer.first_msn, peer.first_csn});
  receiver_.Start();
  prober_.emplace(link_, tags_, now);
  Join(now, {peer, config.wiring});
  state_ = State::kConnected;
  if (peer_was_early_) receiver_.SendRnrCancel(0, tags_.posted_csn(0));
  return absl::OkStatus();
}

// No data may have been sent or received.
void Connection::Join(Time now, const Reach& reach) {
  const Address& peer = reach.address;
  sender_.reset();
  link_.config.mtu = std::min(link_.config.mtu, peer.mtu);
  link_.config.wiring = reach.wiring;
  link_.peer_qp = peer.qp_number;
  link_.peer_planes = peer.planes;
  link_.home_pairs = HomePairs(reach.wiring, link_.device.ports.count(), peer.planes.size());
  link_.unproven = reach.unproven;
  peer_max_responses_ = peer.max_responses;
  Adjust(link_.config, std::nullopt);

  queue_context_.peer = link_.PeerName();
  queue_context_.peer_holds_writes = peer.holds_writes;
  queue_context_.marks_solicited = queue_context_.peer_marks_solicited = peer.marks_solicited;
  // Without an mCRC the packet is directly on Ethernet, where the field is authoritative (§5.2.5).
  queue_context_.padding_may_hide = !peer.declares_padding && link_.device.framing.has_mcrc;
  tags_.Recut();
  sender_.emplace(link_, tags_, *prober_, now);
}

void Connection::Adjust(const TransportConfig& config, std::optional<Access> remote_access) {
  TransportConfig& ours = link_.config;
  ours.ack_timeout = config.ack_timeout;
  ours.retry_count = config.retry_count;
  ours.brnr_timeout = config.brnr_timeout;
  ours.brnr_backoff = config.brnr_backoff;
  ours.max_reads = peer_max_responses_ == 0
                       ? config.max_reads
                       : std::min<uint32_t>(config.max_reads, peer_max_responses_);
  if (remote_access) queue_context_.remote_access = *remote_access;
}

// ---- Discovery

absl::Status Connection::Discover(Time now, const Contact& peer, const TransportConfig& config) {
  METAROCE_ASSIGN_OR_RETURN(const Reach reach, ReachOf(peer, link_.device));
  TransportConfig wired = config;
  wired.wiring = reach.wiring;
  METAROCE_RETURN_IF_ERROR(Connect(now, reach.address, wired));
  discovery_ = std::make_unique<Discovery>(link_, peer, config.wiring, now);
  sender_->SetPaused(true);
  Greet(discovery_->NextRoute(), /*has_yours=*/false);
  return absl::OkStatus();
}

void Connection::Greet(const Route& route, bool has_yours) {
  wire::Hello hello = HelloOf(address());
  hello.has_yours = has_yours;
  if (has_yours) hello.marks_solicited = queue_context_.marks_solicited;
  hello.wants_answer = discovery_ != nullptr;
  SendHello(link_.device, link_.Header(wire::Opcode::kUnreliableControl, 0), hello, route);
}

std::optional<Address> Connection::HandleHello(Time now, const wire::Hello& hello,
                                               const Route& from) {
  std::optional<Address> learned;
  if (discovery_ != nullptr) {
    if (const std::optional<Reach> reach = discovery_->OnHello(hello)) {
      Join(now, *reach);
      // It may yet give up waiting for our hello, and then marks nothing.
      queue_context_.peer_marks_solicited = false;
      sender_->SetPaused(true);
      Settle();
      ++link_.counters.peers_discovered;
      learned = reach->address;
    }
    if (!discovery_->learned()) return std::nullopt;
    if (hello.has_yours) EndDiscovery();
  }
  if (hello.has_yours) queue_context_.peer_marks_solicited = hello.marks_solicited;
  if (hello.wants_answer) Greet(link_.ReturnRoute(from), /*has_yours=*/true);
  return learned;
}

void Connection::HandleDiscoveryTimer(Time now) {
  switch (discovery_->HandleTimer(now)) {
    case Discovery::Step::kAskAgain:
      return Greet(discovery_->NextRoute(), discovery_->learned());
    case Discovery::Step::kGoOn:
      ++link_.counters.discovery_timeouts;
      return EndDiscovery();
    case Discovery::Step::kPeerNotReady:
      return Fail(sender_->NotReady());
  }
}

void Connection::EndDiscovery() {
  discovery_.reset();
  sender_->SetPaused(false);
}

// ---- Ending

void Connection::Close(Time now) {
  // For as long as the peer may be retrying, if it is configured as we are.
  linger_until_ = receiver_.heard() ? now + link_.timeout() : now;
  Stop(State::kClosed);
}

void Connection::Fail(const Failure& failure, bool report) {
  if (state_ == State::kFailed || state_ == State::kClosed) return;
  if (report) queue_context_.Report(EventKind::kQueuePairError, 0, failure, tags_.HasRequests());
  tags_.AbortAll(failure, report);
  if (prober_) prober_->FlushPings(failure);
  Stop(State::kFailed);
}

void Connection::FailOnForbidden(wire::Opcode opcode) {
  Fail(
      {CompletionStatus::kRemoteInvalidRequest,
       absl::StrFormat("%s sent a packet with opcode %#x that is unsupported, or forbidden as sent",
                       queue_context_.peer, static_cast<int>(opcode))});
}

void Connection::Stop(State state) {
  state_ = state;
  discovery_.reset();
  sender_.reset();
  prober_.reset();
  receiver_.Stop();
}

// ---- The program's calls

absl::Status Connection::AddTag(uint8_t tag, const TagOptions& options) {
  if (tags_.Has(tag)) {
    return absl::AlreadyExistsError(absl::StrFormat(
        "this queue pair has, or had, a tag %d; take another number, or Reset() it", tag));
  }
  if (options.receives.unordered && link_.config.rc_ordering) {
    return absl::InvalidArgumentError("rc_ordering rules out unordered_receives");
  }
  tags_.Add(tag, options);
  if (sender_ && tags_.WasMissed(tag)) receiver_.SendRnrCancel(tag, tags_.posted_csn(tag));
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

absl::Status Connection::Post(uint8_t tag, const WorkRequest& request) {
  if (state_ == State::kNew && tags_.error(tag).ok()) {
    return absl::FailedPreconditionError("call Connect() before posting a request");
  }
  METAROCE_RETURN_IF_ERROR(tags_.Post(tag, request));
  ++gathered_posts_;
  for (const LocalBuffer& buffer : request.local) gathered_bytes_ += buffer.size;
  Settle();
  return absl::OkStatus();
}

absl::Status Connection::PostReceive(uint8_t tag, std::span<const LocalBuffer> list,
                                     const ReceiveOptions& options) {
  METAROCE_RETURN_IF_ERROR(tags_.receives(tag).Post(list, options));
  AnnounceReceive(tag);
  return absl::OkStatus();
}

bool Connection::AnnounceReceive(uint8_t tag) {
  if (!sender_ || !tags_.Has(tag)) return false;
  const std::optional<wire::Csn> posted = tags_.receives(tag).TakeRnrCancel();
  if (posted) receiver_.SendRnrCancel(tag, *posted);
  return posted.has_value();
}

absl::Status Connection::Ping(Time now, uint8_t tag, const PingOptions& options) {
  if (!prober_) return absl::FailedPreconditionError("only a connected queue pair can ping");
  return prober_->Ping(now, tag, options);
}

bool Connection::ShouldGather() const {
  // In fast start, data that waits when an ack comes would freeze the window at its present size.
  if (!sender_ || sender_->in_flight() < kGatherBehindPackets || sender_->in_fast_start()) {
    return false;
  }
  return gathered_posts_ < link_.device.info.burst_datagrams &&
         gathered_bytes_ < uint64_t{sender_->burst()} * mtu();
}

// ---- Packets and time

void Connection::HandlePdu(Time now, const wire::Pdu& pdu, const Datagram& datagram,
                           std::span<const Datagram>& rest) {
  const Route& from = datagram.route;
  const wire::Layout layout = pdu.layout();
  if (pdu.base().source_qp != link_.peer_qp) {
    ++link_.counters.wrong_source_qp;
  } else if (layout.Has(wire::kMeth)) {
    // The peer has what it wants of us, and the MTU can no longer change.
    if (discovery_ != nullptr) EndDiscovery();
    if (!receiver_.HandleData(now, pdu.AsData(), datagram, rest))
      FailOnForbidden(pdu.base().opcode);
    if (prober_) {
      prober_->OnHeard(now);
      prober_->StartTicking(now);
    }
  } else if (layout.Has(wire::kSaeth)) {
    if (!sender_) return;
    const wire::AckPacket ack = pdu.AsAck();
    // A device sends HRNRs on behalf of QPs that do not exist.
    if (ack.describes_flow()) prober_->OnHeard(now);
    sender_->HandleAck(now, ack);
  } else if (layout.Has(wire::kRnrCancel)) {
    if (sender_) sender_->HandleRnrCancel(now, pdu.AsRnrCancel());
  } else if (layout.Has(wire::kControl)) {
    HandleControl(now, pdu.AsControl(), from);
  } else {
    if (!receiver_.HandleUnknownOpcode(pdu.base(), from)) FailOnForbidden(pdu.base().opcode);
  }
  Settle();
}

void Connection::Settle() {
  if (tags_.Settle() && sender_) sender_->DropUnwanted();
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
  if (packet.control.type == wire::ControlType::kEchoResponse && prober_) {
    sender_->HandleEchoResponse(now, packet);
    if (ProbedPair(packet)) return;
    const bool idle = sender_->in_flight() == 0;
    if (const auto failure = prober_->HandleEchoResponse(now, packet, idle)) Fail(*failure);
  } else if (CanEcho(packet, link_.device.info)) {
    ++link_.counters.pings_answered;
    link_.device.replies.Add(
        EchoResponse(packet, EchoErrorFor(packet, from), link_.config, link_.device.ports),
        link_.ReturnRoute(from, /*even_if_drained=*/ProbedPair(packet).has_value()));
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
  if (request.base.flow >= link_.config.receive_flows) return wire::EchoError::kFlowUnsupported;
  const bool known =
      std::any_of(link_.peer_planes.begin(), link_.peer_planes.end(),
                  [&](const Endpoint& plane) { return plane.host == from.peer.host; });
  return known ? wire::EchoError::kNone : wire::EchoError::kWrongSourceAddress;
}

Time Connection::deadline() const {
  if (state_ == State::kClosed) return linger_until_;
  if (!sender_) return kNever;
  return std::min({receiver_.deadline(), tags_.deadline(), sender_->deadline(), prober_->deadline(),
                   DataAwaitsDiscovery() ? discovery_->deadline() : kNever});
}

void Connection::HandleTimers(Time now) {
  if (DataAwaitsDiscovery() && now >= discovery_->deadline()) HandleDiscoveryTimer(now);
  if (!sender_) return;
  receiver_.HandleTimer(now);
  tags_.HandleTimers(now);
  std::optional<Failure> failure = prober_->HandleTimers(now);
  Settle();
  if (!failure) failure = sender_->HandleTimers(now);
  if (failure) Fail(*failure);
}

void Connection::TakeTurn(Time now, uint32_t budget, PortSet ports, Outbox& outbox) {
  if (!sender_) return;
  const size_t before = outbox.datagrams().size();
  sender_->TakeTurn(now, budget, ports, outbox);
  if (outbox.datagrams().size() > before) receiver_.OnDataSent(now, outbox);
  prober_->StartTicking(now);
  Settle();
  gathered_posts_ = 0;
  gathered_bytes_ = 0;
}

}  // namespace metaroce::transport
