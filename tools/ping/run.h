// `metaroce ping`, without its flags.
//
// The ends talk over a Channel. Each sends its Side, and the client measures. It then asks for the
// server's Side again, for what was heard there, and tells it the result.

#ifndef METAROCE_TOOLS_PING_RUN_H_
#define METAROCE_TOOLS_PING_RUN_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "bench/support/ends.h"
#include "metaroce/config.h"
#include "tools/ping/diagnosis.h"
#include "tools/ping/measurement.h"

namespace metaroce::ping {

struct Options {
  Plan plan = {};
  Config config = {};
  bench::Ends ends = {.port = 18517};  // `host` has addresses between commas.
};

struct Outcome {
  std::string peer = {};
  // Why the run broke off, or else the faults that were found.
  absl::Status status = {};

  // The rest is a client's, once it has measured.
  std::optional<Survey> survey = {};
  // As text, by port.
  std::vector<std::string> client_addresses = {};
  std::vector<std::string> server_addresses = {};
  std::vector<Finding> findings = {};
  std::optional<Distance> distance = {};
};

Outcome Run(const Options& options);

// What the command prints. The table leaves out Outcome::status, unless that is OK.
std::string TableReport(const Outcome& outcome);
std::string JsonReport(const Outcome& outcome);

}  // namespace metaroce::ping

#endif  // METAROCE_TOOLS_PING_RUN_H_
