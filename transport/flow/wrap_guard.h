#ifndef METAROCE_TRANSPORT_FLOW_WRAP_GUARD_H_
#define METAROCE_TRANSPORT_FLOW_WRAP_GUARD_H_

#include <cstdint>
#include <utility>

#include "metaroce/time.h"
#include "transport/wire/sequence.h"

namespace metaroce::transport {

// Keeps out an ack from before a flow's FSNs wrapped, which would retire packets that never arrived
// (§4.2.3).
//
// The specification limits an ack's age to a number of round trips, and to a fixed time. We have no
// fixed limit, and an estimate of the round trip may be far too long, so this counts the FSNs
// themselves. An ack describes the receiver no earlier than the packet that it echoes. It therefore
// means what it says if the flow has used less than half the FSN space since that packet was sent.
//
// Like the specification's rule, this cannot see the age of an ack that the network has held for
// longer than the timestamp spans (4.29 s) while it delivered 65,000 later packets of the flow.
class WrapGuard {
 public:
  // Call after each burst, with snd.nxt.
  void OnSent(Time now, wire::Fsn next) {
    if (next.Since(marked_) < kStep) return;
    marked_ = next;
    safe_since_ = std::exchange(marked_at_, now);
  }

  bool Admits(Time echoed) const { return echoed >= safe_since_; }

 private:
  // Two steps, each of which a burst may exceed by 255, are less than half the FSN space.
  static constexpr uint32_t kStep = 16'000;

  Time safe_since_ = Time::min();
  Time marked_at_ = Time::min();
  wire::Fsn marked_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_FLOW_WRAP_GUARD_H_
