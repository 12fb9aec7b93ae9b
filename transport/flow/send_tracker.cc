#include "transport/flow/send_tracker.h"

#include <utility>

namespace metaroce::transport {

const PacketId* SendTracker::Find(wire::Fsn fsn) const {
  const uint32_t offset = fsn.Since(una_);
  return offset < entries_.size() && !entries_[offset].settled ? &entries_[offset].packet : nullptr;
}

SendTracker::AckCheck SendTracker::Check(const wire::AckPacket& ack) const {
  if (ack.max_fsn < una_) return AckCheck::kStale;
  if (ack.cumulative_fsn >= next() || ack.max_fsn.Since(una_) >= entries_.size()) {
    return AckCheck::kUnsentData;
  }
  // Wrapping comparisons mislead when two FSNs are half the FSN space apart, hence the second test.
  if (ack.max_fsn < ack.cumulative_fsn ||
      (ack.cumulative_fsn + 1 > una_ && ack.cumulative_fsn.Since(una_) >= entries_.size())) {
    return AckCheck::kMalformed;
  }
  return AckCheck::kAccept;
}

// Marks as settled the rest of a train, from offset `from` up to `end`. Returns how many that was.
uint32_t SendTracker::CloseTrain(uint32_t from, uint32_t end) {
  uint32_t offset = from;
  for (; offset < end; ++offset) {
    Entry& entry = entries_[offset];
    if (!entry.follows || entry.settled || entry.marked) break;
    entry.settled = true;
  }
  in_flight_ -= offset - from;
  return offset - from;
}

void SendTracker::DropSettled() {
  uint32_t count = in_flight_ == 0 ? entries_.size() : 0;
  while (count < entries_.size() && entries_[count].settled) ++count;
  entries_.Pop(count);
  una_ = una_ + count;
  for (uint32_t* offset : {&cursor_, &seen_end_, &lost_end_, &restart_end_}) {
    *offset -= std::min(*offset, count);
  }
  if (restart_end_ == 0) resend_credit_ = 0;
}

void SendTracker::DetectLosses(const wire::AckPacket& ack, const AckTiming& timing,
                               uint32_t settled, uint32_t fwnd, const TransportConfig& config) {
  // These two modes do not assume that packets arrive in the order of sending (§4.6.1).
  const bool by_time =
      config.resend_by_time && config.sack != SackMode::kDelayed && config.sack != SackMode::kOff;
  if (cursor_ < restart_end_) {
    if (!by_time) {
      resend_credit_ += settled;  // Figure 4.10.
    } else if (timing.echoed >= restarted_) {
      lost_end_ = std::max(lost_end_, restart_end_);
    }
  }
  if (config.sack == SackMode::kOff || ack.max_fsn < una_) return;

  const uint32_t holes_end = ack.max_fsn.Since(una_);
  const auto overdue = [&](const Entry& entry) {
    return entry.sent + timing.reorder_window < timing.echoed;
  };
  if (timing.reorder_window > Duration::zero()) {
    for (uint32_t i = std::max(cursor_, lost_end_); i < holes_end; ++i) {
      if (!entries_[i].settled && !overdue(entries_[i])) break;
      lost_end_ = i + 1;
    }
  } else {
    const auto tolerance =
        config.sack == SackMode::kDelayed ? static_cast<uint32_t>(config.sack_tolerance * fwnd) : 0;
    lost_end_ = std::max(lost_end_, holes_end - std::min(holes_end, tolerance));
  }

  if (!by_time) return;
  for (uint32_t i = 0; i < std::min(cursor_, holes_end); ++i) {
    if (!entries_[i].settled && overdue(entries_[i])) Mark(entries_[i], ResendCause::kSack);
  }
}

void SendTracker::Restart(Time now, ResendCause cause, uint32_t packets) {
  cursor_ = lost_end_ = 0;
  restart_end_ = entries_.size();
  resend_credit_ = packets == 0 ? in_flight_ : std::min(packets, in_flight_);
  restart_cause_ = cause;
  restarted_ = now;
}

void SendTracker::ProbeTail() {
  for (size_t i = entries_.size(); i-- > 0;) {
    if (!entries_[i].settled) return Mark(entries_[i], ResendCause::kTailProbe);
  }
}

void SendTracker::Mark(Entry& entry, ResendCause cause) {
  if (!entry.marked) ++marked_;
  entry.marked = cause;
}

std::optional<Resend> SendTracker::TakeResend(Time now) {
  for (uint32_t i = 0; marked_ > 0; ++i) {
    if (const std::optional<ResendCause> cause = entries_[i].marked) return Take(i, *cause, now);
  }
  const uint32_t end = resend_credit_ > 0 ? std::max(lost_end_, restart_end_) : lost_end_;
  for (uint32_t i = cursor_; i < end; ++i) {
    if (entries_[i].settled) continue;
    cursor_ = i + 1;
    if (i >= restart_end_) return Take(i, ResendCause::kSack, now);
    if (resend_credit_ > 0) --resend_credit_;
    return Take(i, restart_cause_, now);
  }
  lost_end_ = std::min(lost_end_, cursor_);
  resend_credit_ = 0;
  return std::nullopt;
}

Resend SendTracker::Take(uint32_t offset, ResendCause cause, Time now) {
  Entry& entry = entries_[offset];
  Unmark(entry);
  entry.resent = true;
  return {una_ + offset, entry.packet, cause, std::exchange(entry.sent, now)};
}

}  // namespace metaroce::transport
