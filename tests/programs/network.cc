#include "network.h"

#include <gtest/gtest.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tests/support/key_file.h"

namespace metaroce::cli {
namespace {

constexpr const char* kClientHost = "h1";
constexpr const char* kServerHost = "h2";

bool WriteFile(const char* path, const std::string& text) {
  return static_cast<bool>(std::ofstream(path) << text << std::flush);
}

// Without privilege, a network namespace needs a user namespace to belong to.
bool EnterUserNamespace() {
  const std::string user = absl::StrCat("0 ", geteuid(), " 1");
  const std::string group = absl::StrCat("0 ", getegid(), " 1");
  return unshare(CLONE_NEWUSER) == 0 && WriteFile("/proc/self/setgroups", "deny") &&
         WriteFile("/proc/self/uid_map", user) && WriteFile("/proc/self/gid_map", group);
}

// Whether anything in the namespace of `process` listens on TCP, as librdmacm's ports do too, or
// has a wildcard of RDMA_PS_UDP, which alone binds UDP on 127.0.1.1.
bool Listens(pid_t process) {
  constexpr const char* kListening = ":0000 0A ";
  for (const auto& [table, mark] :
       {std::pair("tcp", kListening), {"tcp6", kListening}, {"udp", " 0101007F:"}}) {
    std::ifstream file(absl::StrCat("/proc/", process, "/net/", table));
    for (std::string line; std::getline(file, line);) {
      if (absl::StrContains(line, mark)) return true;
    }
  }
  return false;
}

}  // namespace

bool EnterPrivateNetwork() {
  if (unshare(CLONE_NEWNET) != 0 && !(EnterUserNamespace() && unshare(CLONE_NEWNET) == 0)) {
    return false;
  }
  const UniqueFd any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq loopback = {.ifr_ifrn = {"lo"}, .ifr_ifru = {.ifru_flags = IFF_UP}};
  return ioctl(any.get(), SIOCSIFFLAGS, &loopback) == 0;
}

std::string Fabric(const std::string& arguments) {
  const Output output = RunCommand(arguments, {.program = METAROCE_FABRIC_SCRIPT});
  EXPECT_EQ(output.status, 0) << output.err;
  return output.out;
}

void End::ReadReport(const std::string& path) {
  std::ifstream report(path);
  for (std::string line; std::getline(report, line);) {
    const nlohmann::json json = nlohmann::json::parse(line);
    if (json.at("event") != "close") continue;
    for (const auto& [name, value] : json.at("counters").items()) {
      counters[name] += value.get<uint64_t>();
    }
    for (size_t plane = 0; plane < kPlanes; ++plane) {
      bytes_by_plane[plane] += json.at("planes").at(plane).at("bytes_received").get<uint64_t>();
    }
  }
  EXPECT_FALSE(counters.empty()) << "no device reported";
}

uint64_t End::bytes() const {
  return std::accumulate(bytes_by_plane.begin(), bytes_by_plane.end(), uint64_t{0});
}

std::vector<std::string> End::Diagnostics() const {
  std::vector<std::string> lines = absl::StrSplit(output.err, '\n');
  std::erase_if(lines, [](const auto& line) { return !absl::StrContains(line, "metaroce: "); });
  return lines;
}

Pair::Pair(Network network, const std::string& server, const std::string& client)
    : network_(network), server_(Start(kServerHost, server)) {
  Eventually([&] { return !server_->running() || Listens(server_->pid()); });
  client_ = Start(kClientHost, client);
}

std::unique_ptr<Command> Pair::Start(const std::string& host, const std::string& program) const {
  const bool fabric = network_ == Network::kFabric;
  // A busy machine must not pass for a dead peer, or for one that cannot tell its planes.
  std::string arguments = "run --set timeout=1min --set hrnr_timeout=1min ";
  absl::StrAppend(&arguments, "--set discovery_timeout=1min --planes ",
                  fabric ? "e0,e1,e2,e3" : absl::StrCat(kPlanes));
  if (network_ == Network::kKeyed) {
    static const test::KeyFile kKey;
    absl::StrAppend(&arguments, " --set psp_key_file=", kKey.path());
  }
  if (network_ == Network::kLossy || network_ == Network::kKeyed) {
    absl::StrAppend(&arguments, " --faults loss=0.01,seed=", host == kClientHost ? 1 : 2);
  }
  absl::StrAppend(&arguments, " -- ",
                  absl::StrReplaceAll(program, {{"HOST", fabric ? "10.0.2.2" : "127.0.0.1"}}));

  std::vector<std::string> words = Words(arguments);
  words.insert(words.begin() + 1, {"--report", ReportOf(host)});
  if (!fabric) return std::make_unique<Command>(words);
  words.insert(words.begin(), {"on", host, METAROCE_COMMAND});
  return std::make_unique<Command>(words, Launch{.program = METAROCE_FABRIC_SCRIPT});
}

Ends Pair::Finish() {
  Ends ends = {.client = Finish(kClientHost, *client_)};
  if (ends.client.output.status != 0) kill(server_->pid(), SIGTERM);
  ends.server = Finish(kServerHost, *server_);
  return ends;
}

End Pair::Finish(const std::string& host, Command& command) const {
  End end = {.output = command.Finish()};
  SCOPED_TRACE(absl::StrCat(host == kClientHost ? "The client" : "The server", " printed:\n",
                            end.output.out, end.output.err));
  EXPECT_EQ(end.output.status, 0);

  end.ReadReport(ReportOf(host));
  return end;
}

}  // namespace metaroce::cli
