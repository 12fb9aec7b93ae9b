#include "command.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

#include "metaroce/channel.h"

namespace metaroce::cli {
namespace {

using nlohmann::json;
using testing::HasSubstr;

// On a loaded machine, nothing may depend on speed.
std::string Patient(const std::string& arguments) {
  return "ping -c 20 -W 20 --min-share 0 " + arguments;
}

TEST(PingCommand, PassesGoodLoopbackPlanes) {
  const Output output = RunCommand(Patient("--local --planes 127.0.0.1,127.0.0.2 --json"));
  ASSERT_EQ(output.status, 0) << output.err;
  const json report = json::parse(output.out);
  EXPECT_EQ(report["pass"], true);
  ASSERT_EQ(report["planes"].size(), 2);
  EXPECT_EQ(report["planes"][1]["received"], 20);
  EXPECT_EQ(report["planes"][1]["mtu"], 8192);
  EXPECT_GT(report["distance_km"], 0);
}

TEST(PingCommand, CapturesBothEndsOfALocalRunAsPerfDoes) {
  for (const std::string& command :
       {Patient("--local"), std::string("perf send_lat --local -n 5")}) {
    const TemporaryDirectory directory;
    const Output output = RunCommand(
        command + " --set capture_limit_bytes=64K --set capture=" + directory.path() + "/a.pcap");
    ASSERT_EQ(output.status, 0) << output.err;
    constexpr size_t kFileHeaderBytes = 24;
    EXPECT_GT(std::filesystem::file_size(directory.path() + "/a.pcap"), kFileHeaderBytes);
    EXPECT_GT(std::filesystem::file_size(directory.path() + "/a.1.pcap"), kFileHeaderBytes);
  }
}

TEST(PingCommand, NamesADeadPlaneAtBothEnds) {
  Command server("ping -p 0 --bind 127.0.0.1 --faults loss=1");
  const Output client = RunCommand("ping -c 5 -W 10ms 127.0.0.1 -p " + server.AwaitPort());
  EXPECT_EQ(client.status, 1);
  EXPECT_THAT(client.out, HasSubstr("- plane 0 is dead: "));
  ExpectOneLineError(server.Finish(), "plane 0 is dead");
}

TEST(PingCommand, NoticesUnequalNumbersOfPlanes) {
  Command server("ping -p 0 --bind 127.0.0.1");
  const Output client = RunCommand(Patient("--planes 2 127.0.0.1 -p " + server.AwaitPort()));
  ExpectOneLineError(client, "unequal numbers of planes");
  EXPECT_THAT(client.out, HasSubstr("the client has 2 and the server 1"));
}

TEST(PingCommand, RefusesAPeerOfAnotherVersion) {
  Command server("ping -p 0 --bind 127.0.0.1");
  Channel channel = Channel::Connect("127.0.0.1", std::stoi(server.AwaitPort())).value();
  ASSERT_TRUE(channel.Send("ping0 side {}").ok());
  ExpectOneLineError(server.Finish(), "run the same version of metaroce ping");
}

TEST(PingCommand, SaysWhatIsWrongWithItsFlags) {
  ExpectOneLineError(RunCommand("ping --local 127.0.0.1"), "HOST or --local");
  ExpectOneLineError(RunCommand("ping --local --bind 127.0.0.1"), "--bind is for a server");
  ExpectOneLineError(RunCommand("ping --local -c 0"), "--count takes");
  ExpectOneLineError(RunCommand("ping --local -W 5m"), "--timeout takes");
  ExpectOneLineError(RunCommand("ping --local --max-loss 2"), "--max-loss takes");
  ExpectOneLineError(RunCommand("ping ,"), "HOST takes");
  ExpectOneLineError(RunCommand("ping --local --planes lo,nosuch0"), "nosuch0");
  ExpectOneLineError(RunCommand("ping --local --planes lo,127.0.0.1"), "name each plane once");
}

}  // namespace
}  // namespace metaroce::cli
