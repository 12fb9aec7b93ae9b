#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <string>

#include "command.h"

namespace metaroce::cli {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

// Runs in the directory of the scenarios, whose path may have spaces.
class SimCommand : public ::testing::Test {
 protected:
  SimCommand() { std::filesystem::current_path(METAROCE_SCENARIOS); }
  ~SimCommand() override {
    std::filesystem::current_path(before_);
    std::filesystem::remove_all(scratch_);
  }

  static Output Sim(const std::string& flags, const Launch& launch = {}) {
    return RunCommand("sim one_qp_2_planes.toml --set traffic.duration=200us " + flags, launch);
  }

  std::filesystem::path before_ = std::filesystem::current_path();
  std::string scratch_ = ::testing::TempDir() + "metaroce-sim-" + std::to_string(getpid());
};

TEST_F(SimCommand, ShowsControllersSideBySide) {
  const Output output = Sim("--controller telemetry,baseline");
  EXPECT_EQ(output.status, 0) << output.err;
  EXPECT_THAT(output.out, ContainsRegex("telemetry +baseline\n"));
  EXPECT_THAT(output.out, ContainsRegex("ideal +193.5 Gbit/s +193.5 Gbit/s\n"));
  EXPECT_THAT(output.out, ContainsRegex("verified +yes +yes\n"));
}

TEST_F(SimCommand, JsonHasEachRunAndTheirSpreadAndRepeats) {
  const std::string flags = "--json --controller baseline --seed 5 --seeds 3";
  const Output output = Sim(flags);
  EXPECT_EQ(Sim(flags).out, output.out);
  const nlohmann::json trial = nlohmann::json::parse(output.out).at("controllers").at(0);
  EXPECT_EQ(trial.at("controller"), "baseline");
  ASSERT_EQ(trial.at("runs").size(), 3);
  const nlohmann::json& run = trial.at("runs").at(2);
  EXPECT_EQ(run.at("seed"), 7);
  EXPECT_EQ(run.at("verified"), true);
  EXPECT_EQ(run.at("qps").at(0).at("to"), 16);
  EXPECT_GT(run.at("counters").at("data_packets_sent"), 100);
  EXPECT_GE(run.at("goodput_gbps"), trial.at("summary").at("goodput_gbps").at("min"));
  EXPECT_LE(run.at("goodput_gbps"), trial.at("summary").at("goodput_gbps").at("max"));
}

TEST_F(SimCommand, ATableHasARowForEachScenarioAndController) {
  const Output output = Sim("one_qp_1_plane.toml --table --controller telemetry,baseline");
  EXPECT_EQ(std::count(output.out.begin(), output.out.end(), '\n'), 6) << output.err;
  EXPECT_THAT(output.out, HasSubstr("\n| one_qp_1_plane | baseline | "));
}

TEST_F(SimCommand, DrawsEachRunWhateverItsName) {
  const std::string stem = scratch_ + "/$\\no_formula$";
  std::filesystem::create_directory(scratch_);
  std::filesystem::copy_file("one_qp_2_planes.toml", stem + ".toml");
  const Output output =
      RunCommand("sim " + stem +
                 ".toml --set traffic.duration=200us --controller baseline --plot " + scratch_);
  if (output.err.find("needs python3 with matplotlib") != std::string::npos)
    GTEST_SKIP() << output.err;
  ASSERT_EQ(output.status, 0) << output.err;
  std::string magic;
  std::ifstream(stem + "-baseline-1.png") >> magic;
  EXPECT_EQ(magic, "\x89PNG");
}

TEST_F(SimCommand, SaysWhatToInstallBeforeItRuns) {
  std::filesystem::create_directory(scratch_);
  std::ofstream(scratch_ + "/matplotlib.py") << "raise ImportError\n";
  const Output output = Sim("--plot " + scratch_, {.variables = {"PYTHONPATH=" + scratch_}});
  ExpectOneLineError(output, "install python3-matplotlib");
  EXPECT_EQ(output.out, "");
}

TEST_F(SimCommand, ARunThatFailsIsShownAndFailsTheCommand) {
  const Output output = RunCommand("sim incast.toml --set limit=10us --set traffic.from=16");
  EXPECT_EQ(output.status, 1);
  EXPECT_THAT(output.out, ContainsRegex("verified +NO\n"));
  EXPECT_THAT(output.err, HasSubstr("seed 1: the traffic had not ended"));
}

TEST_F(SimCommand, ExplainsBadInput) {
  ExpectOneLineError(RunCommand("sim"), "name a scenario file");
  ExpectOneLineError(Sim("absent.toml"), "absent.toml: cannot read");
  ExpectOneLineError(Sim("--seeds 0"), "--seeds takes a whole number from 1");
  ExpectOneLineError(Sim("--json --table"), "not both");
  ExpectOneLineError(Sim("--controller baseline,"), "--controller: ");
  ExpectOneLineError(Sim("--set fabric.hosts=16"), "one_qp_2_planes.toml:11: to cannot be \"16\"");
}

}  // namespace
}  // namespace metaroce::cli
