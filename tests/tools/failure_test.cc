#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "bench/perf/control.h"
#include "bench/perf/encoding.h"
#include "bench/perf/run.h"
#include "bench/perf/streams.h"
#include "command.h"

namespace metaroce::cli {
namespace {

using ::testing::HasSubstr;
using Json = nlohmann::json;

constexpr const char* kTests[] = {"write_bw", "write_lat", "send_bw",   "send_lat",
                                  "read_bw",  "read_lat",  "atomic_bw", "atomic_lat"};
// Printed once the QPs are connected.
constexpr const char* kColumnHeads = "#bytes";

// The one child of `parent`, or 0.
pid_t ChildOf(pid_t parent) {
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    pid_t pid = 0;
    pid_t its_parent = 0;
    std::string name;
    std::string state;
    std::ifstream(entry.path() / "stat") >> pid >> name >> state >> its_parent;
    if (its_parent == parent) return pid;
  }
  return 0;
}

TEST(FailureTest, TotalLossFailsRequestsAndNamesThePeer) {
  for (const char* test : kTests) {
    const Output output = RunCommand(absl::StrCat(
        "perf ", test, " --local -n 5 --faults loss=1 --set timeout=300ms --verify --json"));
    ExpectOneLineError(output, "127.0.0.1:");
    const Json json = Json::parse(output.out);
    EXPECT_GT(json.at("failed"), 0);
    EXPECT_EQ(json.at("goodput_gbps"), 0);
    EXPECT_EQ(json.at("verified"), false);
    EXPECT_THAT(output.err, HasSubstr(json.at("error").get<std::string>()));
  }
}

TEST(FailureTest, AFailureWithSeveralThreadsIsReportedOnce) {
  ExpectOneLineError(
      RunCommand("perf send_bw --local --threads 3 -n 5 --faults loss=1 --set timeout=300ms"),
      "127.0.0.1:");
}

TEST(FailureTest, AWaitingServerHearsWhyItsClientFailed) {
  Command server("perf write_lat --bind 127.0.0.1 -p 0");
  const Output client = RunCommand(
      "perf write_lat 127.0.0.1 --faults loss=1 --set timeout=300ms -p " + server.AwaitPort());
  ExpectOneLineError(client, "127.0.0.1:");
  ExpectOneLineError(server.Finish(), "the client at 127.0.0.1:");
}

TEST(FailureTest, AKilledPeerEndsTheOtherSide) {
  for (const char* test : kTests) {
    for (const bool kill_server : {false, true}) {
      SCOPED_TRACE(absl::StrCat(test, kill_server ? " without its server" : " without its client"));
      Command server(absl::StrCat("perf ", test, " --bind 127.0.0.1 -p 0"));
      Command client(absl::StrCat("perf ", test, " 127.0.0.1 -D 280 -p ", server.AwaitPort()));
      client.AwaitLine(kColumnHeads);
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      kill((kill_server ? server : client).pid(), SIGKILL);
      ExpectOneLineError((kill_server ? client : server).Finish(), "127.0.0.1:");
    }
  }
}

TEST(FailureTest, ALocalRunNamesItsKilledServer) {
  Command run("perf send_bw --local -D 280");
  run.AwaitLine(kColumnHeads);
  const pid_t server = ChildOf(run.pid());
  ASSERT_GT(server, 0);
  kill(server, SIGKILL);
  ExpectOneLineError(run.Finish(), absl::StrCat("process ", server, " was killed by signal 9"));
}

TEST(FailureTest, ALocalServerDiesWithItsParent) {
  // The orphan becomes our child, so that we can wait for it.
  ASSERT_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
  Command run("perf write_bw --local -D 280");
  run.AwaitLine(kColumnHeads);
  const pid_t server = ChildOf(run.pid());
  ASSERT_GT(server, 0);
  // Stopped, it cannot leave merely because its channel closes.
  kill(server, SIGSTOP);
  kill(run.pid(), SIGKILL);
  run.Finish();
  EXPECT_EQ(waitpid(server, nullptr, 0), server);
}

TEST(FailureTest, DifferentTestsAreAnErrorAtBothEnds) {
  Command server("perf send_bw --bind 127.0.0.1 -p 0");
  const std::string cause = "the client runs write_bw and the server send_bw";
  ExpectOneLineError(RunCommand("perf write_bw 127.0.0.1 -p " + server.AwaitPort()), cause);
  ExpectOneLineError(server.Finish(), cause);
}

// A client that the test works by hand, connected to a real server.
struct HandClient {
  HandClient(Command& server, const bench::Parameters& parameters, bench::Role role)
      : control(Channel::Connect("127.0.0.1", std::stoi(server.AwaitPort())).value(),
                bench::Role::kServer),
        streams(device,
                {.parameters = parameters,
                 .plan = bench::MakePlan(parameters, bench::Sizes(parameters).front())},
                role) {
    control.Send(bench::Message::kParameters, bench::Encode(parameters));
    EXPECT_TRUE(streams.Open(control).ok());
    EXPECT_TRUE(control.Barrier(bench::Message::kReady).ok());
  }

