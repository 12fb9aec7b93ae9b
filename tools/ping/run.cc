#include "tools/ping/run.h"

#include <algorithm>
#include <optional>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "base/net/interfaces.h"
#include "base/net/loopback.h"
#include "base/net/wait.h"
#include "base/status.h"
#include "base/text/text.h"
#include "metaroce/channel.h"
#include "tools/ping/echo_port.h"
#include "tools/ping/ports.h"
#include "tools/ping/prober.h"
#include "tools/support/packet_size.h"

namespace metaroce::ping {
namespace {

// Each message is one of these words and a body.
constexpr std::string_view kSideWord = "ping1 side ";
constexpr std::string_view kFailureWord = "ping1 failure ";
constexpr std::string_view kTallyWord = "ping1 tally ";
constexpr std::string_view kResultWord = "ping1 verdict ";

constexpr size_t kMostTextBytes = 1000;
constexpr std::chrono::seconds kConnectLimit(10);
constexpr std::chrono::seconds kConnectLimitForEach(2);
// The plane under the TCP connection may have failed meanwhile, and the table is still of use.
constexpr std::chrono::seconds kTallyLimit(10);
constexpr Duration kChannelInterval = std::chrono::milliseconds(10);
// Well above the timeouts of a client on whose planes nothing gets through.
constexpr std::chrono::seconds kIdleLimit(120);

void SleepOn(const Provider& provider, Time until) {
  if (provider.fd() < 0) return std::this_thread::yield();
  WaitReadable(provider.fd(),
               std::min(std::min(until, provider.deadline()) - Now(), kChannelInterval));
}

std::vector<std::string> AddressesOf(const Provider& provider, const Side& side) {
  std::vector<std::string> addresses;
  addresses.reserve(side.ports.size());
  for (const Port& port : side.ports) {
    addresses.push_back(port.error.empty() ? provider.Describe(port.endpoint) : "");
  }
  return addresses;
}

bool IsOnLoopbackAlone(const Side& side) {
  return side.provider == "udp" && std::ranges::all_of(side.ports, [](const Port& port) {
           return IsLoopback(port.endpoint.host);
         });
}

// Probes to another host's loopback would reach our own.
absl::Status CheckLoopback(const Channel& channel, const Side& ours, const Side& theirs) {
  const bool we_are = IsOnLoopbackAlone(ours);
  const bool they_are = IsOnLoopbackAlone(theirs);
  if (!we_are && !they_are) return absl::OkStatus();
  const std::string peer = channel.peer();
  const auto hosts = SocketAddress::Resolve(SplitHostPort(peer).value_or(HostPort()).host, 0);
  if (we_are == they_are && (!hosts.ok() || FindInterface(hosts->front().host))) {
    return absl::OkStatus();
  }
  if (we_are) return absl::FailedPreconditionError(kOnLoopbackAlone);
  return absl::FailedPreconditionError(absl::StrCat(
      "the peer at ", peer, " is on loopback alone; name its planes, " METAROCE_NAME_THE_PLANES));
}

class PingEnd final : public bench::End {
 public:
  PingEnd(Config config, bool server, const Plan& plan, Outcome& outcome)
      : config_(std::move(config)), server_(server), plan_(plan), outcome_(outcome) {}

  absl::Status Open() override {
    METAROCE_ASSIGN_OR_RETURN(ports_, OpenPorts(config_));
    return absl::OkStatus();
  }

  absl::Status Run(Channel channel) override { return server_ ? Serve(channel) : Probe(channel); }

  const char* command() const override { return "ping"; }

  bool Admit(const std::string& message) override {
    // Of any release.
    if (message.starts_with("ping")) first_message_ = message;
    return first_message_.has_value();
  }

 private:
  absl::Status Probe(Channel& channel) {
    METAROCE_ASSIGN_OR_RETURN(const Side server, ExchangeSides(channel));
    Provider& provider = *ports_.provider;
    const TransportConfig settings = SettingsFor(config_, server);
    const Clock clock = {Now, [&](Time until) { SleepOn(provider, until); }};
    Survey& survey = outcome_.survey.emplace(Survey{.server = server,
                                                    .wiring = settings.wiring,
                                                    .udp_port = config_.udp_port,
                                                    .psp_bytes = PspBytes(config_)});
    survey.server_has_udp_port = std::ranges::all_of(server.ports, [&](const Port& port) {
      const auto instance = static_cast<uint8_t>(server.qp_number >> 16);
      return !port.error.empty() || provider.ListenerOf(port.endpoint, instance) == port.endpoint;
    });
    survey.planes = Measure(provider, ports_.side, server, settings, plan_, clock);
    UpdateLinks(provider, ports_.side);
    UpdateExplanations(provider, server, settings.wiring, ports_.side);
    survey.client = ports_.side;

    channel.Send(kTallyWord).IgnoreError();
    const absl::StatusOr<Side> tally = ReceiveSide(channel, kTallyLimit);
    survey.tallied = tally.ok() && tally->ports.size() == server.ports.size();
    if (survey.tallied) survey.server = *tally;

    outcome_.client_addresses = AddressesOf(provider, survey.client);
    outcome_.server_addresses = AddressesOf(provider, survey.server);
    outcome_.findings = Diagnose(survey, plan_);
    outcome_.distance = JudgeDistance(survey, config_);
    if (!tally.ok()) {
      return absl::UnavailableError(absl::StrCat(
          "lost the server, so the planes may not be to blame: ", tally.status().message()));
    }
    absl::Status result = StatusOf(outcome_.findings);
    Tell(channel, kResultWord, std::string(result.message()));
    return result;
  }

