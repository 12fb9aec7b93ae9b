// The command line as it was typed. Values stay text until a command reads them, so that each error
// can say what would be right, and so that only main.cc compiles the parser.

#ifndef METAROCE_TOOLS_CLI_FLAGS_H_
#define METAROCE_TOOLS_CLI_FLAGS_H_

#include <optional>
#include <string>
#include <vector>

namespace metaroce::cli {

using Flag = std::optional<std::string>;

struct DeviceFlags {
  Flag planes = {};
  Flag provider = {};
  Flag faults = {};
  Flag config_file = {};
  std::vector<std::string> settings = {};
};

struct PerfFlags {
  std::string test = {};
  std::string host = {};

  Flag size = {};
  Flag iterations = {};
  Flag duration = {};
  Flag qps = {};
  Flag depth = {};
  Flag working_set = {};
  Flag mtu = {};
  Flag max_reads = {};
  Flag atomic_type = {};
  bool all_sizes = false;
  bool bidirectional = false;
  bool verify = false;

  Flag port = {};
  Flag bind = {};
  Flag cpus = {};
  bool local = false;
  bool json = false;

  DeviceFlags device = {};
};

struct RunFlags {
  // The program and its arguments.
  std::vector<std::string> program = {};
  Flag report = {};
  bool no_preload = false;

  DeviceFlags device = {};
};

struct ValidateFlags {
  Flag rank = {};
  Flag ranks = {};
  Flag root = {};
  Flag port = {};
  Flag bind = {};
  Flag timeout = {};

  Flag tests = {};
  Flag min_bytes = {};
  Flag max_bytes = {};
  Flag factor = {};
  Flag iterations = {};
  Flag duration = {};
  bool tcp = false;
  bool json = false;

  Flag min_share = {};
  Flag min_plane = {};
  Flag min_link = {};
  Flag min_busbw = {};

  DeviceFlags device = {};
};

struct LimitFlags {
  std::string test = {};
  Flag duration = {};
  Flag provider = {};
  Flag working_set = {};
  Flag cpus = {};
  bool json = false;
};

struct SimFlags {
  std::vector<std::string> scenarios = {};
  Flag seed = {};
  Flag seeds = {};
  Flag controllers = {};
  std::vector<std::string> overrides = {};
  bool json = false;
  bool table = false;
  Flag plot = {};
};

}  // namespace metaroce::cli

#endif  // METAROCE_TOOLS_CLI_FLAGS_H_
