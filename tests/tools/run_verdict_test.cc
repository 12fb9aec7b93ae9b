// When `metaroce run` warns or fails that nothing went over MetaRoCE.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "command.h"

namespace metaroce::cli {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr const char* kNeverOpened = "metaroce: warning: the program never opened metaroce0";
constexpr const char* kSentNothing = "metaroce: warning: the program opened metaroce0 but sent";

// In `script`, $S is run_subject and $M the command.
Output RunScript(const std::string& script, const std::string& flags = "",
                 const std::string& variable = "METAROCE_LOG=error") {
  return Command(Words("run " + flags + " -- sh -c", {script}),
                 {.variables = {"S=" METAROCE_SUBJECT, "M=" METAROCE_COMMAND, variable}})
      .Finish();
}

TEST(RunVerdict, WarnsOfAProgramThatNeverOpenedTheDevice) {
  for (const char* script : {"true", R"("$S" list tcp)"}) {
    const Output output = RunScript(script);
    EXPECT_EQ(output.status, 0);
    EXPECT_THAT(output.err, StartsWith(kNeverOpened)) << script;
  }
  EXPECT_EQ(RunScript("true", "", "METAROCE_LOG=off").err, "");
}

TEST(RunVerdict, WarnsOfAProgramThatSentNothingHoweverItEnds) {
  for (const std::string steps : {"connect", "connect _exit", "connect die", "query tcp",
                                  "query accept", "refused _exit", "refused die"}) {
    EXPECT_THAT(RunScript(R"(exec "$S" )" + steps).err, StartsWith(kSentNothing)) << steps;
  }
  EXPECT_THAT(RunScript(R"("$S" connect)", "--no-preload --report /dev/null").err,
              StartsWith(kSentNothing));
}

TEST(RunVerdict, IsSilentForAProgramThatOnlyListsOrQueries) {
  for (const char* script : {R"("$S" list)", R"("$S" query)", "ls /dev/infiniband",
                             "cat /sys/class/infiniband/metaroce0/ports/1/state"}) {
    const Output output = RunScript(script);
    EXPECT_EQ(output.status, 0) << script;
    EXPECT_EQ(output.err, "") << script;
  }
}

TEST(RunVerdict, IsSilentIfAnyProcessMovedDataHoweverItEnds) {
  for (const char* script :
       {R"("$S" connect write _exit)", R"(exec "$S" connect write die)",
        R"("$S" connect; "$S" connect write; "$S" tcp)", R"("$M" run -- "$S" connect write)"}) {
    EXPECT_EQ(RunScript(script, "--require-traffic").err, "") << script;
  }
}

TEST(RunVerdict, JudgesEachRunThatSharesAReport) {
  const TemporaryDirectory directory;
  const std::string flags = "--report " + directory.path() + "/report";
  EXPECT_EQ(RunScript(R"("$S" connect write)", flags).err, "");
  EXPECT_THAT(RunScript(R"("$S" connect)", flags).err, StartsWith(kSentNothing));
}

TEST(RunVerdict, AProcessThatCallsUnderscoreExitReportsItsCounters) {
  const TemporaryDirectory directory;
  const Output output = RunScript(R"("$S" connect write _exit; cat "$METAROCE_REPORT")",
                                  "--report " + directory.path() + "/report");
  EXPECT_THAT(output.out, HasSubstr(R"("bytes_received":4000})"));
}

TEST(RunVerdict, RequireTrafficFailsAProgramThatSucceededWithoutAny) {
  for (const char* script : {"true", R"("$S" query)", R"("$S" connect)"}) {
    const Output output = RunScript(script, "--require-traffic", "METAROCE_LOG=off");
    EXPECT_EQ(output.status, 1) << script;
    ExpectOneLineError(output, "nothing went over MetaRoCE");
  }
  EXPECT_EQ(RunScript("exit 42", "--require-traffic").status, 42);
  EXPECT_EQ(RunScript(R"("$S" connect write)", "--require-traffic").status, 0);
}

TEST(RunVerdict, NamesThePlanesIfAProgramWithoutThemFailsHavingReceivedNothing) {
  const auto no_advice = testing::Not(HasSubstr("loopback alone"));
  EXPECT_THAT(RunScript(R"("$S" connect; exit 1)").err, HasSubstr("loopback alone"));
  EXPECT_THAT(RunScript(R"("$S" connect)").err, no_advice);
  EXPECT_THAT(RunScript(R"("$S" connect write; exit 1)").err, no_advice);
  EXPECT_THAT(RunScript(R"("$S" connect; exit 1)", "--planes lo").err, no_advice);
}

TEST(RunVerdict, TheCountersKeepWhatAProcessMovedJustBeforeItsExit) {
  const Output output = RunScript(R"("$S" connect write _exit; "$S" connect write
      cat /sys/class/infiniband/metaroce0/ports/1/counters/port_rcv_data)");
  EXPECT_EQ(output.out, "2000\n") << output.err;
}

}  // namespace
}  // namespace metaroce::cli
