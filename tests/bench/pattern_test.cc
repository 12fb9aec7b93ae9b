#include "bench/perf/pattern.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "bench/perf/served.h"
#include "bench/perf/slots.h"

namespace metaroce::bench {
namespace {

using ::testing::HasSubstr;

constexpr size_t kPacket = 4096;
constexpr size_t kNone = SIZE_MAX;

std::vector<std::byte> Filled(const Pattern& pattern, size_t size) {
  std::vector<std::byte> bytes(size);
  pattern.Fill(bytes);
  return bytes;
}

size_t FirstWrong(const Pattern& pattern, const std::vector<std::byte>& bytes) {
  return pattern.FirstMismatch(bytes).value_or(Mismatch{.offset = kNone}).offset;
}

TEST(PatternTest, EvenOneByteOfAReadDiffersFromTheReadsBeforeIt) {
  std::vector<std::byte> served(1 + kReadSlackBytes);
  ServedPattern(3).Fill(served);
  for (uint64_t message = 0; message < kReadPositions; ++message) {
    for (uint64_t other = message; other < message + kReadPositions; ++other) {
      const std::span<const std::byte> read(&served.at(ReadOffset(other)), 1);
      ASSERT_EQ(ReadPattern(3, message).FirstMismatch(read).has_value(), other != message);
    }
  }
}

TEST(PatternTest, AcceptsWhatItWrote) {
  const Pattern pattern(3, 77);
  for (const size_t size : {1, 7, 8, 9, 4095, 4096, 4097, 100'000}) {
    EXPECT_EQ(FirstWrong(pattern, Filled(pattern, size)), kNone) << size;
  }
}

TEST(PatternTest, IsTheSameOnEveryHost) {
  const std::vector<std::byte> bytes = Filled(Pattern(0, 0), 9);
  EXPECT_EQ(bytes[0], std::byte{0x2f});
  EXPECT_EQ(bytes[7], std::byte{0xa0});
  EXPECT_EQ(bytes[8], std::byte{0x44});
}

TEST(PatternTest, FindsAFlippedBitInAnyByte) {
  const Pattern pattern(0, 5);
  std::vector<std::byte> bytes = Filled(pattern, kPacket + 19);
  for (size_t offset = 0; offset < bytes.size(); ++offset) {
    const auto bit = static_cast<std::byte>(1 << offset % 8);
    bytes[offset] ^= bit;
    ASSERT_EQ(FirstWrong(pattern, bytes), offset);
    bytes[offset] ^= bit;
  }
}

TEST(PatternTest, NamesTheFirstOfSeveralWrongBytes) {
  const Pattern pattern(0, 0);
  std::vector<std::byte> bytes = Filled(pattern, 3 * kPacket);
  const std::byte right = bytes[5000];
  bytes[5000] = ~right;
  bytes[9000] = ~bytes[9000];
  const Mismatch mismatch = pattern.FirstMismatch(bytes).value_or(Mismatch{});
  EXPECT_EQ(mismatch.offset, 5000);
  EXPECT_EQ(mismatch.expected, right);
  EXPECT_EQ(mismatch.found, ~right);
}

TEST(PatternTest, RejectsAStaleMessageEvenOfOneByte) {
  for (uint64_t age = 1; age < 256; ++age) {
    EXPECT_EQ(FirstWrong(Pattern(0, 100), Filled(Pattern(0, 100 - age), 1)), 0) << age;
  }
}

TEST(PatternTest, RejectsAnotherStreamsMessage) {
  for (uint64_t stream = 1; stream < 1000; ++stream) {
    EXPECT_NE(FirstWrong(Pattern(0, 9), Filled(Pattern(stream, 9), 8)), kNone) << stream;
  }
}

TEST(PatternTest, RejectsAMisplacedPacket) {
  const Pattern pattern(1, 1);
  std::vector<std::byte> bytes = Filled(pattern, 4 * kPacket);
  std::copy_n(bytes.begin(), kPacket, bytes.begin() + 2 * kPacket);
  EXPECT_EQ(FirstWrong(pattern, bytes) / 8, 2 * kPacket / 8);
}

TEST(SlotsTest, FullSlotsLeaveTheGuardsAlone) {
  for (const size_t size : {1, 64, 4097}) {
    const Slots slots = Slots::Allocate(3, size).value();
    for (size_t slot = 0; slot < 3; ++slot) std::fill_n(slots[slot].data(), size, std::byte{0});
    for (size_t slot = 0; slot < 3; ++slot) EXPECT_TRUE(slots.CheckGuards(slot).ok()) << size;
  }
}

TEST(SlotsTest, NamesAWriteJustOutsideASlot) {
  for (const int offset : {-1, 64}) {
    const Slots slots = Slots::Allocate(1, 64).value();
    *(slots[0].data() + offset) = std::byte{0};
    EXPECT_THAT(std::string(slots.CheckGuards(0).message()),
                HasSubstr("offset " + std::to_string(offset)));
  }
}

}  // namespace
}  // namespace metaroce::bench
