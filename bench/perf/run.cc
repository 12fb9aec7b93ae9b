#include "bench/perf/run.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "bench/perf/control.h"
#include "bench/perf/encoding.h"
#include "bench/perf/round.h"
#include "bench/support/memif.h"
#include "metaroce/metaroce.h"

namespace metaroce::bench {
namespace {

constexpr Duration kConnectTimeout = std::chrono::seconds(10);
constexpr Duration kExitTimeout = std::chrono::minutes(2);
constexpr Duration kExitTimeoutAfterFailure = std::chrono::seconds(1);
constexpr const char* kLoopback = "127.0.0.1";

// One end of a run, from its first message to the peer to its last result.
class End {
 public:
  End(const PerfOptions& options, Observer& observer, Outcome& outcome)
      : config_(options.config),
        cpus_(outcome.role == Role::kClient ? options.cpus.client : options.cpus.server),
        observer_(observer),
        outcome_(outcome) {}

  // Finds a wrong plane before anyone is kept waiting for a connection.
  absl::Status OpenEarly() {
    // The default plane is the address of the TCP connection, which a DPDK port cannot use.
    const bool by_default = config_.planes.empty() && config_.provider != "dpdk";
    return by_default ? absl::OkStatus() : OpenDevice();
  }

  absl::Status Run(Channel channel) {
    outcome_.peer = channel.peer();
    if (config_.planes.empty()) config_.planes = {channel.local_host()};
    Control control(std::move(channel), Opposite(outcome_.role), config_.transport.timeout);
    absl::Status status = Agree(control);
    if (status.ok() && !device_) status = OpenDevice();
    if (!status.ok() || !device_) {
      Result nothing;
      return control.Conclude(status, nothing);
    }
    Device& device = *device_;
    if (config_.progress == Progress::kManual) {
      control.WorkWhileWaiting([&device] {
        device.Progress();
        std::this_thread::yield();
      });
    }
    for (const uint64_t size : Sizes(outcome_.parameters)) {
      METAROCE_RETURN_IF_ERROR(RunRound(device, control, size, observer_, outcome_));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status OpenDevice() {
    // First, so that the device's thread is pinned too.
    METAROCE_RETURN_IF_ERROR(PinTo(cpus_));
    METAROCE_ASSIGN_OR_RETURN(Device device, Device::Open(config_));
    outcome_.planes = device.planes();
    device_ = std::move(device);
    return absl::OkStatus();
  }

  absl::Status Agree(Control& control) {
    if (outcome_.role == Role::kClient) {
      control.Send(Message::kParameters, Encode(outcome_.parameters));
      return absl::OkStatus();
    }
    METAROCE_ASSIGN_OR_RETURN(const std::string text, control.Expect(Message::kParameters));
    METAROCE_ASSIGN_OR_RETURN(const Parameters asked, DecodeParameters(text));
    if (asked.test != outcome_.parameters.test) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the client runs ", std::string(asked.test->name), " and the server ",
          std::string(outcome_.parameters.test->name), "; name the same test at both ends"));
    }
    outcome_.parameters = asked;
    return absl::OkStatus();
  }

  Config config_;
  std::vector<int> cpus_;
  Observer& observer_;
  Outcome& outcome_;
  std::optional<Device> device_;
};

absl::Status RunClient(const PerfOptions& options, Observer& observer, Outcome& outcome) {
  End end(options, observer, outcome);
  METAROCE_RETURN_IF_ERROR(end.OpenEarly());
  // A silent host may be in an outage. One that refuses has yet to start the server.
  absl::StatusOr<Channel> channel = Channel::ConnectToListening(
      options.host, options.port, std::max(options.config.transport.timeout, kConnectTimeout));
  if (absl::IsNotFound(channel.status())) {
    channel = Channel::Connect(options.host, options.port, kConnectTimeout);
  }
  METAROCE_RETURN_IF_ERROR(channel.status());
  return end.Run(*std::move(channel));
}

absl::StatusOr<Channel> AcceptOne(const PerfOptions& options, Observer& observer) {
  METAROCE_ASSIGN_OR_RETURN(Listener listener, Listener::Open(options.bind, options.port));
  observer.Listening(listener.port());
  return listener.Accept();
}

absl::Status RunServer(const PerfOptions& options, Observer& observer, Outcome& outcome) {
  End end(options, observer, outcome);
  METAROCE_RETURN_IF_ERROR(end.OpenEarly());
  METAROCE_ASSIGN_OR_RETURN(Channel channel, AcceptOne(options, observer));
  return end.Run(std::move(channel));
}

absl::StatusOr<std::pair<Channel, Channel>> ConnectToSelf() {
  METAROCE_ASSIGN_OR_RETURN(Listener listener, Listener::Open(kLoopback, 0));
  METAROCE_ASSIGN_OR_RETURN(Channel client, Channel::Connect(kLoopback, listener.port()));
  METAROCE_ASSIGN_OR_RETURN(Channel server, listener.Accept(kConnectTimeout));
  return std::pair(std::move(client), std::move(server));
}

// A process learns that the other has died only if it holds no copy of the other's socket.
void Close(Channel& channel) { const Channel closed = std::move(channel); }

// It prints nothing: its errors reach the client over the channel.
int ServeParent(PerfOptions options, Channel channel) {
  // With one seed, both ends would damage their nth packets alike.
  options.config.faults.seed = ~options.config.faults.seed;
  Observer silent;
  Outcome outcome = {.parameters = options.parameters, .role = Role::kServer};
  return End(options, silent, outcome).Run(std::move(channel)).ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}

absl::Status RunLocal(PerfOptions options, Observer& observer, Outcome& outcome) {
  PerfOptions servers_options = options;
  if (options.config.provider == "dpdk") {
    METAROCE_RETURN_IF_ERROR(JoinByMemif(options.config, servers_options.config));
  }
  METAROCE_ASSIGN_OR_RETURN(auto channels, ConnectToSelf());
  const auto serve = [&] {
    Close(channels.first);
    return ServeParent(servers_options, std::move(channels.second));
  };
  METAROCE_ASSIGN_OR_RETURN(ChildProcess server, ChildProcess::Start(serve));
  Close(channels.second);

  absl::Status status = End(options, observer, outcome).Run(std::move(channels.first));
  if (status.ok()) return server.Join(kExitTimeout);
  const absl::Status exit = server.Join(kExitTimeoutAfterFailure);
  if (!absl::IsAborted(exit)) return status;
  return {status.code(), absl::StrCat(status.message(), " (", exit.message(), ")")};
}

}  // namespace

Outcome RunPerf(const PerfOptions& options, Observer& observer) {
  Outcome outcome = {.parameters = options.parameters, .provider = options.config.provider};
  if (options.local) {
    outcome.status = RunLocal(options, observer, outcome);
  } else if (!options.host.empty()) {
    outcome.status = RunClient(options, observer, outcome);
  } else {
    outcome.role = Role::kServer;
    outcome.status = RunServer(options, observer, outcome);
  }
  return outcome;
}

}  // namespace metaroce::bench
