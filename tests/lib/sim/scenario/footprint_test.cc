#include "lib/sim/scenario/footprint.h"

#include <gmock/gmock.h>

#include <string>
#include <utility>
#include <vector>

namespace metaroce::scenario {
namespace {

constexpr MemoryLimit kHalfGib = {512 << 20, "the limit"};

absl::StatusOr<PoolSize> FitPermutation(const std::vector<std::string>& overrides,
                                        const MemoryRoom& room = {.resident = kHalfGib}) {
  const Scenario scenario = ParseScenario(
                                "version = 1\n[[traffic]]\npattern = permutation\nduration = 4s\n"
                                "[[fault]]\nkind = silent\nduration = 1us\nevery = 2us",
                                overrides)
                                .value();
  return FitRun(scenario, PlanStreams(scenario, 1), room);
}

TEST(Footprint, NamesWhatMakesARunTooLarge) {
  const std::pair<std::vector<std::string>, const char*> cases[] = {
      {{"fabric.hosts=16384", "traffic.message_size=1K"}, "16384 hosts.*512 MiB.*`hosts`"},
      {{"fabric.hosts=2000", "fabric.hosts_per_leaf=1", "fabric.spines=256", "fabric.planes=16",
        "traffic.message_size=1K"},
       "`spines`"},
      {{"traffic.qps=20000", "traffic.message_size=1K"}, "40000 QPs.*; lower the traffic's `qps`"},
      {{"traffic.qps=20", "traffic.message_size=16M"}, "`message_size`"},
      {{"fabric.hosts=100", "fault.repeat=100000"}, "`repeat`"},
      {{"fabric.hosts=100", "fault.repeat=100000", "traffic.duration=", "traffic.size=1T"},
       "`repeat`"},
      {{"fabric.planes=16", "sample=2.5us"}, "`sample`"}};
  for (const auto& [overrides, error] : cases) {
    EXPECT_THAT(FitPermutation(overrides).status().ToString(), ::testing::ContainsRegex(error));
    EXPECT_EQ(FitPermutation(overrides, {}).status(), absl::OkStatus());
  }
}

TEST(Footprint, TakesFewerMessagesThanMemoryAllowsWhereThereIsNoRoom) {
  const auto bytes = [](const MemoryRoom& room) {
    const PoolSize size = FitPermutation({}, room).value();
    return size.slots * size.slot_bytes;
  };
  EXPECT_EQ(bytes({}), Scenario().memory);
  EXPECT_LT(bytes({.resident = kHalfGib}), kHalfGib.left / 2);
  EXPECT_LT(bytes({.mapped = kHalfGib}), kHalfGib.left / 2);
}

TEST(Footprint, StopsARunBeforeItsMemoryIsGone) {
  MemoryLimit limit = {80'000, "the limit"};
  MemoryWatch watch([&] {
    limit.left -= 1000;
    return MemoryRoom{.resident = limit};
  });
  while (limit.left > 0 && !watch.Exhausted()) {
  }
  EXPECT_EQ(limit.left, 9000);
  EXPECT_THAT(watch.status().ToString(),
              ::testing::HasSubstr("used up the memory within the limit"));
}

}  // namespace
}  // namespace metaroce::scenario
