#include "transport/datagram/stream.h"

namespace metaroce::transport {
namespace {

constexpr double kMaxWindow = 128;

// Later completions wait behind a datagram, so a peer that may not exist is given less time than
// one that has answered, and may only be descheduled.
constexpr Duration kPatience = std::chrono::seconds(1);
constexpr Duration kFirstPatience = std::chrono::milliseconds(250);
// Without a limit, a lossy path would leave room for too few tries within those.
constexpr uint32_t kMaxDoublings = 3;

}  // namespace

void Stream::Send(Time now, wire::DatagramHeader& header) {
  header.stream = id_;
  header.sequence = oldest_ + next_;
  header.behind = static_cast<uint8_t>(next_);
  header.wants_receipt = config_.resend_datagrams;
  if (sent_ == 0) progress_at_ = now;
  if (next_ == 0) StartTimer(now);
  sent_ = std::max(sent_, ++next_);
}

void Stream::StopWaiting() {
  waits_ = false;
  timeouts_ = 0;
}

uint32_t Stream::OnReceipt(Time now, const wire::Receipt& receipt, wire::Timestamp echo) {
  if (receipt.stream != id_ || !config_.resend_datagrams) return 0;
  const Duration age = echo.AgeAt(now);
  rtt_.Update(age, config_.flow_rtt_gain);
  waits_ = true;
  const uint32_t done = receipt.next - oldest_;
  if (done > sent_) return 0;  // A later receipt has overtaken it.
  if (done > 0) {
    // The rest of the peer's socket is for other senders.
    const double most = receipt.capacity == 0 ? kMaxWindow : receipt.capacity / 2.0;
    window_ += went_back_at_ ? done / window_ : done;
    window_ = std::min(window_, std::clamp(most, 1.0, kMaxWindow));
    timeouts_ = 0;
    progress_at_ = now;
    StartTimer(now);
  }
  Drop(done);
  // All that was in flight behind a lost datagram reports the same gap.
  if (receipt.gap && sent_ > 0 && (!went_back_at_ || now - age >= *went_back_at_)) GoBack(now);
  return done;
}

bool Stream::HandleTimer(Time now) {
  if (now < deadline()) return false;
  if (now >= GiveUpAt()) {
    StopWaiting();
  } else {
    ++timeouts_;
    GoBack(now);
  }
  return true;
}

Time Stream::GiveUpAt() const {
  return progress_at_ + (rtt_.measured() ? kPatience : kFirstPatience);
}

void Stream::StartTimer(Time now) {
  resend_at_ = now + std::min(rtt_.MaxRto(config_),
                              rtt_.Rto(config_) * (1U << std::min(timeouts_, kMaxDoublings)));
}

void Stream::GoBack(Time now) {
  next_ = 0;
  window_ = std::max(window_ / 2, 1.0);
  went_back_at_ = now;
  StartTimer(now);
}

uint32_t Stream::Drop(uint32_t count) {
  oldest_ += count;
  pending_ -= count;
  sent_ -= count;
  next_ -= std::min(next_, count);
  return count;
}

}  // namespace metaroce::transport
