#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <cstdio>
#include <fstream>
#include <list>
#include <nlohmann/json.hpp>
#include <string>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "command.h"

namespace metaroce::cli {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using Json = nlohmann::json;

constexpr const char* kHarsh = "METAROCE_FAULTS=loss=0.1,reorder=0.1,duplicate=0.05,corrupt=0.02";

// The report of a run that must have succeeded.
Json Report(const Output& output) {
  EXPECT_EQ(output.status, 0) << output.err;
  Json json = Json::parse(output.out);
  EXPECT_EQ(json.at("failed"), 0);
  EXPECT_EQ(json.at("verified"), json.at("verify"));
  EXPECT_GT(json.at("goodput_gbps"), 0);
  return json;
}

Json Local(const std::string& arguments, const Launch& launch = {}) {
  SCOPED_TRACE(arguments);
  const Output output = RunCommand(absl::StrCat("perf ", arguments, " --local --json"), launch);
  EXPECT_EQ(output.err, "");
  return Report(output);
}

class EachTest : public testing::TestWithParam<std::string> {
 protected:
  static bool latency() { return GetParam().ends_with("_lat"); }
  // A ping-pong's replies count as messages too.
  static int ways() { return latency() && !GetParam().starts_with("read") ? 2 : 1; }
  static Json Perf(const std::string& flags, const Launch& launch = {}) {
    return Local(absl::StrCat(GetParam(), " ", flags), launch);
  }
};

INSTANTIATE_TEST_SUITE_P(Perf, EachTest,
                         testing::Values("write_bw", "write_lat", "send_bw", "send_lat", "read_bw",
                                         "read_lat"),
                         [](const auto& test) { return test.param; });

TEST_P(EachTest, ReportsTheKeysThatScriptsRelyOn) {
  const Json json = Perf("-n 150");
  EXPECT_EQ(json.at("test"), GetParam());
  EXPECT_EQ(json.at("messages"), 150 * ways());
  EXPECT_GT(json.at("messages_per_s"), 0);
  EXPECT_GT(json.at("longest_stall_ms"), 0);
  EXPECT_EQ(json.at("latency_us_p50").is_number(), latency());
  EXPECT_EQ(json.at("latency_us_p99").is_number(), latency());
  EXPECT_EQ(json.at("verified"), false);
  EXPECT_GE(json.at("counters").at("data_packets_sent"), 150);
  EXPECT_GE(json.at("peer_counters").at("data_packets_received"), 150);
  EXPECT_FALSE(json.contains("error"));
}

TEST_P(EachTest, VerifiesMoreMessagesThanItHasSlots) {
  const Json json = Perf("-n 50 -s 10000 -t 4 --verify");
  EXPECT_EQ(json.at("verified"), true);
  EXPECT_EQ(json.at("planes").at(0).at("bytes"), 50 * 10000 * ways());
}

TEST_P(EachTest, SendsItsIterationsOnEachQp) {
  for (const char* flags : {"", " --verify"}) {
    EXPECT_EQ(Perf(absl::StrCat("-q 5 -n 20 -t 3", flags)).at("messages"), 100 * ways());
  }
}

TEST_P(EachTest, DealsItsQpsAmongThreadsAndVerifiesThemAll) {
  const Json json = Perf("--threads 3 -q 4 -n 20 -s 10000 --verify");
  EXPECT_EQ(json.at("threads"), 3);
  EXPECT_EQ(json.at("shards"), 3);
  EXPECT_EQ(json.at("peer_shards"), 3);
  EXPECT_EQ(json.at("messages"), 4 * 20 * ways());
  EXPECT_EQ(json.at("planes").at(0).at("bytes"), 4 * 20 * 10000 * ways());
  EXPECT_EQ(json.at("latency_us_p50").is_number(), latency());
}

TEST_P(EachTest, RunsForADurationWithAQpForEachThread) {
  EXPECT_EQ(Perf("--threads 2 -D 0.05 --verify").at("qps"), 2);
}

TEST_P(EachTest, RunsForADuration) {
  for (const char* flags : {"", " --verify"}) {
    EXPECT_TRUE(Perf(absl::StrCat("-D 0.1", flags)).at("iterations").is_null());
  }
}

TEST_P(EachTest, RunsAllSizes) {
  const Json json = Perf("-a -n 2");
  ASSERT_EQ(json.at("results").size(), 23);
  EXPECT_EQ(json.at("results").front().at("size"), 2);
  EXPECT_EQ(json.at("size"), 8 << 20);
  EXPECT_EQ(json.at("goodput_gbps"), json.at("results").back().at("goodput_gbps"));
  EXPECT_EQ(json.at("planes").at(0).at("bytes"), 2 * (8 << 20) * ways());
}

TEST_P(EachTest, WorksWithManualProgress) { Perf("-n 20 --set progress=manual"); }

TEST_P(EachTest, StaysRightUnderHarshFaultsAroundTheMtu) {
  for (const int size : {1, 4095, 4096, 4097, 8191, 8192, 8193, 65537}) {
    Perf(absl::StrCat("-n 30 --verify -s ", size), {.variables = {kHarsh}});
  }
}

TEST_P(EachTest, FinishesUnderHarshFaultsWithoutVerifying) {
  Perf("-n 50 -s 4096", {.variables = {kHarsh}});
}

TEST_P(EachTest, RunsAsSeparateCommandsWithTheClientsParameters) {
  Command server(absl::StrCat("perf ", GetParam(), " --bind 127.0.0.1 -p 0 -s 1 --json"));
  const Json client = Report(RunCommand(
      absl::StrCat("perf ", GetParam(), " 127.0.0.1 -s 9K -n 10 -m 1024 --verify --json -p ",
                   server.AwaitPort())));
  const Json served = Report(server.Finish());
  EXPECT_EQ(served.at("role"), "server");
  EXPECT_EQ(served.at("size"), 9216);
  EXPECT_EQ(served.at("mtu"), 1024);
  for (const char* key : {"verified", "goodput_gbps", "latency_us_p50"}) {
    EXPECT_EQ(served.at(key), client.at(key)) << key;
  }
  EXPECT_EQ(served.at("counters"), client.at("peer_counters"));
}

class EachAtomic : public testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  static Json Perf(const std::string& flags, const Launch& launch = {}) {
    const auto& [test, type] = GetParam();
    return Local(absl::StrCat(test, " -A ", type, " ", flags), launch);
  }
};

