#include "transport/qp/retries.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_format.h"
#include "transport/qp/connection_context.h"

namespace metaroce::transport {
namespace {

constexpr Duration kTimeoutForOtherKeys = std::chrono::seconds(5);

// A Contact does not say which key the peer has, and a device answers nothing that is under
// another. Silence alone may be a pause or an outage. With packets under another key, it is cut
// short.
Duration FirstAnswerTimeout(const ConnectionContext& context, Time now) {
  const uint8_t plane = context.initial_pairs[0].local;
  return context.engine.explanations.MayLackKey(now, plane, context.first_peer())
             ? std::min(context.timeout(), kTimeoutForOtherKeys)
             : context.timeout();
}

}  // namespace

// The wait for the first such answer is the round trip, and does not count towards `hrnr_timeout`.
// Of a later silence only a few intervals count, since the peer may have been stopped.
void Retries::OnNotReady() {
  const Duration silence = std::exchange(silent_for_, Duration::zero());
  if (refused_) not_ready_for_ += std::min(silence, 4 * interval_);
  refused_ = true;
}

std::optional<Failure> Retries::Expire(const ConnectionContext& context, Time now, Silence silence,
                                       std::string_view request) {
  waited_ += interval_;
  silent_for_ += interval_;
  if (not_ready_for_ >= context.hrnr_timeout()) return context.diagnosis.NotReady(context, now);
  const Duration timeout =
      silence == Silence::kFromTheStart ? FirstAnswerTimeout(context, now) : context.timeout();
  if (silent_for_ >= timeout) {
    return context.diagnosis.Unreachable(
        context, now, silence, absl::StrFormat("no reply in %s to %s", InWords(timeout), request));
  }
  context.diagnosis.OnUnanswered(context, now, silent_for_, silence);
  return std::nullopt;
}

void Retries::Arm(Time now, Duration first, Duration longest) {
  interval_ = std::min(has_begun() ? 2 * interval_ : first, longest);
  deadline_ = now + interval_;
}

}  // namespace metaroce::transport
