#include "bench/support/ends.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "bench/support/process.h"
#include "lib/command/console.h"

namespace metaroce::bench {
namespace {

constexpr Duration kExitTimeout = std::chrono::minutes(2);
constexpr Duration kExitTimeoutAfterFailure = std::chrono::seconds(1);
constexpr const char* kLoopback = "127.0.0.1";
constexpr const char* kServerOf = "metaroce serves ";
constexpr uint32_t kMemifHeaderRoom = 256;
constexpr int kMemifRingLog2 = 8;

// The socket is an abstract one, and so leaves no file. Its name is public, and the secret is not.
void AddMemifs(Config& config, size_t count, bool server, uint64_t name, uint64_t secret) {
  // In MiB. Most of it is the buffers that a shard may hold back.
  const uint32_t each_shard = 4 + config.transport.mtu / 600;
  std::string arguments = absl::StrFormat(
      "--no-huge --no-pci -m %d", 48 + (12 + each_shard * std::max(config.threads, 1U)) * count);
  config.planes.clear();
  for (size_t i = 0; i < count; ++i) {
    absl::StrAppendFormat(
        &arguments, " --vdev=net_memif%d,role=%s,socket=metaroce-%x-%d,secret=%x,bsize=%d,rsize=%d",
        i, server ? "server" : "client", name, i, secret, config.transport.mtu + kMemifHeaderRoom,
        kMemifRingLog2);
    // From the range set aside for benchmarks (RFC 2544).
    config.planes.push_back(absl::StrFormat("net_memif%d=198.18.%d.%d/24", i, i, server ? 2 : 1));
  }
  config.dpdk_args = absl::StrFormat("%s %s", arguments, config.dpdk_args);
}

// A local run on DPDK gets a shared-memory link for each plane, which needs no NIC, no huge page
// and no privilege.
absl::Status JoinByMemif(Config& client, Config& server) {
  size_t count = 1;
  if (!client.planes.empty() &&
      (client.planes.size() > 1 || !absl::SimpleAtoi(client.planes[0], &count) || count < 1 ||
       count > kMaxPlanes)) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "two processes cannot share a DPDK port; with --local, give --planes a count of memif "
        "links from 1 to %d",
        kMaxPlanes));
  }
  std::array<uint64_t, 2> random = {};
  if (getentropy(random.data(), sizeof(random)) != 0) {
    return absl::ErrnoToStatus(errno, "cannot get random numbers");
  }
  AddMemifs(client, count, /*server=*/false, random[0], random[1]);
  AddMemifs(server, count, /*server=*/true, random[0], random[1]);
  return absl::OkStatus();
}

absl::StatusOr<std::pair<Channel, Channel>> ConnectToSelf(const Config& config) {
  METAROCE_ASSIGN_OR_RETURN(Listener listener, Listener::Open(kLoopback, 0, config));
  METAROCE_ASSIGN_OR_RETURN(Channel client, Channel::Connect(kLoopback, listener.port(), config));
  METAROCE_ASSIGN_OR_RETURN(Channel server, listener.Accept(Channel::kDefaultTimeout));
  return std::pair(std::move(client), std::move(server));
}

// A process learns that the other has died only if it holds no copy of the other's socket.
void Close(Channel& channel) { const Channel closed = std::move(channel); }

absl::Status RunLocal(Config config, const EndFactory& make_end) {
  Config servers_config = config;
  // With one seed, both ends would damage their nth packets alike.
  servers_config.faults.seed = ~config.faults.seed;
  if (config.provider == "dpdk") METAROCE_RETURN_IF_ERROR(JoinByMemif(config, servers_config));
  METAROCE_ASSIGN_OR_RETURN(auto channels, ConnectToSelf(config));
  const auto serve = [&] {
    Close(channels.first);
    const absl::Status status = make_end(servers_config, true)->Run(std::move(channels.second));
    return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
  };
  METAROCE_ASSIGN_OR_RETURN(ChildProcess server, ChildProcess::Start(serve));
  Close(channels.second);

  absl::Status status = make_end(config, false)->Run(std::move(channels.first));
  if (status.ok()) return server.Join(kExitTimeout);
  const absl::Status exit = server.Join(kExitTimeoutAfterFailure);
  if (!absl::IsAborted(exit)) return status;
  return {status.code(), absl::StrCat(status.message(), " (", exit.message(), ")")};
}

