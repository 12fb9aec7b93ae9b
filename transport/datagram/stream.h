#ifndef METAROCE_TRANSPORT_DATAGRAM_STREAM_H_
#define METAROCE_TRANSPORT_DATAGRAM_STREAM_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

#include "metaroce/config.h"
#include "metaroce/time.h"
#include "transport/flow/rtt_estimator.h"
#include "transport/wire/datagram.h"

namespace metaroce::transport {

// Either end forgets a stream that has been idle this long. No datagram is sent again that late.
inline constexpr Duration kStreamLifetime = std::chrono::seconds(10);

// Decides when to send the datagrams that one QP has for another, and when each is done.
//
// Programs that use datagrams count on a lossless fabric, and most hang at the first loss. A socket
// drops even on loopback. So receipts open a window, and after a gap or a timeout all is sent again
// from the first that has no receipt. A stream that makes no progress stops waiting: its datagrams
// are then done as soon as they are sent, until a receipt comes.
class Stream {
 public:
  Stream(const TransportConfig& config, uint32_t id)
      : config_(config), id_(id), rtt_(config.initial_rtt), waits_(config.resend_datagrams) {}

  // Its datagrams that are not done are counted from the oldest.
  void Add() { ++pending_; }
  bool empty() const { return pending_ == 0; }
  uint32_t next() const { return next_; }
  // How many have been sent at least once.
  uint32_t sent() const { return sent_; }
  bool MaySend() const { return next_ < pending_ && (!waits_ || next_ < window_); }

  // For datagram next(), which is being sent. Fills in the header's fields that concern the stream.
  void Send(Time now, wire::DatagramHeader& header);
  // Nothing waits for a receipt or the window any more.
  void StopWaiting();
  // How many have become done without a receipt. Ask after Send() and HandleTimer().
  uint32_t TakeUnconfirmed() { return waits_ ? 0 : Drop(sent_); }
  // Returns how many are done.
  uint32_t OnReceipt(Time now, const wire::Receipt& receipt, wire::Timestamp echo);

  Time deadline() const { return sent_ > 0 ? std::min(resend_at_, GiveUpAt()) : kNever; }
  // Returns whether a receipt was overdue.
  bool HandleTimer(Time now);

 private:
  Time GiveUpAt() const;
  void StartTimer(Time now);
  void GoBack(Time now);
  uint32_t Drop(uint32_t count);

  const TransportConfig& config_;
  uint32_t id_;
  uint32_t oldest_ = 0;  // Its sequence number.
  uint32_t pending_ = 0;
  uint32_t sent_ = 0;
  uint32_t next_ = 0;
  double window_ = 4;
  RttEstimator rtt_;
  uint32_t timeouts_ = 0;  // Since the last progress.
  Time progress_at_ = {};
  Time resend_at_ = {};
  std::optional<Time> went_back_at_;
  bool waits_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_DATAGRAM_STREAM_H_
