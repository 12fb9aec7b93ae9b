#ifndef METAROCE_CC_RATE_ADVISOR_H_
#define METAROCE_CC_RATE_ADVISOR_H_

#include <array>
#include <cstdint>

#include "metaroce/time.h"

namespace metaroce::cc {

// The rate hint that a device puts in its acks (§6.3.1): what it can take in, over the number of
// QPs that say they have more to send.
//
// It can take in its links' rate, or what it is seen to process while packets are waiting, if that
// is less. Some senders may be unable to use their share, and larger bursts may be processed
// faster. So the hint rises above the even share for as long as capacity is left over and nothing
// is marked.
//
// A sender turns the hint into packets by its MTU, so a packet of any size counts as a full one.
class RateAdvisor {
 public:
  // A QP's place in the count. One that just goes away drops out by itself.
  class Seat {
    friend class RateAdvisor;
    uint64_t epoch_ = 0;  // In which it was last counted; 0 for none.
  };

  // 0 if unknown.
  void SetLinkGbps(double gbps) { link_gbps_ = gbps; }

  // Call before the packets of each burst, and when the provider had nothing.
  void OnBurst(Time now, bool empty);
  void OnData(Seat& seat, bool has_more, uint32_t mtu, bool marked) {
    burst_bits_ += uint64_t{8} * mtu;
    marked_ = marked_ || marked;
    if (seat.epoch_ != (has_more ? epoch_ : 0)) Recount(seat, has_more);
  }

  // In Gbit/s; 0 while the capacity is unknown.
  uint16_t Hint() const;

 private:
  uint32_t senders() const { return senders_[0] + senders_[1]; }
  double capacity_gbps() const;
  double ceiling_gbps() const;
  void Recount(Seat& seat, bool has_more);
  void MeasureDrain(Duration busy);
  void EndEpoch(Time now);

  double link_gbps_ = 0;
  double boost_ = 1;

  uint64_t epoch_ = 2;
  Time epoch_began_ = {};
  std::array<uint32_t, 2> senders_ = {};  // Last seen in an even epoch, and in an odd one.
  uint64_t epoch_bits_ = 0;
  bool marked_ = false;
  bool caught_up_ = false;  // The provider had nothing for us at some time in this epoch.

  Time last_burst_ = {};
  uint64_t burst_bits_ = 0;
  uint64_t busy_bits_ = 0;
  Duration busy_time_ = Duration::zero();
  // The best samples of this period and of the last, since a pause can only make one too low.
  std::array<double, 2> drain_gbps_ = {};
  Time period_began_ = {};
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_RATE_ADVISOR_H_
