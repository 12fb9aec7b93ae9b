#include "transport/qp/handshake.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "base/net/loopback.h"
#include "transport/qp/nak.h"

namespace metaroce::transport {

void Handshake::OnJoined(Time now) {
  strays_ = reuses_number_ && !context_.has_wire_numbers()
                ? std::make_unique<StrayFilter>(now + 2 * context_.config.max_rto)
                : nullptr;
}

void Handshake::OnAttached(Time now) {
  agreement_ =
      MtuAgreement::IsNeeded(context_) ? std::make_unique<MtuAgreement>(context_, now) : nullptr;
  OnPathChecked();
}

void Handshake::OnPathChecked() {
  if (agreement_ != nullptr && agreement_->IsDone()) agreement_.reset();
}

void Handshake::Discover(const Contact& peer, const Wiring& wiring) {
  peer_is_final_ = false;
  discovery_ = std::make_unique<Discovery>(context_, advertiser_, peer, wiring, first_challenge_);
}

void Handshake::EndDiscovery() {
  discovery_.reset();
  peer_is_final_ = true;
}

void Handshake::Stop() {
  discovery_.reset();
  agreement_.reset();
}

bool Handshake::AboutToSend() const {
  return (DataAwaitsDiscovery() && discovery_->expects_answer_soon()) ||
         (agreement_ != nullptr && agreement_->expects_answer_soon());
}

void Handshake::SkipCheck() {
  if (agreement_ != nullptr && !agreement_->has_proposed() && tags_.HasPacket(true)) {
    agreement_.reset();
  }
}

bool Handshake::Admits(Time now, const wire::Pdu& pdu, const Route& from) {
  const wire::Layout layout = pdu.layout();
  if (layout.Has(wire::kControl)) return true;
  if (layout.Has(wire::kMeth)) return AdmitsData(now, pdu.AsData(), from);
  const bool ack = layout.Has(wire::kSaeth);
  if (discovery_ == nullptr) {
    return ack || strays_ == nullptr || strays_->quiet_for(now) == Duration::zero();
  }
  if (ack && discovery_->OnAck(pdu.AsAck())) {
    ++context_.counters.discovery_timeouts;
    EndDiscovery();
  }
  return false;
}

bool Handshake::AdmitsData(Time now, const wire::DataPacket& packet, const Route& from) {
  if (wire::IsProbe(packet)) return discovery_ == nullptr || !discovery_->peer_knows_hello();
  if (agreement_ != nullptr && agreement_->has_proposed()) return false;
  if (strays_ != nullptr) {
    const StrayFilter::Action action =
        strays_->Check(now, packet, tags_.cdmsn(packet.meth.tag) + 1);
    if (action == StrayFilter::Action::kRefuse) {
      wire::AckPacket nak = NakOf(packet, wire::AckStatus::kHrnr);
      nak.active_ports = context_.engine.ports.active_set();
      nak.backoff = std::max(context_.config.hrnr_backoff, strays_->quiet_for(now) / 2);
      ++context_.counters.hrnr_sent;
      context_.engine.replies.Add(nak, context_.ReturnRoute(from));
    }
    if (action != StrayFilter::Action::kTake) return false;
  }
  // Data shows that the peer has finished its handshake, so the MTU can no longer change.
  if (discovery_ != nullptr) EndDiscovery();
  agreement_.reset();
  return true;
}

// A peer knows our wire number without a hello only if it has our Address. Ask for its own.
void Handshake::OnKnownByPeer() {
  if (discovery_ != nullptr && !context_.has_wire_numbers()) discovery_->Ask();
}

bool Handshake::HandleHello(Time now, const wire::Hello& hello, const Route& from,
                            absl::FunctionRef<void(const PeerTopology&)> join) {
  if (discovery_ != nullptr) {
    if (discovery_->OnHello(now, hello, from, DataAwaitsDiscovery(), join)) EndDiscovery();
    return true;
  }
  // We treat the peer as another implementation, so it must treat us as one too.
  if (peer_is_final_ && !context_.has_wire_numbers()) return true;
  if (!peer_is_final_ || hello.wire_number != context_.theirs.wire_number) return false;
  if (hello.wants_answer) {
    advertiser_.Advertise({.response = hello.challenge}, context_.ReturnRoute(from));
  }
  return true;
}

void Handshake::HandleMtuHello(const wire::BaseHeader& base, const wire::Hello& hello,
                               const Route& from, absl::FunctionRef<void(uint32_t mtu)> lower) {
  if (context_.peer_planes.empty() || !context_.Owns(base)) {
    if (hello.wants_answer) MtuAgreement::Answer(context_, base, /*connected=*/false, from);
    return OnKnownByPeer();
  }
  const bool answers_ours = !hello.wants_answer && agreement_ && agreement_->has_proposed();
  if (answers_ours && !hello.connected) agreement_->OnPeerNotReady();
  if (!wire::IsMtu(hello.max_payload) || !(hello.wants_answer || answers_ours)) return;
  if (hello.max_payload < context_.config.mtu && context_.counters.data_packets_sent == 0) {
    context_.peer_capacity = hello.receive_capacity;
    lower(hello.max_payload);
  }
  if (hello.wants_answer) MtuAgreement::Answer(context_, base, /*connected=*/true, from);
  // Like data, a proposal shows that the peer has finished its discovery.
  EndDiscovery();
  answers_ours ? agreement_.reset() : OnPathChecked();
}

Time Handshake::DeadlineWhileHolding() const {
  const bool data_waits = tags_.HasPacket(true);
  if (discovery_ == nullptr) return agreement_->deadline(data_waits);
  return data_waits ? discovery_->deadline() : kNever;
}

std::optional<Failure> Handshake::HandleTimer(Time now) {
  if (now < deadline()) return std::nullopt;
  if (discovery_ == nullptr) return agreement_->HandleTimer(now);
  std::optional<Failure> failure = discovery_->HandleTimer(now);
  if (!failure || !context_.engine.on_loopback_alone || context_.has_wire_numbers()) return failure;
  // A contact from another host that is on loopback too looks like one from this host.
  return Failure(failure->status, absl::StrFormat("%s. If the peer is on another host: %s",
                                                  failure->cause.message(), kOnLoopbackAlone));
}

}  // namespace metaroce::transport