INSTANTIATE_TEST_SUITE_P(Perf, EachAtomic,
                         testing::Combine(testing::Values("atomic_bw", "atomic_lat"),
                                          testing::Values("FETCH_AND_ADD", "CMP_AND_SWAP")),
                         [](const auto& test) {
                           return absl::StrCat(std::get<0>(test.param), "_",
                                               std::get<1>(test.param));
                         });

TEST_P(EachAtomic, CountsEachOperationOnceOnEachQp) {
  for (const char* flags : {"", " --verify", " --verify --set progress=manual"}) {
    const Json json = Perf(absl::StrCat("-q 3 -n 150", flags));
    EXPECT_EQ(json.at("messages"), 450);
    EXPECT_EQ(json.at("size"), 8);
    EXPECT_EQ(json.at("atomic_type"), std::get<1>(GetParam()));
    EXPECT_EQ(json.at("latency_us_p50").is_number(), std::get<0>(GetParam()) == "atomic_lat");
  }
}

TEST_P(EachAtomic, ChecksItsCountersAfterADuration) { Perf("-q 2 -D 0.1 --verify"); }

TEST_P(EachAtomic, ChecksTheCountersOfEachThread) { Perf("--threads 2 -q 3 -D 0.1 --verify"); }

TEST_P(EachAtomic, IsAppliedOnceUnderHarshFaults) {
  const Json json = Perf("-q 2 -n 150 --planes 2 --verify", {.variables = {kHarsh}});
  EXPECT_GT(json.at("peer_counters").at("duplicates_received"), 0);
}

