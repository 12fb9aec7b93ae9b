// The unacknowledged FSNs of one outbound flow, and which of them to send again (§4.4.1, §4.6).
//
// An ack shows holes below its MaxFSN. The cursor snd.cur passes over them once, resending each, so
// later acks that show the same holes cause no more retransmissions. A timeout moves the cursor
// back to snd.una and resends a few packets, and the acks for those release the rest.
//
// With `resend_by_time`, an ack's echoed timestamp also tells when the last packet to arrive was
// sent. A retransmission older than that was lost too, and is resent without waiting for a timeout.
// The echo also shows when a timeout was only a delay, and then the rest is not resent.
//
// Where switches spray packets over several paths, a hole may only be late. With a reorder window,
// it counts as lost once a packet has arrived that was sent more than that window after it.
//
// A packet is "settled" once it is no longer in flight: delivered, refused or abandoned.

#ifndef METAROCE_TRANSPORT_FLOW_SEND_TRACKER_H_
#define METAROCE_TRANSPORT_FLOW_SEND_TRACKER_H_

#include <algorithm>
#include <cstdint>
#include <optional>

#include "base/packet_id.h"
#include "base/ring.h"
#include "metaroce/config.h"
#include "metaroce/time.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

enum class ResendCause : uint8_t { kSack, kTimeout, kTailProbe, kHrnr, kFailover };

// The times by which losses are detected.
struct AckTiming {
  Time echoed = {};  // When the packet whose timestamp the ack echoes was sent.
  Duration reorder_window = Duration::zero();
};

struct Resend {
  wire::Fsn fsn;
  PacketId packet;
  ResendCause cause;
  Time last_sent;  // Before this.
};

class SendTracker {
 public:
  // No more may be unacknowledged than a selective ack can describe.
  static constexpr uint32_t kMaxSpan = Bitset256::kSize;

  // The conditions of §4.2.3 that concern FSNs.
  enum class AckCheck : uint8_t { kAccept, kStale, kUnsentData, kMalformed };

  wire::Fsn una() const { return una_; }
  wire::Fsn cursor() const { return una_ + cursor_; }
  wire::Fsn next() const { return una_ + entries_.size(); }
  // snd.nxt - snd.una - snd.inflate (§6.1.1).
  uint32_t in_flight() const { return in_flight_; }
  uint32_t room() const { return kMaxSpan - entries_.size(); }

  // Binds the next FSN to `packet`. There must be room.
  wire::Fsn Add(const PacketId& packet, Time now) {
    const wire::Fsn fsn = next();
    entries_.Push({.sent = now, .packet = packet});
    ++in_flight_;
    return fsn;
  }

  // These bind the next FSNs to the `packets` packets that follow the one just added: in its
  // message, or one in each of the requests after its own.
  void AddTrain(uint32_t packets) { AddFollowers<&PacketId::After>(packets); }
  void AddRun(uint32_t packets) { AddFollowers<&PacketId::InLaterRequest>(packets); }

  // The packet in flight under `fsn`, if there is one.
  const PacketId* Find(wire::Fsn fsn) const;

  AckCheck Check(const wire::AckPacket& ack) const;

  // Applies an ack that passed Check(). Calls settle(first, packets, delivered) for what it newly
  // reports as delivered or refused: one packet, or several of a train or a run that were all
  // delivered. If a packet arrived after later ones without being resent, returns how much later
  // those were sent.
  template <typename Settle>
  std::optional<Duration> Apply(const wire::AckPacket& ack, Time echoed, Settle settle);

  // Call after Apply(), to find what to resend. `settled` is how many packets the ack settled.
  void DetectLosses(const wire::AckPacket& ack, const AckTiming& timing, uint32_t settled,
                    uint32_t fwnd, const TransportConfig& config);

  // Moves the cursor back to snd.una, to resend `packets` packets at once, or all if that is 0.
  void Restart(Time now, ResendCause cause, uint32_t packets);

  // Marks the last packet in flight for resending, as a tail probe (§4.7).
  void ProbeTail();

