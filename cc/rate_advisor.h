#ifndef METAROCE_CC_RATE_ADVISOR_H_
#define METAROCE_CC_RATE_ADVISOR_H_

#include <array>
#include <cstdint>

#include "cc/receive_load.h"
#include "metaroce/time.h"

namespace metaroce::cc {

// Computes the rate hint that a device puts in its acks (§6.3.1): its capacity to receive, divided
// by the number of QPs that say they have more to send.
//
// The capacity is the rate of its links or, if lower, the rate at which it is measured to process
// packets while more are waiting. Some senders may be unable to use their share, and larger bursts
// may be processed faster. So the hint rises above the even share for as long as capacity is left
// over and no packet has an ECN mark.
//
// Each shard has an advisor, and processes at a rate of its own. The links are common to all, so a
// shard counts only the part of them that its senders are due.
//
// A sender turns the hint into packets by its MTU, so a packet of any size counts as a full one.
class RateAdvisor {
 public:
  // Each QP keeps one of these, so that it is counted as a sender once. Time is divided into
  // epochs, and a count expires after two, so a QP that is destroyed need not be removed.
  class SenderEntry {
    friend class RateAdvisor;
    uint64_t epoch_ = 0;  // The epoch in which the QP was last counted; 0 for none.
  };

  RateAdvisor(ReceiveLoad& device_load, size_t shard) : device_load_(device_load), shard_(shard) {}

  // 0 if unknown.
  void SetLinkGbps(double gbps) { link_gbps_ = gbps; }

  // Call before the packets of each burst, and when the provider had nothing.
  void OnBurst(Time now, bool empty);
  void OnData(SenderEntry& entry, bool has_more, uint32_t mtu, bool marked) {
    burst_bits_ += uint64_t{8} * mtu;
    marked_ = marked_ || marked;
    if (entry.epoch_ != (has_more ? epoch_ : 0)) Recount(entry, has_more);
  }

  // In Gbit/s; 0 while the capacity is unknown.
  uint16_t Hint() const;

 private:
  uint32_t senders() const { return senders_[0] + senders_[1]; }
  double link_share_gbps() const;
  double CapacityGbps(double link_gbps) const;
  double capacity_gbps() const { return CapacityGbps(link_share_gbps()); }
  double ceiling_gbps() const;
  void Recount(SenderEntry& entry, bool has_more);
  void MeasureDrain(Duration busy);
  void EndEpoch(Time now);

  ReceiveLoad& device_load_;
  size_t shard_;
  ReceiveLoad::Load others_;  // That of the other shards, as last read.
  uint64_t raises_seen_ = 0;
  uint32_t senders_told_ = 0;  // What `device_load_` has for this shard.
  double link_gbps_ = 0;
  double boost_ = 1;

  uint64_t epoch_ = 2;
  Time epoch_began_ = {};
  std::array<uint32_t, 2> senders_ = {};  // Those last counted in an even epoch, and in an odd one.
  uint64_t epoch_bits_ = 0;
  bool marked_ = false;
  bool caught_up_ = false;  // The provider had nothing for us at some time in this epoch.

  Time last_burst_ = {};
  uint64_t burst_bits_ = 0;
  uint64_t busy_bits_ = 0;
  Duration busy_time_ = Duration::zero();
  // The highest processing rate measured in this period and in the last. The highest, because being
  // descheduled can only make a sample too low.
  std::array<double, 2> drain_gbps_ = {};
  Time period_began_ = {};
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_RATE_ADVISOR_H_
