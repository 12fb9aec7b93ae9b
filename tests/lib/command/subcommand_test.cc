#include "lib/command/subcommand.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>

namespace metaroce::cli {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;

class Flags : public testing::Test {
 protected:
  int Run(std::vector<std::string> words) {
    words.insert(words.begin(), "program");
    std::vector<char*> argv(words.size());
    for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
    return Main(static_cast<int>(argv.size()), argv.data(), command_);
  }

  Duration time_ = 1s;
  bool on_ = false;
  std::vector<std::string> files_;
  std::vector<std::string> changes_;
  Subcommand command_ = {
      .groups = {{"Options",
                  {ValueFlag("-t,--time", "TIME", Period{{1ms, 20s}}, time_, "How long."),
                   SwitchFlag("--on", on_, ""), TextFlag("FILE", "", files_, ""),
                   TextFlag("--set", "TEXT", changes_, "")}}},
      .run = [] { return 7; }};
};

TEST_F(Flags, TakeTheLastValueOrEveryOne) {
  EXPECT_EQ(Run({"a", "-t", "3", "--set", "x", "b", "--set", "[y,z]", "--time=20ms", "--on"}), 7);
  EXPECT_EQ(time_, 20ms);
  EXPECT_TRUE(on_);
  EXPECT_THAT(files_, ElementsAre("a", "b"));
  EXPECT_THAT(changes_, ElementsAre("x", "[y,z]"));
}

TEST_F(Flags, TakeABareNumberForSeconds) {
  EXPECT_EQ(Run({"-t", " 1.5 "}), 7);
  EXPECT_EQ(time_, 1500ms);
  EXPECT_FALSE(on_);
}

TEST_F(Flags, StopTheCommandIfTheyAreWrong) {
  for (const char* word : {"--time=5m", "--time=21", "--time", "--tim=1"})
    EXPECT_EQ(Run({word}), 2);
  command_.check = [] { return Require(false, "no"); };
  EXPECT_EQ(Run({}), 2);
}

TEST_F(Flags, HaveTheirRangeAndDefaultInTheHelp) {
  EXPECT_EQ(
      command_.groups[0].flags[0].help,
      "How long. It takes a time from 1ms to 20s, such as 10 (seconds) or 200ms. Default: 1s.");
}

}  // namespace
}  // namespace metaroce::cli