absl::StatusOr<Channel> AcceptOne(const Ends& ends, const Config& config, End& end) {
  METAROCE_ASSIGN_OR_RETURN(Listener listener,
                            Listener::Open(ends.bind.value_or("::"), ends.port, config));
  const std::string line = absl::StrCat("Waiting for a client on port ", listener.port());
  if (!ends.json) {
    cli::Print(line + "\n");
  } else {
    // A script needs to learn a port that the system picked.
    (ends.port == 0 ? cli::PrintNote : cli::ShowProgress)(line);
  }
  while (true) {
    METAROCE_ASSIGN_OR_RETURN(Channel client, listener.AcceptSender());
    const absl::StatusOr<std::string> first = client.Receive(Duration::zero());
    if (first.ok() && end.Admit(*first)) return client;
    client.Send(absl::StrCat(kServerOf, end.command()), Duration::zero()).IgnoreError();
    cli::PrintNote(absl::StrCat(
        "metaroce: warning: ",
        first.ok() ? absl::StrCat("the client at ", client.peer(), " runs another command than ",
                                  end.command(), "; check its --port")
                   : std::string(first.status().message())));
  }
}

}  // namespace

cli::FlagGroup Ends::Group(const std::vector<cli::Flag>& more) {
  std::vector<cli::Flag> flags = {
      cli::SwitchFlag("--local", local,
                      "Start both ends here, as two processes with different fault seeds."),
      cli::ValueFlag("-p,--port", "PORT", kinds::Count{0, UINT16_MAX}, port,
                     "The server's TCP port. With 0 it picks a free one, and prints it."),
      cli::TextFlag("--bind", "ADDRESS", bind,
                    "Where the server listens; by default every address. Without psp_key_file, it "
                    "serves anyone."),
      cli::SwitchFlag("--json", json, "Print one JSON object instead of the table.")};
  flags.insert(flags.end(), more.begin(), more.end());
  return {"Each end", flags};
}

absl::Status Ends::Check() const {
  if (host && local) return absl::InvalidArgumentError("give HOST or --local, not both");
  if (host && port == 0)
    return cli::Takes("--port", "a whole number from 1 to 65535 at a client", "0");
  return cli::Require(!bind || server(),
                      "--bind is for a server, which has no HOST and no --local");
}

absl::Status CheckCommandOfServer(const Channel& channel, const std::string& message) {
  // Rank 0 of validate answers with its greeting, after the length of that.
  const bool validate = message.starts_with("19:metaroce validate ");
  for (const std::string command : {"perf", "ping", "validate"}) {
    if (validate ? command == "validate" : message == kServerOf + command) {
      return absl::FailedPreconditionError(absl::StrCat("the server at ", channel.peer(),
                                                        " runs another command, metaroce ", command,
                                                        "; check --port"));
    }
  }
  return absl::OkStatus();
}

absl::Status RunEnds(const Ends& ends, const Config& config, const EndFactory& make_end,
                     const std::function<absl::StatusOr<Channel>()>& connect) {
  if (ends.local) return RunLocal(config, make_end);
  const std::unique_ptr<End> end = make_end(config, false);
  // A wrong plane should be found before anyone waits for a connection. But the default plane is
  // the address of that connection, except on DPDK, which cannot use the kernel's addresses.
  if (!config.planes.empty() || config.provider == "dpdk") METAROCE_RETURN_IF_ERROR(end->Open());
  METAROCE_ASSIGN_OR_RETURN(Channel channel, ends.host ? connect() : AcceptOne(ends, config, *end));
  return end->Run(std::move(channel));
}

}  // namespace metaroce::bench
