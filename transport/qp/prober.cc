#include "transport/qp/prober.h"

#include <array>
#include <chrono>
#include <utility>

#include "absl/strings/str_format.h"

namespace metaroce::transport {
namespace {

using wire::EchoError;

// The echo ID tells our four kinds of ping apart. The program's run from 1 up to those about a port
// pair. One about a response has the top bit, and the rest of that request's MSN.
constexpr uint16_t kKeepaliveId = 0;
constexpr uint16_t kAboutPair = 0x7f00;
constexpr uint16_t kAboutResponse = 0x8000;
constexpr uint16_t kIdMask = 0x7fff;

// A convention of ours. To another implementation it is a ping about the tag like any other.
constexpr std::array kAboutRequests = {std::byte{'s'}, std::byte{'e'}, std::byte{'n'},
                                       std::byte{'d'}};

// At least what an echo adds to its payload, and less than a data packet may add to its own.
constexpr size_t kEchoOverhead = 32;
constexpr std::array<std::byte, kMaxMtu + wire::kMaxOverheadBytes> kZeros = {};

constexpr size_t kMaxPendingPings = 256;
// What a 32-bit timestamp can measure.
constexpr Duration kMaxPingTimeout = std::chrono::seconds(4);

// Enough tries within a timeout that heavy loss does not pass for death.
Duration PeriodFor(const ConnectionContext& context) {
  const Duration period = std::min(context.config.max_rto, context.timeout() / 32);
  const Duration limit = context.config.request_timeout;
  return limit > Duration::zero() ? std::clamp(limit / 8, Duration(1), period) : period;
}

std::optional<Failure> FailureOf(EchoError error, const std::string& peer, uint8_t tag) {
  switch (error) {
    case EchoError::kNone:
      return std::nullopt;
    case EchoError::kUnknownQp:
      return Failure(CompletionStatus::kPeerNotReady,
                     peer + " has not connected, has failed, or is gone");
    case EchoError::kUnknownTag:
      return Failure(CompletionStatus::kPeerNotReady,
                     absl::StrFormat("%s has no tag %d, or that tag has failed", peer, tag));
    default:
      return Failure(CompletionStatus::kRemoteInvalidRequest,
                     absl::StrFormat("%s does not expect that address or flow (echo error %d)",
                                     peer, static_cast<int>(error)));
  }
}

}  // namespace

std::optional<uint32_t> ProbedPair(const wire::ControlPacket& echo) {
  if ((echo.control.response_id & 0xff00) != kAboutPair) return std::nullopt;
  return echo.control.response_id & 0xff;
}

bool AsksAboutRequests(const wire::ControlPacket& echo) {
  return echo.payload.size() >= kAboutRequests.size() &&
         std::equal(kAboutRequests.begin(), kAboutRequests.end(), echo.payload.begin());
}

bool CanEcho(const wire::ControlPacket& packet, const ProviderInfo& info) {
  // Above any jumbo frame, and low enough to bound what waits to be sent.
  constexpr size_t kLargest = 16 << 10;
  const size_t padded = (packet.payload.size() + 3) / 4 * 4;
  return packet.control.type == wire::ControlType::kEchoRequest &&
         padded + kEchoOverhead <= std::min(info.max_pdu, kLargest);
}

wire::ControlPacket EchoResponse(const wire::ControlPacket& request, EchoError error,
                                 const TransportConfig& config, const LocalPorts& ports) {
  wire::ControlPacket response = request;
  std::swap(response.base.source_qp, response.base.destination_qp);
  response.control.type = wire::ControlType::kEchoResponse;
  response.echo = {request.echo.tag, error, static_cast<uint16_t>(config.receive_flows),
                   ports.active_set()};
  return response;
}

Prober::Prober(ConnectionContext& context, TagSet& tags, Time now)
    : context_(context),
      tags_(tags),
      period_(PeriodFor(context)),
      next_tick_(context.config.keepalive > Duration::zero() ? now + context.config.keepalive
                                                             : kNever),
      last_heard_(now) {}

void Prober::SendEcho(Time now, uint16_t id, uint8_t tag, Route route,
                      std::span<const std::byte> payload) {
  const wire::ControlPacket request = {
      context_.Header(wire::Opcode::kUnreliableControl, 0),
      {wire::ControlType::kEchoRequest, id, wire::Timestamp(now)},
      {tag, EchoError::kNone, static_cast<uint16_t>(context_.config.flows),
       context_.engine.ports.active_set()},
      payload};
  ++context_.counters.pings_sent;
  route.entropy = static_cast<uint16_t>(echoes_++);
  route.traffic_class = static_cast<uint8_t>(context_.config.data_dscp << 2);
  context_.engine.replies.Add(request, route);
}

void Prober::ProbePair(Time now, uint32_t pair, const Route& route, bool full_size) {
  const size_t bytes =
      full_size ? context_.config.mtu + wire::kMaxOverheadBytes - kEchoOverhead : 0;
  SendEcho(now, kAboutPair | pair, 0, route, std::span(kZeros).first(bytes));
}

// ---- The program's pings

absl::Status Prober::Ping(Time now, uint8_t tag, const PingOptions& options) {
  const auto pair = std::find_if(context_.initial_pairs.begin(), context_.initial_pairs.end(),
                                 [&](PortPair initial) { return initial.local == options.plane; });
  if (pair == context_.initial_pairs.end() || options.bytes > context_.config.mtu ||
      options.timeout <= Duration::zero() || options.timeout > kMaxPingTimeout) {
    return absl::InvalidArgumentError(
        absl::StrFormat("a ping takes up to %d bytes, a timeout up to %s, and one of the %s",
                        context_.config.mtu, InWords(kMaxPingTimeout), context_.PlaneNames()));
  }
  if (pings_.size() == kMaxPendingPings) {
    return absl::ResourceExhaustedError(
        absl::StrFormat("%d pings are pending; wait for a completion", kMaxPendingPings));
  }
  pings_.push_back({options, now, static_cast<uint16_t>(echoes_ % (kAboutPair - 1) + 1), tag});
  pings_due_ = std::min(pings_due_, now + options.timeout);
  SendEcho(now, pings_.back().echo_id, tag, RouteOn(*pair), std::span(kZeros).first(options.bytes));
  return absl::OkStatus();
}

void Prober::FinishPing(Time now, const wire::ControlPacket& echo) {
  const auto ping = std::find_if(pings_.begin(), pings_.end(), [&](const PendingPing& pending) {
    return pending.echo_id == echo.control.response_id &&
           wire::Timestamp(pending.sent) == echo.control.timestamp;
  });
  if (ping == pings_.end()) return;
  Complete(*ping, now - ping->sent, FailureOf(echo.echo.error, context_.PeerName(), ping->tag));
  pings_.erase(ping);
}

void Prober::ExpirePings(Time now) {
  pings_due_ = kNever;
  std::erase_if(pings_, [&](const PendingPing& ping) {
    const PingOptions& options = ping.options;
    if (now < ping.sent + options.timeout) {
      pings_due_ = std::min(pings_due_, ping.sent + options.timeout);
      return false;
    }
    Complete(ping, Duration::zero(),
             Failure(CompletionStatus::kPeerUnreachable,
                     absl::StrFormat("%s did not answer a ping of %d bytes on plane %d within %s",
                                     context_.PeerName(), options.bytes, options.plane,
                                     InWords(options.timeout))));
    return true;
  });
}

void Prober::FlushPings(const Failure& failure) {
  for (const PendingPing& ping : pings_) Complete(ping, Duration::zero(), failure.Flushed());
  pings_.clear();
}

void Prober::Complete(const PendingPing& ping, Duration round_trip,
                      const std::optional<Failure>& failure) {
  tags_.CompletePing(ping.tag,
                     {.id = ping.options.id,
                      .bytes = failure ? 0 : ping.options.bytes,
                      .round_trip = round_trip,
                      .operation = Operation::kPing},
                     failure ? &*failure : nullptr);
}

// ---- Watching the peer

std::optional<Failure> Prober::HandleEchoResponse(Time now, const wire::ControlPacket& echo,
                                                  bool idle) {
  const EchoError error = echo.echo.error;
  const uint16_t id = echo.control.response_id;
  called_unknown_ = error == EchoError::kUnknownQp;
  const bool asked_since_heard = now - echo.control.timestamp.AgeAt(now) >= last_heard_;
  if (!called_unknown_) OnHeard(now);

  if (id != kKeepaliveId && (id & kAboutResponse) == 0) {
    FinishPing(now, echo);
    return std::nullopt;
  }
  if (called_unknown_ || error == EchoError::kUnknownTag) {
    if (id != kKeepaliveId) tags_.OnUnanswerable(echo.echo.tag, id, kIdMask, context_.PlaneNames());
    if (AsksAboutRequests(echo)) tags_.OnRequesterStopped(echo.echo.tag);
  }
  // Packets in flight may yet be acknowledged by a QP that has closed.
  if (!called_unknown_ || !ever_heard_ || !asked_since_heard || !idle) return std::nullopt;
  return Failure(CompletionStatus::kRemoteOperationError,
                 context_.PeerName() + " has failed, been reset or been destroyed");
}

std::optional<Failure> Prober::HandleTimers(Time now) {
  if (now >= pings_due_) ExpirePings(now);
  return now >= next_tick_ ? Tick(now) : std::nullopt;
}

std::optional<Failure> Prober::Tick(Time now) {
  tags_.Watch(
      now, [&](uint8_t tag, wire::Msn msn) { Probe(now, kAboutResponse | msn.value(), tag); },
      [&](uint8_t tag) { Probe(now, kKeepaliveId, tag, kAboutRequests); });
  next_tick_ = NeedsTicks() ? now + period_ : kNever;

  const Duration patience = tags_.AwaitsPeer() ? period_ : context_.config.keepalive;
  if (patience == Duration::zero()) return std::nullopt;
  if (now < last_heard_ + patience) {
    next_tick_ = std::min(next_tick_, last_heard_ + patience);
    return std::nullopt;
  }

  const Time previous = std::exchange(last_probe_, now);
  unanswered_for_ = last_heard_ >= previous
                        ? Duration::zero()
                        : unanswered_for_ + std::min(now - previous, 2 * period_);
  const bool absent = called_unknown_ && !ever_heard_;
  const Duration timeout = tags_.HasRequests() ? context_.timeout() : context_.ResponderTimeout();
  const Duration limit = absent ? context_.hrnr_timeout() : timeout;
  if (unanswered_for_ >= limit) {
    return Failure(
        absent ? CompletionStatus::kPeerNotReady : CompletionStatus::kPeerUnreachable,
        absl::StrFormat("%s %s: no ping was answered by it in %s, on %s", context_.PeerName(),
                        ever_heard_ ? "went silent" : "never answered", InWords(limit),
                        context_.PlaneNames()));
  }
  Probe(now, kKeepaliveId, 0);
  next_tick_ = now + period_;
  return std::nullopt;
}

// On every plane, since most of them may be dead.
void Prober::Probe(Time now, uint16_t id, uint8_t tag, std::span<const std::byte> payload) {
  const PortSet ports = context_.PortsToSendOn();
  for (size_t i = 0; i < std::min(context_.initial_pairs.size(), kMaxPlanes); ++i) {
    const PortPair pair = context_.initial_pairs[i];
    if ((ports & PortBit(pair.local)) != 0 && context_.IsProven(pair)) {
      SendEcho(now, id, tag, RouteOn(pair), payload);
    }
  }
}

}  // namespace metaroce::transport
