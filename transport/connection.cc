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
      queue_context_{device.regions, link_.config, device.counters, options.domain, qp_number},
      tags_(queue_context_),
      receiver_(link_, tags_),
      random_(random) {
  const size_t fits = std::bit_floor(device.info.max_pdu - wire::kMaxOverheadBytes);
  link_.config.mtu = std::min<size_t>(link_.config.mtu, fits);
  const Address ours = address();
  tags_.Add(0, options.tag0, wire::Msn(ours.first_msn), wire::Csn(ours.first_csn));
}

Address Connection::address() const {
  const ProviderInfo& info = link_.device.info;
  return {.provider = info.name,
          .planes = info.planes,
          .qp_number = number(),
          .mtu = mtu(),
          .first_msn = static_cast<uint16_t>(random_),
          .first_csn = static_cast<uint16_t>(random_ >> 16),
          .receive_capacity = CapacityInPackets(info, mtu()),
          .declares_padding = true};
}

absl::Status Connection::CheckPeer(const Address& peer) const {
  const ProviderInfo& info = link_.device.info;
  if (state_ != State::kNew) {
    return absl::FailedPreconditionError("this queue pair is already connected; create another");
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
  if (peer.mtu < kMinMtu || peer.mtu > kMaxMtu || !std::has_single_bit(peer.mtu)) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the peer's MTU is %d, not a power of two from %d to %d", peer.mtu, kMinMtu, kMaxMtu));
  }
  for (size_t plane = 0; plane < std::min(peer.planes.size(), info.planes.size()); ++plane) {
    METAROCE_RETURN_IF_ERROR(link_.device.provider.CheckPeer(plane, peer.planes[plane]));
  }
  return absl::OkStatus();
}

absl::Status Connection::Connect(Time now, const Address& peer) {
  METAROCE_RETURN_IF_ERROR(CheckPeer(peer));
  link_.config.mtu = std::min(link_.config.mtu, peer.mtu);
  link_.peer_qp = peer.qp_number;
  link_.peer_planes = peer.planes;
  link_.peer_planes.resize(std::min(peer.planes.size(), link_.device.info.planes.size()));
  queue_context_.peer = link_.PeerName();
  // Without an mCRC the packet is directly on Ethernet, where the field is authoritative (§5.2.5).
  queue_context_.padding_may_hide = !peer.declares_padding && link_.device.framing.has_mcrc;
  tags_.Start(wire::Msn(peer.first_msn), wire::Csn(peer.first_csn));
  sender_.emplace(link_, tags_, static_cast<uint32_t>(random_ >> 32), now);
  state_ = State::kConnected;
  if (peer_was_early_) receiver_.SendRnrCancel(0);
  return absl::OkStatus();
}

void Connection::Close(Time now) {
  // For as long as the peer may be retrying, if it is configured as we are.
  linger_until_ = receiver_.heard() ? now + link_.config.timeout : now;
  state_ = State::kClosed;
  sender_.reset();
  receiver_.Stop();
}

void Connection::Fail(const Failure& failure) {
  if (state_ != State::kConnected) return;
  state_ = State::kFailed;
  sender_.reset();
  receiver_.Stop();
  tags_.Abort(failure);
}

void Connection::FailOnForbidden(wire::Opcode opcode) {
  Fail(
      {CompletionStatus::kRemoteInvalidRequest,
       absl::StrFormat("%s sent a packet with opcode %#x that is unsupported, or forbidden as sent",
                       queue_context_.peer, static_cast<int>(opcode))});
}

absl::Status Connection::Post(uint8_t tag, const WorkRequest& request) {
  if (state_ == State::kNew) {
    return absl::FailedPreconditionError("call Connect() before posting a request");
  }
  ++gathered_posts_;
  gathered_bytes_ += request.local.size;
  return tags_.Post(tag, request);
}

absl::Status Connection::PostReceive(uint8_t tag, const LocalBuffer& buffer,
                                     const ReceiveOptions& options) {
  Responder& responder = tags_.responder(tag);
  METAROCE_RETURN_IF_ERROR(responder.PostReceive(buffer, options));
  if (responder.TakeRnrCancel()) receiver_.SendRnrCancel(tag);
  return absl::OkStatus();
}

bool Connection::ShouldGather() const {
  // In fast start, data that waits when an ack comes would freeze the window at its present size.
  if (!sender_ || sender_->in_flight() < kGatherBehindPackets || sender_->in_fast_start()) {
    return false;
  }
  return gathered_posts_ < link_.device.info.burst_datagrams &&
         gathered_bytes_ < uint64_t{sender_->burst()} * mtu();
}

void Connection::HandlePdu(Time now, const wire::Pdu& pdu, const Route& from) {
  const wire::Layout layout = pdu.layout();
  if (pdu.base().source_qp != link_.peer_qp) {
    ++link_.device.counters.wrong_source_qp;
  } else if (layout.Has(wire::kMeth)) {
    if (!receiver_.HandleData(now, pdu.AsData(), from)) FailOnForbidden(pdu.base().opcode);
  } else if (layout.Has(wire::kSaeth)) {
    if (sender_) sender_->HandleAck(now, pdu.AsAck());
  } else if (layout.Has(wire::kRnrCancel)) {
    if (sender_) sender_->HandleRnrCancel(now, pdu.AsRnrCancel());
  } else if (!layout.Has(wire::kControl)) {
    receiver_.HandleUnknownOpcode(pdu.base(), from);
    FailOnForbidden(pdu.base().opcode);
  }
}

Time Connection::deadline() const {
  if (state_ == State::kClosed) return linger_until_;
  if (!sender_) return kNever;
  return std::min({receiver_.deadline(), tags_.deadline(), sender_->deadline()});
}

void Connection::HandleTimers(Time now) {
  if (!sender_) return;
  receiver_.HandleTimer(now);
  if (tags_.HandleTimers(now)) sender_->DropUnwanted();
  if (const std::optional<Failure> failure = sender_->HandleTimers(now)) Fail(*failure);
}

void Connection::TakeTurn(Time now, uint32_t budget, Outbox& outbox) {
  if (!sender_) return;
  const size_t before = outbox.datagrams().size();
  sender_->TakeTurn(now, budget, outbox);
  if (outbox.datagrams().size() > before) receiver_.OnDataSent(now, outbox);
  gathered_posts_ = 0;
  gathered_bytes_ = 0;
}

}  // namespace metaroce::transport
