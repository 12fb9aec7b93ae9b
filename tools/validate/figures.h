// What a run measures. Every rank ends up with the same figures.

#ifndef METAROCE_TOOLS_VALIDATE_FIGURES_H_
#define METAROCE_TOOLS_VALIDATE_FIGURES_H_

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/validate/options.h"

namespace metaroce::validate {

// One plane by itself, or with none, all together.
using PlaneChoice = std::optional<size_t>;

struct Host {
  std::string name = {};
  std::vector<std::string> planes = {};
  // The share of its packets that arrived on another plane's interface.
  double misdirected = 0;
};

// Writes of one size from one rank to another.
struct LinkFigure {
  int from = 0;
  int to = 0;
  PlaneChoice plane = {};
  uint64_t bytes = 0;
  double gbps = 0;
  uint64_t wrong = 0;  // Bytes.
  std::string error = {};
  // These two are measured at the last size, and on one plane only.
  std::optional<double> loss = {};  // Of round trips, without load.
  uint32_t lowered_mtu = 0;         // The QP's, if the path is narrower than the ends' links.
};

struct CollectiveFigure {
  Collective collective = Collective::kAllReduce;
  int ranks = 0;
  uint64_t bytes = 0;  // Of the larger of a rank's input and output.
  double seconds = 0;  // For one run, on the slowest rank.
  uint64_t wrong = 0;  // Elements, over all ranks.

  double algorithm_gbytes_per_s() const { return bytes / seconds / 1e9; }

  // The rate that each rank's link must have carried, which does not depend on their number.
  double bus_gbytes_per_s() const {
    if (collective == Collective::kBroadcast) return algorithm_gbytes_per_s();
    const int passes = collective == Collective::kAllReduce ? 2 : 1;
    return algorithm_gbytes_per_s() * passes * (ranks - 1) / ranks;
  }
};

struct Figures {
  std::vector<Host> hosts = {};
  std::vector<LinkFigure> links = {};
  std::vector<CollectiveFigure> collectives = {};
  // Of the collectives' devices, over all ranks.
  uint64_t bytes_received = 0;
  uint64_t retransmissions = 0;
};

// A figure that another rank wrote. What cannot be read counts as 0.
template <typename T>
T ReadFigure(const std::string& text) {
  T value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

// The test data: word `index` of `rank`. Summed over n ranks it is n * n times rank 0's.
inline uint32_t TestWord(int rank, size_t index) {
  return static_cast<uint32_t>((index + 1) * 2654435761U) * (2 * rank + 1);
}

}  // namespace metaroce::validate

#endif  // METAROCE_TOOLS_VALIDATE_FIGURES_H_
