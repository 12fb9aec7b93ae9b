#include "providers/sim/options.h"

#include <cstddef>
#include <string>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "base/text/units.h"

namespace metaroce::sim {
namespace {

constexpr double kMinGbps = 1e-6;
constexpr double kMaxGbps = 1e9;
constexpr size_t kMaxSpines = 1024;
constexpr size_t kMaxBurst = 64;
constexpr size_t kMaxFrameBytes = 1 << 20;
// A century, of the three that a Time holds.
constexpr Duration kMaxStart = 100 * kMaxDelay;

// Brings values into range, and remembers the first that was not.
class Limiter {
 public:
  template <typename T>
  void Limit(const char* name, T& value, std::type_identity_t<T> min, std::type_identity_t<T> max,
             const char* unit = "") {
    if (value >= min && value <= max) return;
    Refuse(name, absl::StrCat("from ", Text(min), " to ", Text(max), unit), Text(value));
    value = value > max ? max : min;
  }
  void LimitRate(const char* name, double& gbps) {
    if (gbps >= kMinGbps && gbps <= kMaxGbps) return;
    Refuse(name, absl::StrCat("at least ", kMinGbps, " and at most ", kMaxGbps, " Gbit/s"),
           Text(gbps));
    gbps = gbps > kMaxGbps ? kMaxGbps : kMinGbps;
  }

  const absl::Status& status() const { return status_; }

 private:
  static std::string Text(Duration value) { return FormatDuration(value); }
  static std::string Text(auto value) { return absl::StrCat(value); }

  void Refuse(const char* name, const std::string& range, const std::string& value) {
    status_.Update(
        absl::InvalidArgumentError(absl::StrCat(name, " must be ", range, ", not ", value)));
  }

  absl::Status status_;
};

absl::Status LimitOptions(SimOptions& options) {
  Limiter limiter;
  limiter.Limit("planes", options.planes, 1, kMaxPlanes, " planes");
  limiter.Limit("spines", options.spines, 1, kMaxSpines, " spines");
  limiter.Limit("burst", options.burst, 1, kMaxBurst, " packets");
  limiter.Limit("max_pdu", options.max_pdu, 1, kMaxFrameBytes, " bytes");
  limiter.Limit("frame_overhead", options.frame_overhead, 0, kMaxFrameBytes, " bytes");
  limiter.LimitRate("link_gbps", options.link_gbps);
  if (options.spine_gbps != 0) limiter.LimitRate("spine_gbps", options.spine_gbps);
  if (options.receive_gbps != 0) limiter.LimitRate("receive_gbps", options.receive_gbps);
  limiter.Limit("ecn_probability", options.ecn_probability, 0, 1);
  limiter.Limit("delay", options.delay, Duration::zero(), kMaxDelay);
  for (Duration& distance : options.host_distances) {
    limiter.Limit("host_distances", distance, Duration::zero(), kMaxDelay);
  }
  for (Duration& distance : options.leaf_distances) {
    limiter.Limit("leaf_distances", distance, -kMaxDelay, kMaxDelay);
  }
  Duration start = options.start.time_since_epoch();
  limiter.Limit("start", start, -kMaxStart, kMaxStart);
  options.start = Time(start);
  return limiter.status();
}

}  // namespace

absl::Status CheckOptions(const SimOptions& options) {
  SimOptions copy = options;
  return LimitOptions(copy);
}

SimOptions InRange(SimOptions options) {
  LimitOptions(options).IgnoreError();
  return options;
}

absl::Status CheckChange(const SimLinkChange& change) {
  SimLinkChange copy = change;
  Limiter limiter;
  if (copy.gbps) limiter.LimitRate("gbps", *copy.gbps);
  if (copy.policer && copy.policer->gbps != 0) {
    limiter.LimitRate("a policer's gbps", copy.policer->gbps);
  }
  if (copy.loss) limiter.Limit("loss", *copy.loss, 0, 1);
  return limiter.status();
}

}  // namespace metaroce::sim
