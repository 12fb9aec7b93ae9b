#ifndef METAROCE_TRANSPORT_MESSAGE_RNR_BACKOFF_H_
#define METAROCE_TRANSPORT_MESSAGE_RNR_BACKOFF_H_

#include <cstdint>

#include "base/packet_id.h"
#include "metaroce/time.h"

namespace metaroce::transport {

// Whether `a` was posted before `b`, for request numbers that wrap.
constexpr bool PostedBefore(uint32_t a, uint32_t b) { return static_cast<int32_t>(a - b) < 0; }

// Blocks a send queue from the first request that the peer had no receive for (a BRNR, §4.10).
//
// After the backoff, or an RNR-Cancel, one packet is sent as a probe. Any sign that the peer has
// accepted a blocked request opens the queue again (§4.10.2).
class RnrBackoff {
 public:
  bool blocked() const { return state_ != State::kOpen; }
  // These two apply only while the queue is blocked.
  uint32_t first_blocked() const { return first_blocked_; }
  Time since() const { return since_; }

  Time deadline() const { return state_ == State::kBackoff ? retry_at_ : kNever; }

  bool Permits(uint32_t request) const {
    return state_ == State::kOpen || state_ == State::kMayProbe ||
           PostedBefore(request, first_blocked_);
  }

  void OnRefused(uint32_t request, Time now, Duration backoff) {
    if (!blocked()) since_ = now;
    if (!blocked() || PostedBefore(request, first_blocked_)) first_blocked_ = request;
    state_ = State::kBackoff;
    retry_at_ = now + backoff;
  }

  // Returns whether the packet is the probe.
  bool OnSent(const PacketId& packet) {
    if (state_ != State::kMayProbe || PostedBefore(packet.request, first_blocked_)) return false;
    state_ = State::kProbing;
    probe_ = packet;
    return true;
  }

  // The packet is to be sent again, and the peer has neither accepted nor refused it.
  void OnReturned(const PacketId& packet) {
    if (state_ == State::kProbing && packet == probe_) AllowProbe();
  }

  void OnDelivered(const PacketId& packet, bool took_receive) {
    if (!blocked()) return;
    if ((took_receive && !PostedBefore(packet.request, first_blocked_)) ||
        (state_ == State::kProbing && packet == probe_)) {
      Open();
    }
  }

  // The peer has receives for the requests before `request`.
  void OnReady(uint32_t request, Time now) {
    if (request != first_blocked_) since_ = now;
    first_blocked_ = request;
    AllowProbe();
  }
  void RestartWait(Time now) { since_ = now; }
  void AllowProbe() { state_ = State::kMayProbe; }
  void Open() { state_ = State::kOpen; }

 private:
  enum class State : uint8_t { kOpen, kBackoff, kMayProbe, kProbing };

  State state_ = State::kOpen;
  uint32_t first_blocked_ = 0;
  PacketId probe_;
  Time since_ = {};
  Time retry_at_ = {};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_RNR_BACKOFF_H_