  // These two count, and mark for resending, the packets in flight that chosen(packet) accepts.
  template <typename Chosen>
  uint32_t Count(Chosen chosen) const {
    uint32_t count = 0;
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (!entries_[i].settled && chosen(entries_[i].packet)) ++count;
    }
    return count;
  }
  template <typename Chosen>
  void ResendEach(Chosen chosen, ResendCause cause) {
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (!entries_[i].settled && chosen(entries_[i].packet)) Mark(entries_[i], cause);
    }
  }

  // Gives up the packets for which unwanted(packet) is true. The UNA field of later packets tells
  // the receiver to skip them (§4.9).
  template <typename Unwanted>
  void Abandon(Unwanted unwanted);

  // If this is false there is nothing to resend. If it is true there may be.
  bool MayResend() const { return marked_ > 0 || cursor_ < lost_end_ || resend_credit_ > 0; }
  std::optional<Resend> TakeResend(Time now);

 private:
  struct Entry {
    Time sent = {};  // Most recently.
    PacketId packet = {};
    bool settled = false;
    bool resent = false;
    bool follows = false;  // It is the next of a train or a run, after the entry before.
    std::optional<ResendCause> marked = {};  // Set if it is to be resent wherever the cursor is.
  };

  template <PacketId (PacketId::*kFollower)(uint32_t) const>
  void AddFollowers(uint32_t packets) {
    const Time sent = entries_[entries_.size() - 1].sent;
    const PacketId leader = entries_[entries_.size() - 1].packet;
    entries_.PushEach(packets, [&](uint32_t i) {
      return Entry{.sent = sent, .packet = (leader.*kFollower)(i + 1), .follows = true};
    });
    in_flight_ += packets;
  }
  void Mark(Entry& entry, ResendCause cause);
  void Unmark(Entry& entry) {
    if (entry.marked) --marked_;
    entry.marked.reset();
  }
  void Close(Entry& entry) {
    Unmark(entry);
    entry.settled = true;
    --in_flight_;
  }
  uint32_t CloseTrain(uint32_t from, uint32_t end);
  void DropSettled();
  Resend Take(uint32_t offset, ResendCause cause, Time now);

  Ring<Entry> entries_;  // From snd.una to snd.nxt.
  wire::Fsn una_;
  uint32_t in_flight_ = 0;
  uint32_t marked_ = 0;
  Time latest_echo_ = {};
  // These four are offsets from snd.una.
  uint32_t cursor_ = 0;
  uint32_t seen_end_ = 0;       // Past the highest MaxFSN so far.
  uint32_t lost_end_ = 0;       // Whatever is in flight below here is lost.
  uint32_t restart_end_ = 0;    // snd.nxt at the last Restart().
  uint32_t resend_credit_ = 0;  // Packets that may be resent below restart_end_.
  ResendCause restart_cause_ = ResendCause::kTimeout;
  Time restarted_ = {};
};

template <typename Settle>
std::optional<Duration> SendTracker::Apply(const wire::AckPacket& ack, Time echoed, Settle settle) {
  std::optional<Duration> overtaken_by;
  // Settles the packet at `offset` and the rest of its train, up to `end`. Returns how many it did.
  const auto report = [&](uint32_t offset, bool delivered, uint32_t end) -> uint32_t {
    Entry& entry = entries_[offset];
    if (entry.settled) return 1;
    if (offset < seen_end_ && (!entry.resent || echoed < entry.sent)) {
      // We keep only the time of the latest sending, but this ack probably echoes the first.
      overtaken_by = std::max(overtaken_by.value_or(Duration::zero()),
                              latest_echo_ - (entry.resent ? echoed : entry.sent));
    }
    Close(entry);
    const uint32_t packets = offset < seen_end_ ? 1 : 1 + CloseTrain(offset + 1, end);
    settle(entry.packet, packets, delivered);
    return packets;
  };
  // After a refusal the receiver's cumulative FSN lags behind snd.una (§4.10).
  const wire::Fsn first = ack.cumulative_fsn + 1;
  const uint32_t cumulative = first > una_ ? first.Since(una_) : 0;
  for (uint32_t i = 0; i < cumulative;) i += report(i, true, cumulative);

  const uint32_t end = (ack.max_fsn + 1).Since(una_);
  for (uint32_t i = cumulative; i < end; ++i) {
    const uint32_t bit = (una_ + i).Since(first);
    if (bit >= Bitset256::kSize) break;
    if (ack.refused.Test(bit)) {
      report(i, false, i + 1);
    } else if (ack.delivered.Test(bit)) {
      report(i, true, i + 1);
    }
  }
  seen_end_ = std::max(seen_end_, end);
  latest_echo_ = std::max(latest_echo_, echoed);
  DropSettled();
  return overtaken_by;
}

template <typename Unwanted>
void SendTracker::Abandon(Unwanted unwanted) {
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (!entries_[i].settled && unwanted(entries_[i].packet)) Close(entries_[i]);
  }
  DropSettled();
}

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_FLOW_SEND_TRACKER_H_
