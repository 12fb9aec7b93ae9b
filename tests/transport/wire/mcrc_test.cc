#include "transport/wire/mcrc.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "base/random.h"

namespace metaroce::wire {
namespace {

uint32_t CrcBitByBit(uint32_t crc, std::span<const std::byte> bytes) {
  crc = ~crc;
  for (const std::byte byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? 0xedb88320 : 0);
  }
  return ~crc;
}

TEST(CopyWithCrc, EachWayCopiesJustItsBytesAndAgreesWithTheDefinition) {
  Random random(1);
  std::vector<std::byte> from(8192 + 64);
  for (std::byte& byte : from) byte = static_cast<std::byte>(random.Next());
  for (const CopyWithCrc way : WaysToCopyWithCrc()) {
    for (size_t size = 256; size <= 8192; size += size < 1024 ? 64 : 448) {
      const std::span<const std::byte> head(&from[random.Below(64)], 16 + 4 * random.Below(32));
      const std::span<const std::byte> source(&from[random.Below(64)], size);
      const size_t offset = random.Below(64);
      std::vector<std::byte> to(size + 128);
      std::vector<std::byte> expected = to;
      std::copy(source.begin(), source.end(), &expected[offset]);
      EXPECT_EQ(way(head.data(), head.size(), source.data(), &to[offset], size),
                CrcBitByBit(CrcBitByBit(0, head), source))
          << head.size() << " + " << size;
      EXPECT_TRUE(to == expected) << size;
    }
  }
}

TEST(Mcrc, AgreesWithTheDefinitionAtAnyLength) {
  Random random(3);
  std::vector<std::byte> bytes(8300);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random.Next());
  for (size_t size = 0; size < 8250; size += size < 800 ? 1 : 131) {
    const auto covered = std::span(bytes).subspan(random.Below(32), size);
    EXPECT_EQ(Mcrc(covered), CrcBitByBit(0, covered)) << size;
  }
}

TEST(AppendPayloadAndMcrc, TakesAPayloadOfAnyLength) {
  Random random(2);
  std::vector<std::byte> expected(2048);
  for (std::byte& byte : expected) byte = static_cast<std::byte>(random.Next());
  constexpr size_t kHeaders = 48;
  for (size_t size = 256; size <= 1500; ++size) {
    const auto covered = std::span(expected).first(kHeaders + size);
    std::vector<std::byte> pdu(covered.size() + kMcrcBytes);
    std::copy_n(expected.begin(), kHeaders, pdu.begin());
    AppendPayloadAndMcrc(std::span(pdu).first(kHeaders), covered.subspan(kHeaders));
    EXPECT_TRUE(std::equal(covered.begin(), covered.end(), pdu.begin())) << size;
    EXPECT_TRUE(HasRightMcrc(pdu)) << size;
  }
}

}  // namespace
}  // namespace metaroce::wire
