#include "transport/qp/path_mtu.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "transport/qp/advertiser.h"
#include "transport/qp/connection_context.h"

namespace metaroce::transport {
namespace {

constexpr uint32_t kLeastPdu = wire::kMinMtu + wire::kMaxOverheadBytes;
// A step divides what is in doubt into this many parts.
constexpr uint32_t kParts = 8;
constexpr uint32_t kConfirmations = 4;

constexpr Duration kLongestPatience = std::chrono::seconds(1);
constexpr Duration kBetweenChecks = std::chrono::milliseconds(100);
constexpr Duration kBetweenChecksOfALimit = std::chrono::seconds(1);

// The low half of a challenge has the step, the size and the plane.
constexpr uint32_t kPlaneBits = 4;
constexpr uint32_t kSizeBits = 14;
constexpr uint32_t kSteps = 1U << (32 - kSizeBits - kPlaneBits);

}  // namespace

PathMtu::PathMtu(const ConnectionContext& context, uint32_t key, std::function<void()> wake)
    : engine_(context.engine),
      wake_(std::move(wake)),
      device_(context.peer_device),
      key_(key),
      asked_qp_(AskedQp(context.theirs.number)),
      first_wait_(2 * context.config.initial_rtt),
      patience_(std::min(context.timeout() / 8, kLongestPatience)) {}

void PathMtu::Check(Time now, const Route& route, uint32_t bytes) {
  if (bytes <= kLeastPdu) return;
  planes_.resize(engine_.ports.count());
  Plane& plane = planes_[route.plane];
  if ((checking_ & PortBit(route.plane)) != 0) {
    // One of our ports may be wired to several of the peer's, of which some cannot answer.
    if (plane.fits != 0 || std::ranges::count(plane.tried, route.peer) > 0) return;
    plane.tried.push_back(plane.route.peer = route.peer);
    return Send(plane);
  }
  if (now < plane.ended_at + kBetweenChecks && bytes <= plane.wanted) return;
  checking_ |= PortBit(route.plane);
  if (plane.proven > 0) answering_ |= PortBit(route.plane);
  plane.route = route;
  plane.tried = {route.peer};
  plane.route.traffic_class &= ~kEcnMask;
  // A QP whose MTU is within the limit must not lift it for the others.
  plane.wanted = plane.fails = plane.limit == kNoLimit ? bytes : std::max(bytes, plane.wanted);
  plane.fits = plane.confirmations = 0;
  plane.first_step = plane.step + 1;
  BeginStep(now, plane, first_wait_);
  wake_();
}

void PathMtu::CheckAgain(Time now, const Route& route, uint32_t bytes) {
  if (now >= planes_[route.plane].ended_at + kBetweenChecksOfALimit) Check(now, route, bytes);
}

void PathMtu::BeginStep(Time now, Plane& plane, Duration wait) {
  ++plane.step;
  plane.last_sent = std::max(plane.fits, kLeastPdu);
  const uint32_t doubt = plane.fails - plane.last_sent;
  plane.stride = (doubt + kParts * wire::kMtuStep - 1) / (kParts * wire::kMtuStep) * wire::kMtuStep;
  plane.step_began = now;
  // The last step may have taken long only because either process was stopped.
  plane.resend_at = now + std::min(wait, patience_);
  Send(plane);
}

void PathMtu::Send(const Plane& plane) const {
  const uint32_t paths = engine_.info.entropy_values;
  uint32_t sent = 0;
  const auto send = [&](uint32_t bytes) {
    // A provider may join neighbours on one route into one send, which a narrow link drops whole.
    // These two values of entropy mean the same path.
    Route route = plane.route;
    route.entropy = static_cast<uint16_t>(route.entropy % paths + sent++ % 2 * paths);
    const uint32_t low_half = (plane.step << kSizeBits | bytes) << kPlaneBits | route.plane;
    SendHello(engine_, asked_qp_, AskingQp(engine_.info.instance),
              {.wants_answer = true, .challenge = uint64_t{key_} << 32 | low_half}, route, bytes);
  };
  send(plane.wanted);
  if (plane.fits == 0 && plane.limit < plane.wanted && plane.limit > kLeastPdu) send(plane.limit);
  for (uint32_t part = kParts; part > 0 && plane.fits != 0; --part) {
    const uint32_t bytes = plane.last_sent + part * plane.stride;
    if (bytes <= plane.fails && bytes < plane.wanted) send(bytes);
  }
  send(plane.last_sent);
}

bool PathMtu::OnAnswer(Time now, const wire::Hello& answer) {
  const auto low_half = static_cast<uint32_t>(answer.response);
  const uint32_t number = low_half % (1U << kPlaneBits);
  const uint32_t bytes = (low_half >> kPlaneBits) % (1U << kSizeBits);
  if ((checking_ & PortBit(number)) == 0) return false;
  Plane& plane = planes_[number];
  const uint32_t steps_ago = (plane.step - (low_half >> (kPlaneBits + kSizeBits))) % kSteps;
  if (steps_ago > plane.step - plane.first_step || bytes < kLeastPdu || bytes > plane.wanted) {
    return false;
  }

  // Another device at that address proves nothing about the way to the peer. But the limit holds
  // for the way to it, and it can refuse only what it gets.
  const bool from_peer = device_ == 0 || answer.device == device_;
  if (from_peer) answering_ |= PortBit(number);
  plane.fits = std::max(plane.fits, bytes);
  if (plane.fits < plane.wanted) {
    if (steps_ago > 0 || bytes != plane.last_sent) return false;
    const bool first = plane.step == plane.first_step;
    const bool closest = plane.stride == wire::kMtuStep && plane.fits == plane.last_sent;
    plane.confirmations = closest ? plane.confirmations + 1 : 0;
    const bool as_before = first && plane.fits == plane.limit;
    if (!as_before && plane.confirmations < kConfirmations) {
      // If that size has been answered after all, it had only been lost.
      plane.fails = first || plane.fits >= plane.fails
                        ? plane.wanted
                        : std::min(plane.fails, plane.fits + plane.stride);
      BeginStep(now, plane, std::max(first_wait_, 2 * (now - plane.step_began)));
      return false;
    }
  }
  const bool narrow = plane.fits < plane.wanted;
  plane.limit = narrow ? plane.fits : kNoLimit;
  narrow_ = narrow ? narrow_ | PortBit(number) : narrow_ & ~PortBit(number);
  plane.proven = from_peer ? plane.fits : 0;
  plane.widest = std::max(plane.widest, plane.fits);
  return End(now, plane);
}

bool PathMtu::End(Time now, Plane& plane) {
  plane.ended_at = now;
  checking_ &= ~PortBit(plane.route.plane);
  answering_ &= checking_;
  const bool was_awaited = (awaited_ & ~checking_) != 0;
  awaited_ &= checking_;
  return was_awaited;
}

Time PathMtu::deadline() const {
  Time earliest = kNever;
  for (size_t number = 0; number < planes_.size(); ++number) {
    if ((checking_ & PortBit(number)) != 0)
      earliest = std::min(earliest, planes_[number].resend_at);
  }
  return earliest;
}

bool PathMtu::HandleTimer(Time now) {
  bool ended = false;
  for (size_t number = 0; number < planes_.size(); ++number) {
    Plane& plane = planes_[number];
    if ((checking_ & PortBit(number)) == 0 || now < plane.resend_at) continue;
    const Duration silence = now - plane.step_began;
    if (silence >= patience_) {
      plane.proven = 0;
      ended = End(now, plane) || ended;
      continue;
    }
    // One path of the plane may be dead.
    if (plane.fits == 0) ++plane.route.entropy;
    plane.resend_at = std::min(now + silence, plane.step_began + patience_);
    Send(plane);
  }
  return ended;
}

}  // namespace metaroce::transport
