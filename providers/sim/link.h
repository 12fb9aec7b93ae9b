#ifndef METAROCE_PROVIDERS_SIM_LINK_H_
#define METAROCE_PROVIDERS_SIM_LINK_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "metaroce/sim.h"
#include "metaroce/time.h"
#include "providers/sim/policer.h"

namespace metaroce::sim {

// Towards the spines, or towards the hosts.
enum class Direction : uint8_t { kUp, kDown };

// A full-duplex link. Each direction carries one frame at a time, so its whole state is the time
// at which it falls idle, and the length of its queue is how far ahead that time lies.
class alignas(64) Link {
 public:
  explicit Link(double gbps) : gbps_(gbps) {}

  double gbps() const { return gbps_; }
  double loss() const { return loss_; }
  bool carrier() const { return carrier_; }
  bool works() const { return carrier_ && !silent_; }
  double WorkingGbps() const {
    if (!works()) return 0;
    return policers_ ? std::min(gbps_, policers_->front().gbps()) : gbps_;
  }

  // Frames already queued keep their times.
  void Change(const SimLinkChange& change) {
    gbps_ = change.gbps.value_or(gbps_);
    loss_ = change.loss.value_or(loss_);
    silent_ = change.silent.value_or(silent_);
    carrier_ = change.carrier.value_or(carrier_);
    if (!change.policer) return;
    const Policer policer(*change.policer);
    policers_ =
        policer.gbps() == 0 ? nullptr : std::make_unique<Policers>(Policers{policer, policer});
  }

  // For a frame that has crossed.
  bool Admits(Direction direction, Time now, size_t bytes) {
    return !policers_ || (*policers_)[static_cast<size_t>(direction)].Admits(now, bytes);
  }

  size_t QueuedBytes(Direction direction, Time now) const {
    const Time idle_at = std::max(lanes_[static_cast<size_t>(direction)].idle_at, now);
    return static_cast<size_t>(static_cast<double>((idle_at - now).count()) * gbps_ / 8);
  }

  // Returns when the frame's last bit has left. That is rounded up to a nanosecond, and a frame
  // that follows at once gets the difference back, so a busy link keeps its exact rate.
  Time Transmit(Direction direction, Time now, size_t bytes) {
    Lane& lane = lanes_[static_cast<size_t>(direction)];
    if (lane.idle_at < now) lane = {now, 0};
    const int64_t picoseconds =
        static_cast<int64_t>(static_cast<double>(bytes) * 8000 / gbps_) - lane.spare_picoseconds;
    const int64_t nanoseconds = (picoseconds + 999) / 1000;
    lane.spare_picoseconds = nanoseconds * 1000 - picoseconds;
    return lane.idle_at += Duration(nanoseconds);
  }

 private:
  using Policers = std::array<Policer, 2>;

  struct Lane {
    Time idle_at = Time::min();
    int64_t spare_picoseconds = 0;
  };

  std::array<Lane, 2> lanes_ = {};
  double gbps_;
  double loss_ = 0;
  bool silent_ = false;
  bool carrier_ = true;
  std::unique_ptr<Policers> policers_;  // Apart, so that a link fits a cache line.
};

}  // namespace metaroce::sim

#endif  // METAROCE_PROVIDERS_SIM_LINK_H_
