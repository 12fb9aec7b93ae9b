#include "tools/validate/options.h"

#include <gtest/gtest.h>

#include <map>

namespace metaroce::validate {
namespace {

Launched Ask(const std::map<std::string, const char*>& variables) {
  return AskLauncher(
      [&](const char* name) { return variables.contains(name) ? variables.at(name) : nullptr; });
}

TEST(Launcher, TheInnermostOneGivesTheRank) {
  std::map<std::string, const char*> variables = {{"SLURM_PROCID", "1"}, {"SLURM_NTASKS", "2"}};
  EXPECT_EQ(Ask(variables).rank, "1");
  variables.insert({{"OMPI_COMM_WORLD_RANK", "3"}, {"OMPI_COMM_WORLD_SIZE", "4"}, {"RANK", "5"}});
  EXPECT_EQ(Ask(variables).rank, "3");
  variables.insert({"WORLD_SIZE", "6"});
  EXPECT_EQ(Ask(variables).rank, "5");
  EXPECT_EQ(Ask(variables).ranks, "6");
  EXPECT_EQ(Ask({}).rank, std::nullopt);
}

TEST(Launcher, TheRootIsTheMasterOrElseSlurmsFirstNode) {
  EXPECT_EQ(Ask({{"MASTER_ADDR", "10.0.0.1"}, {"SLURM_STEP_NODELIST", "a"}}).root, "10.0.0.1");
  EXPECT_EQ(Ask({{"SLURM_STEP_NODELIST", "gpu-a,gpu-b"}}).root, "gpu-a");
  EXPECT_EQ(Ask({{"SLURM_STEP_NODELIST", "r[1-2]n[07,09-12],x[1-3]"}}).root, "r1n07");
  EXPECT_EQ(Ask({}).root, std::nullopt);
}

}  // namespace
}  // namespace metaroce::validate
