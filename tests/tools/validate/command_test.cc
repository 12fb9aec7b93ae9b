#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <csignal>
#include <deque>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <thread>

#include "absl/strings/str_cat.h"
#include "command.h"

namespace metaroce::cli {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;

// A loaded machine makes any rate possible, and must not pass for a dead peer.
constexpr const char* kJobFlags =
    "validate --min-share 0 --set timeout=1min -D 10ms -n 2 -b 1 -e 300K -f 64 ";

// Ranks on loopback, of which rank 0 starts at once.
class Job {
 public:
  Job(int size, const std::string& flags, const Launch& launch = {})
      : size_(size), flags_(kJobFlags + flags) {
    ranks_.emplace_back(absl::StrCat(flags_, " --bind 127.0.0.1 -p 0 --rank 0 --ranks ", size),
                        launch);
    flags_ += " -p " + ranks_[0].AwaitLine("Waiting for the other ranks on port ");
  }

  // As torchrun would.
  Command& Add(int rank, const std::string& more = "") {
    return ranks_.emplace_back(
        absl::StrCat(flags_, " ", more),
        Launch{.variables = {absl::StrCat("RANK=", rank), absl::StrCat("WORLD_SIZE=", size_),
                             "MASTER_ADDR=127.0.0.1"}});
  }

  Command& root() { return ranks_[0]; }

  // Starts the rest, expects all to end with `status`, and returns what rank 0 printed.
  std::string Run(int status) {
    for (int rank = 1; rank < size_; ++rank) Add(rank);
    std::string printed;
    for (Command& rank : ranks_) {
      const Output output = rank.Finish();
      EXPECT_EQ(output.status, status) << output.err;
      printed += output.out;
    }
    return printed;
  }

  void ExpectAllToFail(const std::string& text) {
    for (Command& rank : ranks_) {
      const Output output = rank.Finish();
      EXPECT_EQ(output.status, 1);
      EXPECT_THAT(output.err, HasSubstr(text));
    }
  }

 private:
  int size_;
  std::string flags_;
  std::deque<Command> ranks_;
};

TEST(Validate, MeasuresEachLinkOnEachPlaneAndOnAll) {
  const auto report = nlohmann::json::parse(Job(3, "-t p2p --planes 2 --json").Run(0));
  EXPECT_EQ(report["pass"], true);
  // Links, choices of plane, sizes.
  EXPECT_EQ(report["links"].size(), 6 * 3 * 5);
  for (const auto& link : report["links"]) EXPECT_GT(link["gbps"], 0) << link;
}

TEST(Validate, AllRanksFailBelowAThreshold) {
  const std::string table = Job(2, "-t p2p --min-link 100000").Run(1);
  EXPECT_THAT(table, HasSubstr("# every link is slow"));
  EXPECT_THAT(table, EndsWith("# FAIL\n"));
}

TEST(Validate, NamesTheRanksThatNeverCame) {
  Job(3, "--timeout 0.2").ExpectAllToFail("ranks 1, 2 of 3 did not join within 0.2 s");
}

TEST(Validate, NamesARankThatDies) {
  // The run cannot end before the kill. Rank 0 goes on writing to the victim's port, which in the
  // usual range would be the next that another test's device takes.
  Job job(2, "-t p2p -D 40 --set timeout=2s --set udp_port=28000");
  const pid_t victim = job.Add(1).pid();
  job.root().AwaitLine("# Rank 1");
  kill(victim, SIGKILL);
  const Output output = job.root().Finish();
  EXPECT_EQ(output.status, 1);
  EXPECT_THAT(output.err, HasSubstr("lost rank 1"));
}

TEST(Validate, MeasuresAgainAfterARankWasStopped) {
  // The setting has its default again.
  Job job(2, "-t p2p -b 300K -D 0.3 --set timeout=2min --min-link 0.001");
  Command& other = job.Add(1);
  job.root().AwaitLine("# Rank 1");
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  kill(other.pid(), SIGSTOP);
  std::this_thread::sleep_for(std::chrono::milliseconds(4500));
  kill(other.pid(), SIGCONT);
  EXPECT_THAT(job.root().Finish().out, EndsWith("# PASS\n"));
  EXPECT_EQ(other.Finish().status, 0);
}

TEST(Validate, RefusesRanksThatDisagree) {
  Job flags(2, "-t p2p");
  flags.Add(1, "-n 7");
  flags.ExpectAllToFail("-n 7");

  Job planes(2, "-t p2p");
  planes.Add(1, "--planes 3");
  planes.ExpectAllToFail("has 3 planes, but rank 0 has 1");

  Job twice(3, "-t p2p");
  twice.Add(1);
  twice.Add(1);
  twice.ExpectAllToFail("rank 1 at 127.0.0.1:");
}

TEST(Validate, RefusesABadCommandLine) {
  const std::string root = "validate --rank 0 --ranks 2 --bind 127.0.0.1 -p 0 ";
  ExpectOneLineError(RunCommand("validate --rank 2 --ranks 2"), "from 0 to 1");
  ExpectOneLineError(RunCommand("validate --rank 0 --ranks 1"), "from 2 to 512");
  ExpectOneLineError(RunCommand(root + "-t p2p,allreduce"), "all_reduce");
  ExpectOneLineError(RunCommand(root + "--min-share nan"), "from 0 to 1");
  ExpectOneLineError(RunCommand(root + "-b 2K -e 1K"), "from 2048");
  ExpectOneLineError(RunCommand(root + "--set progress=manual"), "progress=automatic");
}

TEST(Validate, SaysWhatToInstallWhereGlooIsMissing) {
  const TemporaryDirectory directory;
  std::filesystem::create_directory(directory.path() + "/bin");
  const std::string alone = directory.path() + "/bin/metaroce";
  std::filesystem::copy_file(METAROCE_COMMAND, alone);
  Job job(2, "", {.program = alone});
  job.Add(1);
  job.ExpectAllToFail("install libgloo-dev");
}

#ifdef METAROCE_HAVE_GLOO
TEST(Validate, ChecksEachCollectiveUnderLoss) {
  const auto report = nlohmann::json::parse(Job(3, "--faults loss=0.02 --json").Run(0));
  EXPECT_EQ(report["collectives"].size(), 5 * 5);
  for (const auto& row : report["collectives"]) EXPECT_EQ(row["wrong"], 0) << row;
  EXPECT_GT(report["bytes_received"], 5 * 300'000);
  EXPECT_GT(report["retransmissions"], 0);
}

TEST(Validate, ComparesWithGloosTcp) {
  const std::string table = Job(2, "-t all_reduce --tcp").Run(0);
  EXPECT_THAT(table, HasSubstr("# all_reduce of uint32, over TCP"));
  EXPECT_THAT(table, HasSubstr("busbw (GB/s)"));
  EXPECT_THAT(table, EndsWith("# PASS\n"));
}
#endif

}  // namespace
}  // namespace metaroce::cli
