// How the client and the server of perf or ping meet over TCP, on two hosts or on one.

#ifndef METAROCE_BENCH_SUPPORT_ENDS_H_
#define METAROCE_BENCH_SUPPORT_ENDS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/command/subcommand.h"
#include "metaroce/channel.h"
#include "metaroce/config.h"

namespace metaroce::bench {

struct Ends {
  // --local, --port, --bind and --json, and then `more`.
  cli::FlagGroup Group(const std::vector<cli::Flag>& more = {});
  absl::Status Check() const;
  bool server() const { return !local && !host; }

  uint16_t port = 0;
  std::optional<std::string> host = {};  // The server's, at a client.
  std::optional<std::string> bind = {};
  // Forks a server and is its client. The caller must have no other thread.
  bool local = false;
  bool json = false;  // If so, standard output is kept for it.
};

// One end of a run.
class End {
 public:
  virtual ~End() = default;

  // Opens the planes. If it was not called, Run() does that, and tells the peer of a failure.
  virtual absl::Status Open() = 0;
  virtual absl::Status Run(Channel channel) = 0;

  // "perf" or "ping".
  virtual const char* command() const = 0;
  // Offers a server the first message of a client, before Run(). If that is of its own command, it
  // keeps the message for Run() and returns true.
  virtual bool Admit(const std::string& message) = 0;
};

// Fails if `message` is what a server answers to a client of another command.
absl::Status CheckCommandOfServer(const Channel& channel, const std::string& message);

// `forked` is true for the server of a local run. That one must print nothing: its errors reach the
// client over the channel.
using EndFactory = std::function<std::unique_ptr<End>(Config config, bool forked)>;

// Runs this process's end. A client reaches its server with `connect`.
absl::Status RunEnds(const Ends& ends, const Config& config, const EndFactory& make_end,
                     const std::function<absl::StatusOr<Channel>()>& connect);

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_SUPPORT_ENDS_H_
