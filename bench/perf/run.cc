#include "bench/perf/run.h"

#include <algorithm>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "bench/perf/encoding.h"
#include "lib/command/console.h"
#include "lib/config/key_file.h"
#include "metaroce/metaroce.h"

namespace metaroce::bench {
namespace {

constexpr Duration kConnectTimeout = std::chrono::seconds(10);

// One end of a run, from its first message to the peer to its last result.
class PerfEnd final : public End {
 public:
  PerfEnd(Config config, const Cpus& cpus, Observer& observer, Outcome& outcome)
      : config_(std::move(config)),
        cpus_(outcome.role == Role::kClient ? cpus.client : cpus.server),
        observer_(observer),
        outcome_(outcome) {}

  absl::Status Open() override {
    // First, so that the device's thread is pinned too.
    METAROCE_RETURN_IF_ERROR(PinTo(cpus_));
    // A server may not know yet how many its client wants, and only those in use cost anything.
    // DPDK is the exception, since it sets up all its queues at the start.
    if (config_.threads == 0 && config_.provider != "dpdk") config_.threads = kMaxShards;
    METAROCE_ASSIGN_OR_RETURN(Device device, Device::Open(config_));
    outcome_.planes = device.planes();
    device_ = std::move(device);
    return absl::OkStatus();
  }

  absl::Status Run(Channel channel) override {
    outcome_.peer = channel.peer();
    if (config_.planes.empty()) config_.planes = {channel.local_host()};
    Control control(std::move(channel), Opposite(outcome_.role), config_.transport.timeout);
    absl::Status status = Agree(control);
    if (status.ok() && !device_) status = Open();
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
    control.Leave();
    return absl::OkStatus();
  }

  const char* command() const override { return "perf"; }

  bool Admit(const std::string& message) override {
    if (message.starts_with(static_cast<char>(Message::kParameters))) asked_ = message.substr(1);
    return asked_.has_value();
  }

 private:
  absl::Status Agree(Control& control) {
    if (outcome_.role == Role::kClient) {
      control.Send(Message::kParameters, Encode(outcome_.parameters));
      return absl::OkStatus();
    }
    if (asked_) control.stream().CountReceived();
    METAROCE_ASSIGN_OR_RETURN(const std::string text,
                              asked_ ? *asked_ : control.Expect(Message::kParameters));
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
  std::optional<std::string> asked_;  // The client's parameters, if Admit() has had them.
};

absl::StatusOr<Channel> ConnectToServer(const Ends& ends, const Config& config) {
  const Duration timeout = config.transport.timeout;
  absl::StatusOr<Channel> channel =
      Channel::ConnectToListening(*ends.host, ends.port, config, kConnectTimeout);
  // A silent host may be in an outage. One that refuses has yet to start the server.
  if (absl::IsDeadlineExceeded(channel.status()) && timeout > kConnectTimeout) {
    cli::PrintNote(absl::StrCat("Still trying: ", channel.status().message()));
    channel = Channel::ConnectToListening(*ends.host, ends.port, config, timeout - kConnectTimeout);
  }
  if (!absl::IsNotFound(channel.status())) return channel;
  return Channel::Connect(*ends.host, ends.port, config, kConnectTimeout);
}

}  // namespace

Outcome RunPerf(const PerfOptions& options, Observer& observer) {
  Outcome outcome = {.parameters = options.parameters,
                     .role = options.ends.server() ? Role::kServer : Role::kClient,
                     .provider = options.config.provider,
                     .psp_key_ids = crypto::IdsOf(KeysOf(options.config).value_or(crypto::Keys()))};
  Observer silent;
  const auto make_end = [&](Config config, bool forked) {
    if (forked) outcome.role = Role::kServer;
    return std::make_unique<PerfEnd>(std::move(config), options.cpus, forked ? silent : observer,
                                     outcome);
  };
  outcome.status = RunEnds(options.ends, options.config, make_end,
                           [&] { return ConnectToServer(options.ends, options.config); });
  return outcome;
}

}  // namespace metaroce::bench
