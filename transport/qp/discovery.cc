#include "transport/qp/discovery.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"

namespace metaroce::transport {
namespace {

// At least this many hellos are sent within `discovery_timeout`. A probe goes with each of the
// second half. That many probes must be acknowledged, so that lost hellos are not mistaken for a
// peer that does not know them.
constexpr int kLeastTries = 32;
constexpr uint32_t kLeastProbes = kLeastTries / 2;

bool IsUsable(const wire::Hello& hello) {
  return hello.connected && hello.wire_number != 0 && hello.hosts.size() <= kMaxPlanes &&
         wire::IsStandardMtu(hello.mtu);
}

}  // namespace

Discovery::Discovery(ConnectionContext& context, const Advertiser& advertiser, Contact contact,
                     const Wiring& wiring, uint32_t random)
    : context_(context),
      advertiser_(advertiser),
      contact_(std::move(contact)),
      wiring_(wiring),
      other_routes_(OtherRoutesTo(contact_, wiring, context)),
      challenge_(uint64_t{context.ours.wire_number} << 32 | random) {
  Ask();
}

void Discovery::OnFirstPost() {
  ++challenge_;
  retries_ = {};
  last_hello_ = Duration::zero();
  Ask();
}

void Discovery::Ask() {
  const wire::Hello hello = {.wants_answer = true, .challenge = challenge_};
  advertiser_.Advertise(hello, NextRoute());
  for (OtherRoute& other : other_routes_) {
    ++other.route.entropy;
    if (retries_.silent_for() >= other.after) advertiser_.Advertise(hello, other.route);
  }
}

// Uses the port pairs in rotation: those of the contact, until the peer's hello has added more.
Route Discovery::NextRoute() {
  const PortPair pair = context_.PairInRotation(asked_);
  return context_.RouteOn(pair, asked_);
}

bool Discovery::OnHello(Time now, const wire::Hello& hello, const Route& from, bool data_waits,
                        absl::FunctionRef<void(const PeerTopology&)> join) {
  const auto is_source = [&](const OtherRoute& other) {
    return other.route.peer.host == from.peer.host;
  };
  const bool by_another_way = from.peer.host != contact_.paths[0].host;
  const bool is_contact = std::ranges::count(hello.hosts, contact_.paths[0].host) > 0;
  // An address that was remembered may lead to another host by now.
  if (by_another_way && hello.connected && !is_contact &&
      std::ranges::any_of(other_routes_, is_source))
    return false;
  if (hello.wants_answer && hello.connected && hello.peer_wire_number == 0) {
    context_.diagnosis.OnAskedAgain(context_, now, hello.challenge, from,
                                    std::ranges::count(hello.hosts, from.peer.host) > 0);
  }
  peer_knows_hello_ = true;
  probes_answered_ = 0;
  last_hello_ = retries_.waited();
  const bool fresh = hello.response == challenge_;
  if (!IsUsable(hello)) {
    if (fresh) OnNotReady();
    return false;
  }
  if (is_contact && !context_.has_wire_numbers() && !std::exchange(knows_planes_, true)) {
    RememberPlanes(hello, context_.engine);
    other_routes_ = OtherRoutesTo(contact_, wiring_, context_);
  }
  // An idle peer will not repeat a hello that has come by another way.
  if (by_another_way && is_contact && !context_.has_wire_numbers() &&
      std::ranges::none_of(other_routes_, is_source) && contact_.paths.size() == 1 &&
      other_routes_.size() < 2 * kMaxPlanes) {
    other_routes_.push_back({context_.ReturnRoute(from), Duration::zero()});
  }
  const bool joins = fresh && hello.wire_number != context_.theirs.wire_number;
  if (joins) {
    join(TopologyOf(contact_, hello, from, wiring_, context_.engine));
    other_routes_.clear();
    ++challenge_;
    retries_.OnAnswer();  // The next answer takes a round trip of its own.
  }
  bool ready = false;
  if (fresh && data_waits && hello.peer_wire_number == context_.ours.wire_number) {
    const FirstMessage first = advertiser_.first_sent();
    ready = hello.expected_msn == first.msn && hello.expected_csn == first.csn;
    if (!ready) {
      expected_instead_ = {hello.expected_msn, hello.expected_csn};
      OnNotReady();
    }
  }
  if (!hello.wants_answer && !joins) return ready;
  // Ask for an answer if either end has yet to join the other. The peer sends it only after it has
  // seen the response in this hello, and so has joined us.
  const bool asks = hello.wire_number != context_.theirs.wire_number ||
                    (data_waits && !ready && hello.peer_wire_number != context_.ours.wire_number);
  wire::Hello answer = {.wants_answer = asks, .challenge = challenge_, .response = hello.challenge};
  advertiser_.Advertise(answer, context_.ReturnRoute(from));
  // A peer that asks the same again may not hear us on that plane. If these copies asked too, the
  // hellos would multiply with each round trip.
  if (std::exchange(last_answered_, hello.challenge) == hello.challenge) {
    answer.wants_answer = false;
    for (const OtherRoute& other : other_routes_) advertiser_.Advertise(answer, other.route);
  }
  return ready;
}

bool Discovery::OnAck(const wire::AckPacket& ack) {
  if (context_.has_wire_numbers() || retries_.waited() == Duration::zero()) return false;
  // Any other ack is from a connection that has received data, and so from an earlier one.
  if (ack.status != wire::AckStatus::kInOrder || ack.cumulative_fsn != wire::kProbeFsn) {
    OnNotReady();
    return false;
  }
  answered_ = true;
  retries_.OnAnswer();
  return ++probes_answered_ >= kLeastProbes &&
         retries_.waited() >= context_.config.discovery_timeout;
}

void Discovery::OnNotReady() {
  retries_.OnNotReady();
  answered_ = true;
}

std::optional<Failure> Discovery::HandleTimer(Time now) {
  const TransportConfig& config = context_.config;
  const Silence silence =
      answered_ || context_.has_wire_numbers() ? Silence::kAfterAnswers : Silence::kFromTheStart;
  if (auto failure = retries_.Expire(context_, now, silence, "a request to connect")) {
    const bool mismatch = failure->status == CompletionStatus::kPeerNotReady && expected_instead_;
    return mismatch ? ExpectsAnotherMessage() : failure;
  }
  // The post has sent the first hello.
  if (retries_.has_begun()) {
    Ask();
    const Duration without_hello = retries_.waited() - last_hello_;
    if (!context_.has_wire_numbers() && 2 * without_hello >= config.discovery_timeout) Probe(now);
  }

  // A peer of this implementation that connects late sends its own hello, so after a while we can
  // ask less often.
  const bool frequent = retries_.waited() < config.discovery_timeout || probes_answered_ > 0;
  const Duration longest =
      std::clamp<Duration>(frequent ? config.discovery_timeout / kLeastTries : config.max_rto,
                           std::chrono::microseconds(1), config.max_rto);
  retries_.Arm(now, config.initial_rtt, longest);
  // After a long silence, earlier acks of probes no longer count, nor keep the interval short.
  if (2 * retries_.silent_for() > std::max(config.discovery_timeout, config.max_rto)) {
    probes_answered_ = 0;
  }
  return std::nullopt;
}

// The probe takes the route of the hello before it, so that a dead path loses both or neither.
void Discovery::Probe(Time now) {
  --asked_;
  const FirstMessage first = advertiser_.first_sent();
  Route route = NextRoute();
  route.traffic_class |= kEcnCapable;
  context_.engine.replies.Add(wire::DataPacket{.base = context_.Header(wire::Opcode::kSend, 0),
                                               .meth = {.fsn = wire::kProbeFsn,
                                                        .una = wire::kProbeFsn,
                                                        .ack_request = true,
                                                        .csn = wire::Csn(first.csn) - 1,
                                                        .msn = wire::Msn(first.msn) - 1,
                                                        .timestamp = wire::Timestamp(now)}},
                              route);
}

Failure Discovery::ExpectsAnotherMessage() const {
  const FirstMessage first = advertiser_.first_sent();
  return {CompletionStatus::kPeerNotReady,
          absl::StrFormat("%s expects our first message to have MSN %#x and CSN %#x, not %#x and "
                          "%#x; in verbs, its rq_psn must be our sq_psn",
                          context_.PeerName(), expected_instead_->msn, expected_instead_->csn,
                          first.msn, first.csn)};
}

}  // namespace metaroce::transport
