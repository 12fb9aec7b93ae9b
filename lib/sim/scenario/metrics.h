#ifndef METAROCE_LIB_SIM_SCENARIO_METRICS_H_
#define METAROCE_LIB_SIM_SCENARIO_METRICS_H_

#include <cstddef>
#include <vector>

#include "metaroce/scenario.h"
#include "metaroce/time.h"

namespace metaroce::scenario {

// A part of nothing is 0.
inline double Fraction(double part, double whole) { return whole > 0 ? part / whole : 0; }

// 1 if all are equal, down to 1/n if one has everything.
double JainIndex(const std::vector<double>& values);

// There must be a value.
Spread SpreadOf(std::vector<double> values);

// A time for which a plane was out of service.
struct Outage {
  size_t plane = 0;
  Duration from = Duration::zero();
  Duration to = Duration::max();
};

// Both look only at whole intervals before `end`, and leave out an event that has none.

// From each failure until goodput is at 90% of the ideal, and stays there until the return.
Recoveries MeasureFailover(const Series& series, const std::vector<Outage>& outages, Duration end);
// From each return until the plane first carries 90% of its ideal part of the goodput.
Recoveries MeasureFailback(const Series& series, const std::vector<Outage>& outages, Duration end);

}  // namespace metaroce::scenario

#endif  // METAROCE_LIB_SIM_SCENARIO_METRICS_H_