  Completion Transfer() {
    EXPECT_TRUE(streams.Post(0, /*count=*/1).ok());
    return streams.cq().Wait(std::chrono::seconds(60)).value();
  }

  Device device = Device::Open().value();
  bench::Control control;
  bench::Streams streams;
};

TEST(FailureTest, AWrongByteIsNamed) {
  Command server("perf write_lat --bind 127.0.0.1 -p 0");
  // This client fills its message with the pattern that belongs to the other direction.
  HandClient client(server,
                    {.test = bench::FindTest("write_lat").value(), .size = 100, .verify = true},
                    bench::Role::kServer);
  ASSERT_TRUE(client.streams.Post(0, /*count=*/1).ok());

  const std::string cause = "message 0 on QP 0 is wrong: byte 0 of 100 is 0x5e, not 0x2f";
  EXPECT_THAT(client.control.Expect(bench::Message::kDone).status().ToString(), HasSubstr(cause));
  ExpectOneLineError(server.Finish(), cause);
}

TEST(FailureTest, AReadOrAnAtomicThatBringsTheLastOnesResultIsNamed) {
  for (const auto& [test, how] :
       {std::pair("read_lat", "byte 0 of 2 is"), std::pair("atomic_lat", "it returned")}) {
    Command server(absl::StrCat("perf ", test, " --bind 127.0.0.1 -p 0"));
    HandClient client(server, {.test = bench::FindTest(test).value(), .verify = true},
                      bench::Role::kClient);
    const Completion first = client.Transfer();
    EXPECT_TRUE(client.streams.Complete(first).ok());
    EXPECT_THAT(client.streams.Complete(first).ToString(),
                HasSubstr(absl::StrCat("message 1 on QP 0 is wrong: ", how)));
  }
}

TEST(FailureTest, ACounterThatDisagreesWithTheAtomicsSentIsNamed) {
  Command server("perf atomic_lat --bind 127.0.0.1 -p 0");
  HandClient client(server, {.test = bench::FindTest("atomic_lat").value(), .verify = true},
                    bench::Role::kClient);
  for (int i = 0; i < 2; ++i) ASSERT_TRUE(client.Transfer().ok());
  client.control.AnnounceSent(0, 1);
  ASSERT_TRUE(client.control.Barrier(bench::Message::kDone).ok());
  ExpectOneLineError(server.Finish(), "the counters rose by 2 in all, after 1 atomics");
}

TEST(FailureTest, ALostPeerIsNamedOnce) {
  Command server("perf write_bw --bind 127.0.0.1 -p 0");
  const std::string hello =
      "P" + Encode(bench::Parameters{.test = bench::FindTest("write_bw").value()});
  ASSERT_TRUE(
      Channel::Connect("127.0.0.1", std::stoi(server.AwaitPort())).value().Send(hello).ok());
  EXPECT_THAT(server.Finish().err,
              testing::ContainsRegex("lost the client at 127.0.0.1:[0-9]+: it closed the channel"));
}

TEST(FailureTest, AHealthCheckOrASilentClientDoesNotEndAServer) {
  for (const std::string command : {"perf write_bw -n 5", "ping -c 5 -W 20 --min-share 0"}) {
    Command server(command + " --bind 127.0.0.1 -p 0");
    const std::string port = server.AwaitPort();
    ASSERT_TRUE(Channel::Connect("127.0.0.1", std::stoi(port)).ok());
    const Channel silent = Channel::Connect("127.0.0.1", std::stoi(port)).value();
    EXPECT_EQ(RunCommand(absl::StrCat(command, " 127.0.0.1 -p ", port)).status, 0);
    EXPECT_EQ(server.Finish().status, 0);
  }
}

TEST(FailureTest, AClientOfAnotherCommandIsToldSoAndDoesNotEndAServer) {
  const std::string perf = "perf write_bw -n 5";
  const std::string ping = "ping -c 5 -W 20 --min-share 0";
  for (const auto& [command, other] : {std::pair(perf, ping), std::pair(ping, perf)}) {
    Command server(command + " --bind 127.0.0.1 -p 0");
    const std::string port = server.AwaitPort();
    ExpectOneLineError(RunCommand(absl::StrCat(other, " 127.0.0.1 -p ", port)),
                       "runs another command, metaroce " + command.substr(0, 4));
    EXPECT_EQ(RunCommand(absl::StrCat(command, " 127.0.0.1 -p ", port)).status, 0);
    const Output output = server.Finish();
    EXPECT_EQ(output.status, 0);
    EXPECT_THAT(output.err, HasSubstr("runs another command"));
  }
}

TEST(FailureTest, AClientOfPerfIsToldOfAServerOfValidate) {
  Command root("validate --rank 0 --ranks 2 --bind 127.0.0.1 --port 0");
  const std::string port = root.AwaitLine("Waiting for the other ranks on port ");
  ExpectOneLineError(RunCommand("perf write_bw 127.0.0.1 -p " + port),
                     "runs another command, metaroce validate");
}

// Passes the messages of a run on, and falls silent at the first from the client of this kind.
void RelayUntil(bench::Message last, Channel& client, Channel& server) {
  for (;;) {
    if (const auto message = server.Receive(Duration::zero()); message.ok()) {
      ASSERT_TRUE(client.Send(*message).ok());
    }
    const auto message = client.Receive(std::chrono::milliseconds(1));
    if (absl::IsDeadlineExceeded(message.status())) continue;
    if (static_cast<bench::Message>(message.value().front()) == last) return;
    ASSERT_TRUE(server.Send(*message).ok());
  }
}

TEST(FailureTest, ARunGivesItsResultAfterItsTcpConnectionFallsSilent) {
  struct Run {
    Run(const std::string& test, const std::string& flags)
        : server(absl::StrCat("perf ", test, " --json --bind 127.0.0.1 -p 0")),
          client(absl::StrCat("perf ", test, " --json 127.0.0.1 -p ", relay.port(), " ", flags)) {}

    Listener relay = Listener::Open("127.0.0.1", 0).value();
    Command server;
    Command client;
    Channel to_client = relay.Accept().value();
    Channel to_server = Channel::Connect("127.0.0.1", std::stoi(server.AwaitPort())).value();
  };
  // Together, so that they share the wait for the silence.
  Run sweep("send_lat", "-a -n 1");
  RelayUntil(bench::Message::kSent, sweep.to_client, sweep.to_server);
  Run last_message("write_bw", "-n 5 -b --verify");
  RelayUntil(bench::Message::kTally, last_message.to_client, last_message.to_server);
  for (Command* end : {&sweep.client, &sweep.server, &last_message.client, &last_message.server}) {
    const Output output = end->Finish();
    EXPECT_EQ(output.status, 0) << output.err;
  }
}

TEST(UsageTest, EachMistakeGivesOneLineThatSaysWhatWouldBeRight) {
  const std::pair<const char*, const char*> mistakes[] = {
      {"", "demo, run, validate, perf, sim, limit"},
      {"pref", "demo, run, validate, perf, sim, limit"},
      {"demo --fast", "unknown flag \"--fast\""},
      {"limit", "bw or lat"},
      {"limit bw --working-set 1", "from 4096"},
      {"perf", "write_bw, write_lat"},
      {"perf write --local", "write_bw, write_lat"},
      {"perf write_bw --local --sise 8", "takes -h TEST HOST -s"},
      {"perf write_bw --local -s", "--size"},
      {"perf write_bw --local -s 0", "from 1 to 1G"},
      {"perf write_bw --local -s lots", "such as 4096"},
      {"perf write_bw --local -n -1", "whole number from 1"},
      {"perf write_bw --local -q 0", "from 1 to 8192"},
      {"perf write_bw --local -t 99999", "from 1 to 32768"},
      {"perf write_bw --local -D 5m", "10 (seconds)"},
      {"perf write_bw --local -D 1 -n 1", "not both"},
      {"perf write_bw --local -a -s 1", "not both"},
      {"perf write_bw --local -m 1000", "power of two"},
      {"perf write_bw 127.0.0.1 -p 0", "from 1 to 65535"},
      {"perf write_bw --local -p 65536", "to 65535"},
      {"perf write_bw --local -s 1G -q 2 --verify", "within 1 GiB"},
      {"perf write_bw --local --cpus 0", "such as 0,1"},
      {"perf write_bw --local --cpus 99999,0", "choose from"},
      {"perf write_bw --local --set mtu", "NAME=VALUE"},
      {"perf write_bw --local --set mut=256", "mtu"},
      {"perf write_bw --local --faults loss=2", "0 to 1"},
      {"perf write_bw --local --provider pigeon", "udp"},
      {"perf write_bw --local --planes nosuch0", "127.0.0.1"},
      {"perf write_bw --local --config /nonexistent.toml", "/nonexistent.toml"},
      {"perf write_bw --bind 127.0.0.1 -p 0 --planes nosuch0", "127.0.0.1"},
      {"perf write_bw 127.0.0.1 --local", "not both"},
      {"perf write_bw 127.0.0.1:18515", "without the port"},
      {"perf write_lat --local -b", "bandwidth tests"},
      {"perf atomic_bw --local -s 16", "always 8 bytes"},
      {"perf atomic_lat --local -a", "always 8 bytes"},
      {"perf atomic_bw --local -A SWAP", "FETCH_AND_ADD or CMP_AND_SWAP"},
      {"perf read_bw --local -A CMP_AND_SWAP", "atomic_bw and atomic_lat"},
      {"perf read_bw --local -o 0", "from 1 to"},
      {"perf write_bw --local -o 4", "read and atomic tests"},
  };
  for (const auto& [arguments, advice] : mistakes) {
    SCOPED_TRACE(arguments);
    const Output output = RunCommand(arguments);
    ExpectOneLineError(output, advice);
    EXPECT_EQ(output.out, "");
  }
}

TEST(UsageTest, PrintsItsVersionAndHelp) {
  const std::pair<const char*, const char*> questions[] = {{"--version", "metaroce "},
                                                           {"--help", "demo"},
                                                           {"perf --help", "--tx-depth"},
                                                           {"perf --help", "32768."},
                                                           {"ping --help", "18517."}};
  for (const auto& [arguments, answer] : questions) {
    const Output output = RunCommand(arguments);
    EXPECT_EQ(output.status, 0);
    EXPECT_THAT(output.out, HasSubstr(answer));
  }
}

}  // namespace
}  // namespace metaroce::cli
