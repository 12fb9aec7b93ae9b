// Runs a server and its client under `metaroce run`, and gathers what they and their devices say.

#ifndef METAROCE_TESTS_PROGRAMS_NETWORK_H_
#define METAROCE_TESTS_PROGRAMS_NETWORK_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "command.h"

namespace metaroce::cli {

// Each has four planes.
enum class Network : uint8_t {
  kLoopback,
  // The same, and each end loses 1% of what it sends.
  kLossy,
  // The same, under PSP.
  kKeyed,
  // From h1 to h2 of tools/fabric/fabric.sh, beside which the test must run.
  kFabric,
};
inline constexpr size_t kPlanes = 4;

// Moves this process to a new network namespace, which has only loopback. Then fixed ports cannot
// collide, and a program that listens on every address is out of anyone else's reach.
bool EnterPrivateNetwork();

// Runs tools/fabric/fabric.sh, expects success, and returns what it prints.
std::string Fabric(const std::string& arguments);

struct End {
  Output output = {};
  // Summed over the devices that the program and its children opened.
  std::map<std::string, uint64_t> counters = {};
  std::vector<uint64_t> bytes_by_plane = std::vector<uint64_t>(kPlanes);

  // Adds what the devices said as they closed, and expects that one did.
  void ReadReport(const std::string& path);
  // The payload that was placed in its memory.
  uint64_t bytes() const;
  // The lines that our libraries wrote to standard error.
  std::vector<std::string> Diagnostics() const;
};

struct Ends {
  End server = {};
  End client = {};

  uint64_t Total(const std::string& counter) const {
    return server.counters.at(counter) + client.counters.at(counter);
  }
};

class Pair {
 public:
  // Starts the client once the server listens. In both commands, HOST stands for the server.
  Pair(Network network, const std::string& server, const std::string& client);

  bool running() const { return client_ != nullptr && client_->running(); }

  // Expects both to exit with 0, having opened a device.
  Ends Finish();

 private:
  std::unique_ptr<Command> Start(const std::string& host, const std::string& program) const;
  End Finish(const std::string& host, Command& command) const;
  std::string ReportOf(const std::string& host) const { return directory_.path() + "/" + host; }

  Network network_;
  TemporaryDirectory directory_;
  std::unique_ptr<Command> server_;
  std::unique_ptr<Command> client_;
};

}  // namespace metaroce::cli

#endif  // METAROCE_TESTS_PROGRAMS_NETWORK_H_
