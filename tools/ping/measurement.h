#ifndef METAROCE_TOOLS_PING_MEASUREMENT_H_
#define METAROCE_TOOLS_PING_MEASUREMENT_H_

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bench/support/round_trips.h"
#include "metaroce/time.h"

namespace metaroce::ping {

struct Plan {
  uint32_t count = 1000;
  Duration timeout = std::chrono::seconds(1);
  double max_loss = 0.001;
  double min_share = 0.5;
};

// Of one of the client's ports and one of the server's that is wired to it: by default, a plane.
struct Measurement {
  uint8_t client_port = 0;
  uint8_t server_port = 0;
  std::string skip_reason = {};  // Why nothing was sent.

  uint32_t sent = 0;
  uint32_t received = 0;
  std::optional<bench::Latency> rtt = {};
  // The entropy values that were tried, and those on which nothing came back, if random loss cannot
  // explain that.
  uint32_t paths = 0;
  uint32_t dead_paths = 0;

  // These are measured only where it is usable().
  std::optional<size_t> largest_pdu = {};  // That every live path carries, both ways.
  std::optional<double> gbps = {};         // Of the best stream.
  double median_gbps = 0;

  double loss() const { return sent == 0 ? 0 : static_cast<double>(sent - received) / sent; }
  bool usable() const { return received > 0 && loss() <= 0.5; }
};

// The rate of a good plane: the upper quartile, or 0 if none was measured.
inline double UsualGbps(std::span<const Measurement> planes) {
  std::vector<double> rates;
  for (const Measurement& plane : planes) {
    if (plane.gbps) rates.push_back(plane.median_gbps);
  }
  std::sort(rates.begin(), rates.end());
  return rates.empty() ? 0 : rates[3 * rates.size() / 4];
}

}  // namespace metaroce::ping

#endif  // METAROCE_TOOLS_PING_MEASUREMENT_H_
