#include "bench/micro/allocations.h"

#include <gtest/gtest.h>

#include <cstdint>

#include "bench/micro/null_pair.h"

namespace metaroce::bench {
namespace {

TEST(SteadyPath, AllocatesNothing) {
  for (const Operation operation : {Operation::kWrite, Operation::kSend, Operation::kRead}) {
    for (const Shape& shape : {Shape{.message_bytes = 8, .operation = operation},
                               Shape{.message_bytes = 100'000, .operation = operation},
                               Shape{.message_bytes = 10'000,
                                     .qps = 5,
                                     .tags = 3,
                                     .regions = 7,
                                     .operation = operation}}) {
      const uint64_t at_start = Allocations();
      NullPair pair(shape);
      pair.Stream(20'000);
      const uint64_t warm = Allocations();
      pair.Stream(2'000);
      EXPECT_EQ(Allocations(), warm) << Name(operation) << " of " << shape.message_bytes;
      EXPECT_GT(warm, at_start);
      EXPECT_TRUE(pair.delivered());
    }
  }
}

}  // namespace
}  // namespace metaroce::bench
