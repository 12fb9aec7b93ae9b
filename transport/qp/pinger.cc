#include "transport/qp/pinger.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_format.h"
#include "transport/qp/echo.h"

namespace metaroce::transport {
namespace {

constexpr size_t kMaxPendingPings = 256;
// What a 32-bit timestamp can measure.
constexpr Duration kMaxPingTimeout = std::chrono::seconds(4);

std::optional<Failure> FailureOf(wire::EchoError error, const std::string& peer, uint8_t tag) {
  switch (error) {
    case wire::EchoError::kNone:
      return std::nullopt;
    case wire::EchoError::kUnknownQp:
      return Failure(CompletionStatus::kPeerNotReady,
                     peer + " has not connected, has failed, or is gone");
    case wire::EchoError::kUnknownTag:
      return Failure(CompletionStatus::kPeerNotReady,
                     absl::StrFormat("%s has no tag %d, or that tag has failed", peer, tag));
    default:
      return Failure(CompletionStatus::kRemoteInvalidRequest,
                     absl::StrFormat("%s does not expect that address or flow (echo error %d)",
                                     peer, static_cast<int>(error)));
  }
}

}  // namespace

absl::Status Pinger::Ping(Time now, uint8_t tag, const PingOptions& options) {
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
  const auto id = static_cast<uint16_t>(context_.counters.pings_sent % (kPairEcho - 1) + 1);
  pings_.push_back({options, now, id, tag});
  deadline_ = std::min(deadline_, now + options.timeout);
  SendEcho(context_, now, id, tag, *pair, EchoPadding(options.bytes));
  return absl::OkStatus();
}

void Pinger::HandleEchoResponse(Time now, const wire::ControlPacket& echo) {
  const auto ping = std::find_if(pings_.begin(), pings_.end(), [&](const PendingPing& pending) {
    return pending.echo_id == echo.control.response_id &&
           wire::Timestamp(pending.sent) == echo.control.timestamp;
  });
  if (ping == pings_.end()) return;
  Complete(*ping, now - ping->sent, FailureOf(echo.echo.error, context_.PeerName(), ping->tag));
  pings_.erase(ping);
}

void Pinger::HandleTimer(Time now) {
  if (now < deadline_) return;
  deadline_ = kNever;
  std::erase_if(pings_, [&](const PendingPing& ping) {
    const PingOptions& options = ping.options;
    if (now < ping.sent + options.timeout) {
      deadline_ = std::min(deadline_, ping.sent + options.timeout);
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

void Pinger::Flush(const Failure& failure) {
  for (const PendingPing& ping : pings_) Complete(ping, Duration::zero(), failure.Flushed());
  pings_.clear();
}

void Pinger::Complete(const PendingPing& ping, Duration round_trip,
                      const std::optional<Failure>& failure) {
  tags_.CompletePing(ping.tag,
                     {.id = ping.options.id,
                      .bytes = failure ? 0 : ping.options.bytes,
                      .round_trip = round_trip,
                      .operation = Operation::kPing},
                     failure ? &*failure : nullptr);
}

}  // namespace metaroce::transport
