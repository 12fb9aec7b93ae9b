#ifndef METAROCE_BENCH_CABLE_CABLE_H_
#define METAROCE_BENCH_CABLE_CABLE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/random.h"
#include "base/ring.h"
#include "metaroce/time.h"
#include "providers/sim/link.h"

namespace metaroce::bench {

// Each holds for both directions, apart.
struct CableOptions {
  Duration rtt = {};
  double gbps = 1;
  // A frame that finds more than this ahead of it is dropped.
  uint64_t queue_bytes = 1 << 20;
  double loss = 0;
};

// A link with a rate, a delay, a drop-tail queue and, ahead of the queue, random loss. It keeps
// frames in order, and has no I/O or clock.
class Cable {
 public:
  using Direction = sim::Direction;

  explicit Cable(const CableOptions& options) : options_(options), link_(options.gbps) {}

  // Copies the frame, or drops it. `now` never goes back.
  void Send(Direction direction, Time now, std::span<const std::byte> frame);

  // Hands over, and forgets, the frames that have arrived by `now`.
  void Deliver(Direction direction, Time now,
               absl::FunctionRef<void(std::span<const std::byte>)> receive);

  // In either direction. Time::max() if the cable is empty.
  Time next_arrival() const;

 private:
  struct Frame {
    Time arrival;
    std::vector<std::byte> bytes;
  };

  CableOptions options_;
  sim::Link link_;
  Random random_{1};
  std::array<Ring<Frame>, 2> frames_;
};

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_CABLE_CABLE_H_
