#include "base/text/units.h"

#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>

#include "tests/support/matchers.h"

namespace metaroce {
namespace {

using namespace std::chrono_literals;

TEST(ParseSize, ReadsEveryMultipleAsBinary) {
  for (const char* text : {"1048576", "1048576B", "1024k", "1M", "1m", "1MB", "1MiB", " 1 mib\r"}) {
    EXPECT_EQ(ParseSize(text).value_or(0), 1U << 20) << text;
  }
  EXPECT_EQ(ParseSize("100G").value_or(0), uint64_t{100} << 30);
  EXPECT_EQ(ParseSize("1.5k").value_or(0), 1536U);
  EXPECT_EQ(ParseSize("0").value_or(1), 0U);
  EXPECT_EQ(ParseSize("18446744073709551615").value_or(0), UINT64_MAX);
}

TEST(ParseSize, RefusesWhatIsNotAWholeNumberOfBytes) {
  for (const char* text :
       {"", ".", "k", "-1", "1.5", "0.1k", "1X", "1 2", "1e3", "1.2.3", "nan", "0x10",
        "18446744073709551616", "16777216T", "0.00000000000000000001k"}) {
    EXPECT_THAT(ParseSize(text).status(), FailsSaying(text, "such as 4096, 64k or 1MiB"));
  }
}

TEST(ParseDuration, ReadsEveryUnitExactly) {
  const std::pair<const char*, Duration> cases[] = {
      {"0", 0s},  {"7ns", 7ns},    {"500us", 500us}, {"500µs", 500us},       {" 2 MS ", 2ms},
      {"4s", 4s}, {"1.5min", 90s}, {"2h", 2h},       {"163.84ms", 163840us}, {".5s", 500ms}};
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(ParseDuration(text).value_or(-1s), expected) << text;
  }
}

TEST(ParseDuration, RefusesAmbiguousAndImpossibleValues) {
  for (const char* text : {"", "500", "0.5", "1m", "ms", "-1s", "0.5ns", "infs", "9223372037s"}) {
    EXPECT_THAT(ParseDuration(text).status(), FailsSaying(text, "such as 500us"));
  }
}

TEST(Format, WritesWhatReadsBack) {
  for (const char* text : {"0", "1ns", "1001ns", "50us", "1.28ms", "163.84ms", "1.5s", "24h"}) {
    EXPECT_EQ(FormatDuration(ParseDuration(text).value_or(-1s)), text);
  }
  for (const char* text : {"0", "1023", "1025", "1.5KiB", "4MiB", "1GiB"}) {
    EXPECT_EQ(FormatSize(ParseSize(text).value_or(1)), text);
  }
  EXPECT_EQ(FormatDuration(-2ms), "-2ms");
  EXPECT_EQ(FormatDuration(Duration::min()), "-9223372036854775808ns");
}

}  // namespace
}  // namespace metaroce
