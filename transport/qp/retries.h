#ifndef METAROCE_TRANSPORT_QP_RETRIES_H_
#define METAROCE_TRANSPORT_QP_RETRIES_H_

#include <chrono>
#include <optional>
#include <string_view>

#include "transport/message/failure.h"
#include "transport/qp/diagnosis.h"

namespace metaroce::transport {

// The peer's progress thread may have to take over from its program, and then wait for a core.
inline constexpr Duration kPromptAnswer = std::chrono::milliseconds(10);

// Times a request that the peer must answer before data flows: when to repeat it, and when to give
// up. It adds up timer intervals, not clock time, so that a pause of our own does not count against
// the peer.
class Retries {
 public:
  // The first deadline is at once.
  Time deadline() const { return deadline_; }
  bool has_begun() const { return interval_ > Duration::zero(); }
  Duration waited() const { return waited_; }
  Duration silent_for() const { return silent_for_; }
  bool expects_answer_soon() const { return !refused_ && waited_ < kPromptAnswer; }

  void OnAnswer() { silent_for_ = Duration::zero(); }
  void OnNotReady();

  // Call at the deadline. Returns a failure if it is time to give up, and else may warn. `request`
  // is for the message, such as "a request to connect".
  std::optional<Failure> Expire(const ConnectionContext& context, Time now, Silence silence,
                                std::string_view request);
  // Sets the next deadline. The intervals double from `first`.
  void Arm(Time now, Duration first, Duration longest);

 private:
  Time deadline_ = {};
  Duration interval_ = Duration::zero();
  Duration waited_ = Duration::zero();
  Duration silent_for_ = Duration::zero();
  Duration not_ready_for_ = Duration::zero();
  bool refused_ = false;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_RETRIES_H_
