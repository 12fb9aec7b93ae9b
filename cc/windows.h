#ifndef METAROCE_CC_WINDOWS_H_
#define METAROCE_CC_WINDOWS_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/bitset256.h"

namespace metaroce::cc {

// Leave for one flow to send up to so many packets.
struct Turn {
  uint32_t flow = 0;
  uint32_t packets = 0;
};

// The flow windows of one QP (§6.1.1), and whose turn it is (§7.2). QWND is always their sum.
//
// A turn is a whole burst, because a burst costs the provider little more than one packet. For the
// same reason a flow waits for an ack rather than send a sliver of its window.
class Windows {
 public:
  explicit Windows(uint32_t burst) : burst_(burst), turn_left_(burst) {}

  uint32_t burst() const { return burst_; }
  uint32_t qwnd() const { return qwnd_; }
  uint32_t fwnd(uint32_t flow) const { return flow < flows_.size() ? flows_[flow].fwnd : 0; }
  // The flows with a window (§7.4.1).
  const Bitset256& active() const { return active_; }
  uint32_t active_count() const { return active_count_; }

  void SetFwnd(uint32_t flow, uint32_t packets);
  // `room` is how many more packets the flow can keep track of, whatever its window.
  void SetUse(uint32_t flow, uint32_t in_flight, uint32_t room);

  bool HasTurn() const { return ready_.any(); }
  // There must be one. A turn that is not used up goes on at the next call.
  Turn NextTurn();
  void OnSent(uint32_t packets);

 private:
  struct Flow {
    uint16_t fwnd = 0;
    uint16_t in_flight = 0;
    uint16_t room = UINT16_MAX;

    int available() const { return std::min<int>(fwnd - in_flight, room); }
  };

  Flow& At(uint32_t flow);
  void UpdateReady(uint32_t flow);

  std::vector<Flow> flows_;
  Bitset256 active_;
  Bitset256 ready_;
  uint32_t burst_;
  uint32_t qwnd_ = 0;
  uint32_t active_count_ = 0;
  uint32_t current_ = 0;
  uint32_t turn_left_;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_WINDOWS_H_