TEST(PerfTest, KeepsAsManyReadsOutstandingAsAsked) {
  EXPECT_EQ(Local("read_bw -n 1").at("max_reads"), 64);
  EXPECT_EQ(Local("read_bw -n 300 -s 100 -o 1 --verify").at("max_reads"), 1);
  EXPECT_EQ(Local("read_bw -n 3000 -s 100 -t 1024 --outs 1024").at("max_reads"), 1024);
}

TEST(PerfTest, ReadsMoreThanOneMessageHoldsUnderLoss) {
  Local("read_bw -s 17M -m 256 -n 1 --planes 2 --verify --faults loss=0.001");
}

TEST(PerfTest, SaysHowFewShardsItsThreadsGot) {
  EXPECT_THAT(RunCommand("perf write_bw --local -n 5 --threads 4 --set threads=2").out,
              HasSubstr("2 here, 2 at the peer"));
}

// At this rate the whole depth would take 21 s.
TEST(PerfTest, ATimedRunOnASlowLinkLeavesLittlePendingAtItsEnd) {
  EXPECT_LE(Local("write_bw -s 64K -t 2048 -D 0.01 --set link_gbps=0.05")["messages"], 128);
}

// At this rate the default counts would take from 40 s to 3 minutes.
TEST(PerfTest, TheClockEndsADefaultRunOnASlowLink) {
  std::list<Command> runs;
  for (const char* test : {"write_bw", "send_bw -b --verify", "send_lat -s 64K"}) {
    runs.emplace_back(absl::StrCat("perf ", test, " --local --json --set link_gbps=0.05"));
  }
  for (Command& run : runs) EXPECT_TRUE(Report(run.Finish()).at("iterations").is_null());
}

TEST(PerfTest, SaysThatTheMtuOfALinkNeedsNoFlag) {
  ExpectOneLineError(RunCommand("perf write_bw --local -m 1416"), "already fill the link");
}

TEST(PerfTest, GoesBothWays) {
  for (const char* test : {"write_bw", "send_bw", "read_bw", "atomic_bw", "write_bw --verify",
                           "send_bw --verify", "read_bw --verify", "atomic_bw --verify"}) {
    EXPECT_EQ(Local(absl::StrCat(test, " -b -q 2 -n 40 -t 8")).at("messages"), 160);
    Local(absl::StrCat(test, " -b -D 50ms"));
  }
}

TEST(PerfTest, VerifiesAllSizes) { Local("write_bw -a -n 3 --verify"); }

TEST(PerfTest, StaysRightUnderHarshFaultsBothWaysOnSeveralPlanes) {
  const Json json = Local("write_bw -b -q 3 -s 1048577 -n 4 --planes 4 --verify", {{kHarsh}});
  for (const char* counter : {"faults_lost", "faults_reordered", "faults_duplicated",
                              "faults_corrupted", "crc_errors", "retransmissions"}) {
    EXPECT_GT(json.at("counters").at(counter), 0) << counter;
    EXPECT_GT(json.at("peer_counters").at(counter), 0) << counter;
  }
}

TEST(PerfTest, WritesAQuarterGibibyteUnderHarshFaults) {
  Local("write_bw -s 256M -n 1 --verify", {.variables = {kHarsh}});
}

TEST(PerfTest, SendsAQuarterGibibyteUnderHarshFaults) {
  Local("send_bw -s 256M -n 1 --verify", {.variables = {kHarsh}});
}

TEST(PerfTest, UsesAllOfEightPlanes) {
  const Json json = Local("write_bw -s 1M -n 64 --planes 8 --verify");
  ASSERT_EQ(json.at("planes").size(), 8);
  double shares = 0;
  for (const Json& plane : json.at("planes")) {
    EXPECT_GT(plane.at("bytes"), 0) << plane;
    shares += plane.at("share").get<double>();
  }
  EXPECT_NEAR(shares, 1, 1e-9);
}