  absl::Status Serve(Channel& channel) {
    METAROCE_ASSIGN_OR_RETURN(const Side client, ExchangeSides(channel));
    Provider& provider = *ports_.provider;
    Responder responder(provider, ports_.side, client, SettingsFor(config_, client));
    for (Time last_probe = Now(); Now() < last_probe + kIdleLimit;) {
      const Time until = Now() + kChannelInterval;
      for (Time now = Now(); now < until; now = Now()) {
        if (responder.Step(now) > 0) {
          last_probe = now;
        } else {
          SleepOn(provider, until);
        }
      }
      const absl::StatusOr<std::string> message = channel.Receive(Duration::zero());
      if (absl::IsDeadlineExceeded(message.status())) continue;
      METAROCE_RETURN_IF_ERROR(message.status());
      if (*message != kTallyWord) return TakeResult(*message);
      UpdateLinks(provider, ports_.side);
      UpdateExplanations(provider, client, SettingsFor(config_, client).wiring, ports_.side);
      Tell(channel, kSideWord, Encode(ports_.side));
    }
    return absl::DeadlineExceededError(absl::StrCat(
        "the client at ", outcome_.peer, " has been silent for ", kIdleLimit.count(), " s"));
  }

  // A failure to send shows when the answer is awaited.
  static void Tell(Channel& channel, std::string_view word, const std::string& body) {
    channel.Send(std::string(word) + body).IgnoreError();
  }

  absl::StatusOr<Side> ExchangeSides(Channel& channel) {
    outcome_.peer = channel.peer();
    if (config_.planes.empty()) config_.planes = {channel.local_host()};
    if (absl::Status opened = ports_.provider ? absl::OkStatus() : Open(); !opened.ok()) {
      Tell(channel, kFailureWord, std::string(opened.message()));
      return opened;
    }
    Tell(channel, kSideWord, Encode(ports_.side));
    METAROCE_ASSIGN_OR_RETURN(Side peer, ReceiveSide(channel));
    if (peer.provider == ports_.side.provider) {
      METAROCE_RETURN_IF_ERROR(CheckLoopback(channel, ports_.side, peer));
      return peer;
    }
    return absl::FailedPreconditionError(absl::StrCat(outcome_.peer, " uses the provider '",
                                                      peer.provider, "', and this end '",
                                                      ports_.side.provider, "'"));
  }

  absl::StatusOr<Side> ReceiveSide(Channel& channel, Duration timeout = Channel::kDefaultTimeout) {
    if (first_message_) return ReadSide(*std::exchange(first_message_, std::nullopt));
    METAROCE_ASSIGN_OR_RETURN(const std::string message, channel.Receive(timeout));
    METAROCE_RETURN_IF_ERROR(bench::CheckCommandOfServer(channel, message));
    return ReadSide(message);
  }

  absl::StatusOr<Side> ReadSide(const std::string& message) const {
    if (message.starts_with(kFailureWord)) {
      return absl::AbortedError(
          absl::StrCat(outcome_.peer, " failed: ", BodyOf(message, kFailureWord)));
    }
    if (!message.starts_with(kSideWord)) return UnexpectedMessage();
    absl::StatusOr<Side> side = DecodeSide(message.substr(kSideWord.size()));
    if (side.ok()) return side;
    return absl::InvalidArgumentError(
        absl::StrCat("from ", outcome_.peer, ": ", side.status().message()));
  }

  absl::Status TakeResult(const std::string& message) const {
    if (!message.starts_with(kResultWord)) return UnexpectedMessage();
    const std::string text = BodyOf(message, kResultWord);
    return text.empty() ? absl::OkStatus() : absl::UnavailableError(text);
  }

  static std::string BodyOf(const std::string& message, std::string_view word) {
    return Printable(message.substr(word.size(), kMostTextBytes));
  }

  absl::Status UnexpectedMessage() const {
    return absl::FailedPreconditionError(absl::StrCat(
        outcome_.peer,
        " sent something unexpected; run the same version of metaroce ping at both ends"));
  }

  Config config_;
  bool server_;
  const Plan& plan_;
  Outcome& outcome_;
  OpenedPorts ports_;
  std::optional<std::string> first_message_;
};

// The plane that an address lies on may be the dead one.
absl::StatusOr<Channel> ConnectToAny(const std::vector<std::string>& hosts, uint16_t port,
                                     const Config& config) {
  const Duration limit = hosts.size() == 1 ? kConnectLimit : kConnectLimitForEach;
  const Time deadline = Now() + kConnectLimit;
  while (true) {
    std::vector<std::string> causes;
    bool may_change = false;
    for (const std::string& host : hosts) {
      absl::StatusOr<Channel> channel = Channel::Connect(host, port, config, limit);
      if (channel.ok() || absl::IsInvalidArgument(channel.status())) return channel;
      may_change = may_change || absl::IsDeadlineExceeded(channel.status());
      causes.emplace_back(channel.status().message());
    }
    if (may_change && Now() < deadline) continue;
    if (hosts.size() == 1) {
      causes.emplace_back("if that address is on a dead plane, give others too, between commas");
    }
    return absl::UnavailableError(absl::StrJoin(causes, "; "));
  }
}

}  // namespace

Outcome Run(const Options& options) {
  const bench::Ends& ends = options.ends;
  Outcome outcome;
  const auto make_end = [&](Config config, bool forked) {
    return std::make_unique<PingEnd>(std::move(config), forked || ends.server(), options.plan,
                                     outcome);
  };
  outcome.status = bench::RunEnds(ends, options.config, make_end, [&] {
    return ConnectToAny(SplitList(*ends.host), ends.port, options.config);
  });
  return outcome;
}

}  // namespace metaroce::ping
