#ifndef METAROCE_CC_WINDOWS_H_
#define METAROCE_CC_WINDOWS_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/bitset256.h"

namespace metaroce::cc {

// Permission for one flow to send up to `packets` packets.
struct Turn {
  uint32_t flow = 0;
  uint32_t packets = 0;
  // The turn should also end once its payload equals that of this many packets of a whole MTU.
  uint32_t full_packets = UINT32_MAX;
};

// The flow windows of one QP (§6.1.1), and whose turn it is (§7.2). QWND is always their sum.
//
// A turn is a whole burst, because a burst costs the provider little more than one packet. For the
// same reason a flow waits for an ack rather than send a small remainder of its window.
class Windows {
 public:
  explicit Windows(uint32_t burst) : largest_burst_(burst), burst_(burst), turn_left_(burst) {}

  uint32_t largest_burst() const { return largest_burst_; }
  uint32_t burst() const { return burst_; }
  uint32_t qwnd() const { return qwnd_; }
  uint32_t total_in_flight() const { return total_in_flight_; }
  // One more than the highest flow that has had a window.
  uint32_t flow_count() const { return flows_.size(); }
  uint32_t fwnd(uint32_t flow) const { return flow < flows_.size() ? flows_[flow].fwnd : 0; }
  uint32_t in_flight(uint32_t flow) const {
    return flow < flows_.size() ? flows_[flow].in_flight : 0;
  }
  // The flows with a window (§7.4.1).
  const Bitset256& active() const { return active_; }
  uint32_t active_count() const { return active_count_; }

  void SetFwnd(uint32_t flow, uint32_t packets);
  // See CongestionParameters. They apply to each flow from the next change of its window or use.
  void SetWholeBursts(bool whole) { whole_bursts_ = whole; }
  void LimitBurst(uint32_t packets) { burst_ = std::clamp(packets, 1U, largest_burst_); }
  bool whole_bursts() const { return whole_bursts_; }
  // A slow flow gets a turn only if no other can take it.
  void SetSlow(uint32_t flow, bool slow) { slow_.Assign(flow, slow); }
  void ForgetSlow() { slow_ = {}; }
  // `room` is how many more packets the flow can keep track of, whatever its window.
  void SetUse(uint32_t flow, uint32_t in_flight, uint32_t room);

  // Changing a flow's path with packets in flight would reorder them, which looks like loss. So a
  // flow that is to move gets no turn until it is empty and TakeDrained() has returned it.
  void Drain(uint32_t flow);
  bool draining() const { return draining_.any(); }
  Bitset256 TakeDrained();

  // The flows that could take a turn.
  const Bitset256& ready() const { return ready_; }
  // Chooses one of `eligible`. A turn that is not used up continues at the next call.
  std::optional<Turn> NextTurn(const Bitset256& eligible);
  void OnSent(uint32_t packets);

 private:
  struct Flow {
    uint16_t fwnd = 0;
    uint16_t in_flight = 0;
    uint16_t room = UINT16_MAX;

    int available() const { return std::min<int>(fwnd - in_flight, room); }
  };

  Flow& At(uint32_t flow);
  // The least free window with which the flow gets a turn.
  int MinTurnPackets(const Flow& flow) const;
  void UpdateReady(uint32_t flow);
  // How many bursts it takes to send so many packets.
  int Pieces(int packets) const { return static_cast<int>((packets + burst_ - 1) / burst_); }

  std::vector<Flow> flows_;
  Bitset256 active_;
  Bitset256 ready_;
  Bitset256 draining_;
  Bitset256 slow_;
  Bitset256 short_;  // Those without window for a burst. With whole_bursts, they come last.
  // The flows that have had a turn in this rotation. A cursor alone could skip some flows for ever,
  // because they are eligible only while their ports are not busy.
  Bitset256 served_;
  uint32_t largest_burst_;
  uint32_t burst_;
  uint32_t qwnd_ = 0;
  uint32_t total_in_flight_ = 0;
  uint32_t active_count_ = 0;
  uint32_t current_ = 0;
  uint32_t turn_left_;
  uint32_t offered_ = 0;
  uint32_t turns_ = 0;
  bool whole_bursts_ = false;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_WINDOWS_H_