TEST(PerfTest, TakesItsPlaneFromAnIpv6Channel) {
  std::string addresses;
  std::getline(std::ifstream("/proc/net/if_inet6"), addresses, '\0');
  if (addresses.find(std::string(31, '0') + '1') == std::string::npos) GTEST_SKIP() << "no ::1";
  Command server("perf write_bw --bind ::1 -p 0 --json");
  const Json json =
      Report(RunCommand("perf write_bw ::1 -n 50 --verify --json -p " + server.AwaitPort()));
  EXPECT_THAT(json.at("planes").at(0).at("address").get<std::string>(), StartsWith("[::1]:"));
  Report(server.Finish());
}

TEST(PerfTest, EightRunsShareOneAddress) {
  std::list<Command> runs;
  for (int i = 0; i < 8; ++i) runs.emplace_back("perf write_bw --local -D 0.3 --verify --json");
  for (Command& run : runs) Report(run.Finish());
}

TEST(PerfTest, FlagsWinOverVariablesWhichWinOverTheFile) {
  const std::string path = absl::StrCat(testing::TempDir(), "perf_test_", getpid(), ".toml");
  std::ofstream(path) << "mtu = 256\n";
  const std::string arguments = "send_bw -n 1 --config " + path;
  const Launch variable = {.variables = {"METAROCE_MTU=512"}};
  EXPECT_EQ(Local(arguments).at("mtu"), 256);
  EXPECT_EQ(Local(arguments, variable).at("mtu"), 512);
  EXPECT_EQ(Local(arguments + " --set mtu=1024", variable).at("mtu"), 1024);
  EXPECT_EQ(Local(arguments + " --mtu 2048", variable).at("mtu"), 2048);
  std::remove(path.c_str());
}

TEST(PerfTest, PrintsPerftestsTable) {
  const Output output = RunCommand("perf write_bw --local --size=1M --iters=3 --verify");
  EXPECT_EQ(output.status, 0) << output.err;
  EXPECT_THAT(output.out, AllOf(HasSubstr("#iterations"), ContainsRegex("\n 1048576 +3 "),
                                HasSubstr("Every byte verified")));
}

TEST(PerfTest, ShowsProgressOnATerminalAndThenClearsIt) {
  const Output output = RunCommand("perf send_bw --local -D 0.5 --json", {.terminal = true});
  Report(output);
  EXPECT_THAT(output.err, AllOf(HasSubstr("Gb/sec"), testing::EndsWith("\r\x1b[K")));
}

TEST(LimitTest, MeasuresBandwidthAndLatency) {
  const Output bandwidth = RunCommand("limit bw -D 0.1 --json");
  ASSERT_EQ(bandwidth.status, 0) << bandwidth.err;
  const Json ways = Json::parse(bandwidth.out);
  const double sent = ways.at("send_gbps");
  const double spliced =
      ways.at("splice_gbps").is_null() ? sent : ways.at("splice_gbps").get<double>();
  EXPECT_GT(std::min(sent, spliced), 0);
  EXPECT_EQ(ways.at("goodput_gbps"), std::max(sent, spliced));
  const Output latency = RunCommand("limit lat -D 0.1 --json");
  ASSERT_EQ(latency.status, 0) << latency.err;
  EXPECT_GT(Json::parse(latency.out).at("latency_us_p50"), 0);
}

TEST(DemoTest, ShowsBothTransfersOnEveryPlane) {
  const Output output = RunCommand("demo");
  EXPECT_EQ(output.status, 0) << output.err;
  EXPECT_THAT(output.out, ContainsRegex("Clean.*Gbit/s.*every byte right.*plane 7.*"
                                        "1% loss.*Gbit/s.*every byte right.*plane 7"));
}

}  // namespace
}  // namespace metaroce::cli
