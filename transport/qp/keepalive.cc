#include "transport/qp/keepalive.h"

#include <utility>

#include "transport/qp/echo.h"

namespace metaroce::transport {
namespace {

// Enough pings within one timeout that heavy loss is not mistaken for a dead peer.
Duration PeriodFor(const ConnectionContext& context) {
  const Duration period = std::min(context.config.max_rto, context.timeout() / 32);
  const Duration limit = context.config.request_timeout;
  return limit > Duration::zero() ? std::clamp(limit / 8, Duration(1), period) : period;
}

}  // namespace

Keepalive::Keepalive(ConnectionContext& context, TagSet& tags, Time now)
    : context_(context),
      tags_(tags),
      period_(PeriodFor(context)),
      next_tick_(context.config.keepalive > Duration::zero() ? now + context.config.keepalive
                                                             : kNever),
      last_heard_(now) {}

std::optional<Failure> Keepalive::HandleEchoResponse(Time now, const wire::ControlPacket& echo,
                                                     bool idle) {
  const wire::EchoError error = echo.echo.error;
  const uint16_t id = echo.control.response_id;
  const bool was_unknown = std::exchange(qp_unknown_, error == wire::EchoError::kUnknownQp);
  // The wait for the first answer is the round trip, and does not count towards `hrnr_timeout`.
  if (qp_unknown_ && !was_unknown && !ever_heard_) unanswered_for_ = Duration::zero();
  const bool asked_since_heard = now - echo.control.timestamp.AgeAt(now) >= last_heard_;
  if (!qp_unknown_) OnHeard(now);

  if (id != kKeepaliveEcho && (id & kResponseEcho) == 0) return std::nullopt;
  if (qp_unknown_ || error == wire::EchoError::kUnknownTag) {
    if (id != kKeepaliveEcho)
      tags_.OnUnanswerable(echo.echo.tag, id, kResponseEcho - 1, context_.PlaneNames());
    if (AsksAboutRequests(echo)) tags_.OnRequesterStopped(echo.echo.tag);
  }
  // Packets in flight may yet be acknowledged by a QP that has closed.
  if (!qp_unknown_ || !ever_heard_ || !asked_since_heard || !idle) return std::nullopt;
  return Failure(CompletionStatus::kRemoteOperationError,
                 context_.PeerName() + " has failed, been reset or been destroyed");
}

std::optional<Failure> Keepalive::Tick(Time now, Duration least_timeout) {
  tags_.Watch(
      now, [&](uint8_t tag, wire::Msn msn) { Probe(now, kResponseEcho | msn.value(), tag); },
      [&](uint8_t tag) { Probe(now, kKeepaliveEcho, tag, kAboutRequests); });
  next_tick_ = NeedsTicks() ? now + period_ : kNever;

  const Duration max_silence = tags_.AwaitsPeer() ? period_ : context_.config.keepalive;
  if (max_silence == Duration::zero()) return std::nullopt;
  if (now < last_heard_ + max_silence) {
    next_tick_ = std::min(next_tick_, last_heard_ + max_silence);
    return std::nullopt;
  }

  const Time previous = std::exchange(last_probe_, now);
  unanswered_for_ = last_heard_ >= previous
                        ? Duration::zero()
                        : unanswered_for_ + std::min(now - previous, 2 * period_);
  const bool absent = qp_unknown_ && !ever_heard_;
  const Duration limit = absent ? context_.hrnr_timeout()
                                : std::max(context_.TimeoutFor(tags_.HasRequests()), least_timeout);
  if (unanswered_for_ >= limit) {
    if (absent) return context_.diagnosis.NotReady(context_, now);
    return context_.diagnosis.Unreachable(
        context_, now, ever_heard_ ? Silence::kAfterAnswers : Silence::kFromTheStart,
        "no ping was answered by it in " + InWords(limit));
  }
  Probe(now, kKeepaliveEcho, 0);
  next_tick_ = now + period_;
  return std::nullopt;
}

// Pings on every plane, since most of them may be dead.
void Keepalive::Probe(Time now, uint16_t id, uint8_t tag, std::span<const std::byte> payload) {
  const PortSet ports = context_.PortsToSendOn();
  for (size_t i = 0; i < std::min(context_.initial_pairs.size(), kMaxPlanes); ++i) {
    const PortPair pair = context_.initial_pairs[i];
    if ((ports & PortBit(pair.local)) != 0 && context_.IsProven(pair)) {
      SendEcho(context_, now, id, tag, pair, payload);
    }
  }
}

}  // namespace metaroce::transport
