#ifndef METAROCE_TRANSPORT_QP_DIAGNOSIS_H_
#define METAROCE_TRANSPORT_QP_DIAGNOSIS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "metaroce/provider.h"
#include "transport/message/failure.h"

namespace metaroce::transport {

struct ConnectionContext;

enum class Silence : uint8_t {
  kFromTheStart,
  kAfterAnswers,
  kInPart,    // Other packets are still answered.
  kNotReady,  // Some device answers that it has no such QP.
};

// Names the likely cause when a peer does not answer: in the failure, and in a warning long before,
// since a QP waits minutes for a peer that may only be stopped.
//
// A sender cannot tell whether its packets or their answers are lost. The other end can, since it
// is asked the same again and again, so it warns too.
class Diagnosis {
 public:
  // Call for a packet that the peer sends because it has had no answer. `what` stays the same for
  // as long as it asks the same. `claimed` says that the packet names its source as the peer's.
  void OnAskedAgain(const ConnectionContext& context, Time now, uint64_t what, const Route& from,
                    bool claimed = false);
  void OnConnected(const ConnectionContext& context, Time now) const;
  // Call each time that something is sent again, with how long it has gone unanswered.
  void OnUnanswered(const ConnectionContext& context, Time now, Duration waited,
                    Silence silence) const;
  // `detail` says what went unanswered, and `bytes` how long that was if it was data.
  Failure Unreachable(const ConnectionContext& context, Time now, Silence silence,
                      std::string_view detail, size_t bytes = 0) const;
  // For a peer whose UDP port seems closed, or taken by another device.
  Failure Ended(const ConnectionContext& context, Time now, bool was_heard) const;
  Failure NotReady(const ConnectionContext& context, Time now) const;

 private:
  // What is known beyond the silence itself; empty if nothing.
  std::string Evidence(const ConnectionContext& context, Time now) const;
  std::string OneWay(const ConnectionContext& context) const;

  uint64_t asked_ = 0;
  uint32_t times_asked_ = 0;
  Time first_asked_at_ = {};
  Time last_asked_at_ = {};
  Route asked_from_;
  bool translated_ = false;  // Whether that source is none of the peer's addresses.
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_DIAGNOSIS_H_
