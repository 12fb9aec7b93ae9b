// What a perfect transport would do in a scenario: the streams are fluids, which at every instant
// share each plane max-min fairly, spread evenly over its spines, and never wait or lose a byte.

#ifndef METAROCE_LIB_SIM_SCENARIO_IDEAL_H_
#define METAROCE_LIB_SIM_SCENARIO_IDEAL_H_

#include <array>
#include <cstddef>
#include <vector>

#include "lib/sim/scenario/plan.h"
#include "metaroce/address.h"
#include "metaroce/time.h"

namespace metaroce::scenario {

using PlaneRates = std::array<double, kMaxPlanes>;  // In Gbit/s.

// What the links can carry each way, from one time until the next entry's.
struct Capacity {
  Duration from = Duration::zero();
  std::vector<PlaneRates> hosts = {};
  std::vector<PlaneRates> leaves = {};  // To all the spines together.
};

struct FluidNetwork {
  size_t planes = 1;
  size_t hosts_per_leaf = 1;
  // Whether traffic can change planes on its way, so that they count as one.
  bool pooled = false;
  // The first is from time zero.
  std::vector<Capacity> capacities = {};
  // What each host can take from all its planes together; 0 for no limit.
  double receive_gbps = 0;
};

class Ideal {
 public:
  // `efficiencies` has, for each stream, the share of a link that is payload.
  Ideal(const FluidNetwork& network, const std::vector<StreamPlan>& streams,
        const std::vector<double>& efficiencies, Duration limit);

  // Goodputs: of a stream from its start to its end, of all likewise, and of each plane in a span.
  double StreamGbps(size_t stream) const { return stream_gbps_[stream]; }
  double TotalGbps() const { return total_gbps_; }
  PlaneRates PlaneGbps(Duration from, Duration to) const;

  // When the last stream ends.
  Duration end() const;

 private:
  struct Phase {
    double end_ns;  // It begins where the one before it ends.
    PlaneRates gbps;
  };

  std::vector<double> stream_gbps_;
  double total_gbps_ = 0;
  std::vector<Phase> phases_;
};

}  // namespace metaroce::scenario

#endif  // METAROCE_LIB_SIM_SCENARIO_IDEAL_H_
