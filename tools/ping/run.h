// `metaroce ping`, without its flags and its output.
//
// The ends talk over a Channel. Each sends its Side, and the client measures. It then asks for the
// server's Side again, for what was heard there, and tells its verdict.

#ifndef METAROCE_TOOLS_PING_RUN_H_
#define METAROCE_TOOLS_PING_RUN_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "metaroce/config.h"
#include "tools/ping/diagnosis.h"
#include "tools/ping/measurement.h"
#include "tools/ping/profile.h"

namespace metaroce::ping {

struct Options {
  Plan plan = {};
  Config config = {};
  // Addresses of the server, of which the first that answers is used. Without any, and unless
  // `local`, this end is the server.
  std::vector<std::string> hosts = {};
  std::string bind = "::";
  uint16_t port = 18517;
  // Forks a server and is its client. The caller must have no other thread.
  bool local = false;

  bool server() const { return !local && hosts.empty(); }
};

struct Outcome {
  std::string peer = {};
  // Why the run broke off, or else the verdict.
  absl::Status status = {};

  // The rest is a client's, once it has measured.
  std::optional<Survey> survey = {};
  // For people, by port.
  std::vector<std::string> client_addresses = {};
  std::vector<std::string> server_addresses = {};
  std::vector<Finding> findings = {};
  std::optional<Distance> distance = {};
};

Outcome Run(const Options& options, const std::function<void(uint16_t port)>& listening);

}  // namespace metaroce::ping

#endif  // METAROCE_TOOLS_PING_RUN_H_
