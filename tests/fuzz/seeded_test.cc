// Feeds a fuzz target without libFuzzer, so that every compiler builds it and every run tries it.

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/random.h"
#include "tests/fuzz/target.h"

namespace metaroce::fuzz {
namespace {

// A target that finds a fault aborts.
TEST(METAROCE_FUZZ_SUITE, KeepsItsRulesOnSeededInputs) {
  for (uint64_t seed = 0; seed < METAROCE_FUZZ_SEEDS; ++seed) {
    Random random(seed);
    std::vector<uint8_t> input(random.Below(METAROCE_FUZZ_BYTES));
    // Zero is the plainest choice, so the more of them, the longer a script goes without an error.
    const double zeros = static_cast<double>(seed % 4) / 5;
    for (uint8_t& byte : input) byte = random.Chance(zeros) ? 0 : random.Next();
    LLVMFuzzerTestOneInput(input.data(), input.size());
  }
}

}  // namespace
}  // namespace metaroce::fuzz
