#include "bench/perf/parameters.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "bench/perf/encoding.h"
#include "metaroce/completion_queue.h"

namespace metaroce::bench {
namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;

Parameters For(const char* test) { return {.test = FindTest(test).value()}; }

void ExpectBounded(const Parameters& parameters, uint64_t size) {
  SCOPED_TRACE(Encode(parameters));
  const Plan plan = MakePlan(parameters, size);
  EXPECT_GE(std::min({plan.depth, plan.receive_depth, plan.ring, plan.slots}), 1);
  EXPECT_GE(plan.iterations, 1);
  EXPECT_LE(plan.slots * size, kMaxSize);
  EXPECT_LE(plan.receive_depth, kMaxDepth);
  EXPECT_LT(uint64_t{plan.depth + plan.receive_depth} * parameters.qps,
            CompletionQueueOptions().capacity);
}

TEST(PlanTest, StaysBoundedAtTheExtremes) {
  for (const uint64_t size : {uint64_t{1}, kMiB, 256 * kMiB, kMaxSize}) {
    for (const uint32_t qps : {1U, 4U, kMaxQps}) {
      for (const bool verify : {false, true}) {
        Parameters parameters = For("send_bw");
        parameters.size = size;
        parameters.qps = qps;
        parameters.depth = kMaxDepth;
        parameters.verify = verify;
        if (Validate(parameters).ok()) ExpectBounded(parameters, size);
      }
    }
  }
}

TEST(PlanTest, UsesOneBufferForEachQpUnlessItVerifies) {
  Parameters parameters = For("write_bw");
  parameters.qps = 4;
  EXPECT_EQ(MakePlan(parameters, kMiB).slots, 4);
  parameters.verify = true;
  EXPECT_EQ(MakePlan(parameters, kMiB).slots, 8);
}

TEST(PlanTest, MovesAtMostAGibibyteByDefault) {
  for (const PerfTest& test : AllTests()) {
    for (uint64_t size = 1; size <= kMaxSize; size *= 4) {
      EXPECT_LE(MakePlan({.test = &test}, size).iterations * size, 1024 * kMiB);
    }
  }
}

TEST(ParametersTest, AllSizesRunFromTwoBytesToEightMebibytes) {
  Parameters parameters = For("send_lat");
  parameters.all_sizes = true;
  EXPECT_EQ(Sizes(parameters).size(), 23);
  EXPECT_EQ(Sizes(parameters).front(), 2);
  EXPECT_EQ(Sizes(parameters).back(), 8 * kMiB);
}

TEST(ParametersTest, LatencyIsHalfAPingPongButAWholeReadOrAtomic) {
  for (const char* test : {"write_lat", "send_lat"}) EXPECT_EQ(For(test).legs(), 2);
  for (const char* test : {"read_lat", "atomic_lat"}) EXPECT_EQ(For(test).legs(), 1);
}

TEST(EncodingTest, ParametersCrossIntact) {
  Parameters sent = For("send_bw");
  sent.size = 4097;
  sent.duration = std::chrono::milliseconds(5);
  sent.qps = 3;
  sent.mtu = 1024;
  sent.verify = true;
  const Parameters received = DecodeParameters(Encode(sent)).value();
  EXPECT_EQ(received.test, sent.test);
  EXPECT_EQ(received.size, sent.size);
  EXPECT_EQ(received.duration, sent.duration);
  EXPECT_EQ(received.iterations, sent.iterations);
  EXPECT_EQ(received.qps, sent.qps);
  EXPECT_EQ(received.mtu, sent.mtu);
  EXPECT_TRUE(received.verify);
}

TEST(EncodingTest, RefusesParametersThatAreMalformedOrOutOfRange) {
  for (const char* text :
       {"", "[]", "{}", R"({"test":"nap"})", R"({"test":"send_bw","qps":0})",
        R"({"test":"send_bw","size":"big"})", R"({"test":"send_bw","size":-1})"}) {
    EXPECT_FALSE(DecodeParameters(text).ok()) << text;
  }
}

}  // namespace
}  // namespace metaroce::bench
