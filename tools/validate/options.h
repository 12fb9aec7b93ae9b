#ifndef METAROCE_TOOLS_VALIDATE_OPTIONS_H_
#define METAROCE_TOOLS_VALIDATE_OPTIONS_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include <functional>
#include <optional>
#include "absl/status/status.h"
#include "metaroce/config.h"
#include "metaroce/time.h"

namespace metaroce::validate {

// Rank 0 holds a TCP connection to each of the others, within the usual 1024 descriptors.
inline constexpr int kMaxRanks = 512;

enum class Collective : uint8_t {
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kBroadcast,
  kAllToAll,
};

inline constexpr std::array kCollectives = {Collective::kAllReduce, Collective::kAllGather,
                                            Collective::kReduceScatter, Collective::kBroadcast,
                                            Collective::kAllToAll};

const char* Name(Collective collective);

struct Meeting {
  int rank = 0;
  int size = 0;
  std::string root = {};
  std::string bind = "::";
  uint16_t port = 18516;
  // After an outage of a minute, TCP may take another to try again.
  Duration timeout = std::chrono::seconds(180);
};

struct Sweeps {
  bool links = true;
  std::vector<Collective> collectives = {kCollectives.begin(), kCollectives.end()};
  uint64_t min_bytes = 1 << 10;
  uint64_t max_bytes = 64 << 20;
  uint64_t factor = 4;
  uint32_t iterations = 5;
  Duration duration = std::chrono::milliseconds(250);
  bool tcp = false;

  // Rising. The last is `max_bytes`, or `cap` if that is less.
  std::vector<uint64_t> Sizes(uint64_t cap = UINT64_MAX) const;
};

// From names between commas: "p2p", and those of the collectives.
absl::Status ChooseTests(const std::string& list, Sweeps& sweeps);

struct Thresholds {
  double share = 0.5;
  double loss = 0.001;
  double plane_gbps = 0;
  double link_gbps = 0;
  double bus_gbytes_per_s = 0;
};

struct Options {
  Meeting meeting = {};
  Sweeps sweeps = {};
  Thresholds thresholds = {};
  Config config = {};
  bool json = false;
};

// All that the ranks must agree on, as flags.
std::string SharedFlags(const Options& options);

// What torchrun, mpirun or Slurm tells a process, as text.
struct Launched {
  std::optional<std::string> rank = {};
  std::optional<std::string> ranks = {};
  std::optional<std::string> root = {};
};

// `variable` works as getenv() does.
Launched AskLauncher(const std::function<const char*(const char*)>& variable);

}  // namespace metaroce::validate

#endif  // METAROCE_TOOLS_VALIDATE_OPTIONS_H_
